#include <set>
#include <sstream>

#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

std::multiset<pid_t> parse_expected_pids(const std::string& output) {
  std::multiset<pid_t> pids;
  std::istringstream words(output);
  for (std::string word; words >> word;) {
    if (word == "expected" && words >> word) pids.insert(std::stoi(word));
  }
  return pids;
}

TEST_CASE("children: a snapshot lists the children that died of a signal that their parent did not send") {
  run_hangtrap({"run", "--runs", "2", "--stall", "1s", "--out", "out", "--", "dead_children"});
  for (const std::string prefix : {"out/runs/1-000001", "out/runs/1-000002"}) {
    const json snapshot = json::parse(read_file_or_empty(prefix + ".json"));
    std::multiset<pid_t> pids;
    size_t reaped_count = 0;
    for (const json& child : snapshot.at("dead_children")) {
      pids.insert(child["pid"].get<pid_t>());
      reaped_count += child.count("time_since_exit");
      CHECK(child["signal"] == "SIGKILL");
      CHECK(child["parent"] == snapshot["samples"][0]["processes"][1]["pid"]);
    }
    CHECK(pids == parse_expected_pids(read_file_or_empty(prefix + ".log")));
    CHECK(reaped_count == 5);
  }
}

TEST_CASE("children: attach lists the zombies that a signal terminated") {
  ChildProcess program({"dead_children"});
  program.wait_for_output("ready");
  run_hangtrap({"attach", program.get_pid_string(), "--out", "out"});
  const json snapshot = json::parse(read_file_or_empty("out/snapshot.json"));
  std::multiset<std::string> signals;
  for (const json& child : snapshot.at("dead_children")) signals.insert(child["signal"].get<std::string>());
  CHECK(signals == std::multiset<std::string>{"SIGKILL", "SIGTERM"});
}

TEST_CASE("children: a hung child's arguments are shown, and redacted in the issue draft") {
  write_file("job.sh", "tail -s 98765 -f zanzibar.txt\necho done\n");
  write_file("zanzibar.txt", "");
  const ProcessResult result =
      run_hangtrap({"run", "--runs", "1", "--stall", "1s", "--out", "out", "--", "sh", "job.sh"});
  CHECK_THAT(result.out, Contains(": tail -s 98765 -f zanzibar.txt"));
  CHECK_THAT(read_file_or_empty("out/report.html"), Contains(": tail -s 98765 -f zanzibar.txt"));
  run_hangtrap({"bundle", "out"});
  const std::string draft = run_shell("unzip -p \"$(find . -name '*.zip')\" '*issue*'");
  CHECK_THAT(draft, Contains(": tail -s 98765 -f ") && !Contains("zanzibar"));
}

}  // namespace
}  // namespace hangtrap::test
