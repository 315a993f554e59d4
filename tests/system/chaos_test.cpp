#include <sstream>

#include "tests/support/bundles.hpp"

namespace hangtrap::test {
namespace {

json run_chaos_campaign(const std::string& output_directory, const StringList& arguments) {
  const ProcessResult result =
      run_hangtrap(StringList{"run", "--json", "--out", output_directory} + arguments);
  INFO(result.err);
  return result.parse_json();
}

/// Returns the last record of each run in the campaign's first journal.
std::map<int, json> read_chaos_journal(const std::string& output_directory) {
  std::map<int, json> runs;
  std::istringstream lines(run_shell("cat " + output_directory + "/journal/*1.jsonl"));
  for (std::string line; std::getline(lines, line);) {
    if (const json record = json::parse(line); record.contains("number")) runs[record["number"]] = record;
  }
  return runs;
}

json provoke_lock_order_hang(const std::string& output_directory,
                             const std::string& program = "zanzibar_races") {
  json result =
      run_chaos_campaign(output_directory, {"--chaos", "--until-failure", "--runs", "3000", "--", program});
  REQUIRE(result["outcomes"]["hang"] == 1);
  return result;
}

TEST_CASE("chaos: a rare deadlock is provoked, repeated, shrunk and bundled") {
  const json finding = provoke_lock_order_hang("found")["findings"][0];
  CHECK(finding["kind"] == "deadlock");
  const std::string seed = finding["chaos"]["seed"].dump();
  CHECK_THAT(finding["details"].dump(), Contains("--chaos-seed " + seed));
  const json repeated = run_chaos_campaign(
      "repeated", {"--chaos-seed", seed, "--until-failure", "--runs", "500", "--", "zanzibar_races"});
  CHECK(repeated["findings"][0]["signature"] == finding["signature"]);

  const json shrunk = run_hangtrap({"shrink", "found", "--json"}).parse_json();
  INFO(shrunk.dump(1));
  CHECK_THAT(shrunk["delay_summary"], Contains("Hangs in ") &&
                                          Contains("pthread_mutex_lock at zanzibar_races.c:") &&
                                          Contains(" without"));
  CHECK(shrunk["reduced_delays"]["provoked_failure_count"] >= 16);
  CHECK(shrunk["reduced_delays"]["natural_failure_count"] < 20);
  CHECK_THAT(run_hangtrap({"report", "found"}).out, Contains(shrunk["delay_summary"]));

  CHECK(find_leaks("zanzibar", create_bundle("found", {"--private"})) == no_leaks);
  CHECK_THAT(read_bundle_file("evidence.json"), !Contains(finding["chaos"]["delays"][0]["site"]["build_id"]));
  std::filesystem::remove("sent.zip");
  create_bundle("found");
  write_file("delays.json", read_bundle_file("finding-1/delays.json"));
  const StringList replay{"--chaos-delays", "delays.json", "--until-failure", "--runs", "20", "--"};
  CHECK(run_chaos_campaign("replayed", replay + StringList{"zanzibar_races"})["outcomes"]["hang"] == 1);

  // The same bug in another build passes under those delays, which must not count as a fix.
  run_shell("cc -O1 -pthread " SOURCE_DIRECTORY "/tests/programs/zanzibar_races.c -o rebuilt_races -ldl");
  const json rebuilt = run_chaos_campaign("rebuilt", replay + StringList{"./rebuilt_races"});
  CHECK_THAT(rebuilt["remarks"].dump(), Contains("No delay was injected"));
  const json comparison = run_hangtrap({"compare", "replayed", "rebuilt", "--json"}).parse_json();
  CHECK(comparison["verdict"] == "not-known");
  CHECK_THAT(comparison["cautions"].dump(), Contains("no longer exist"));
}

TEST_CASE("chaos: a hang has the same signature with and without it") {
  const StringList command{
      "--runs",  "1",  "--",
      "python3", "-c", "import threading\nlock = threading.Lock()\nlock.acquire()\nlock.acquire()"};
  const json natural = run_chaos_campaign("natural", StringList{"--stall", "2s"} + command)["findings"][0];
  const json provoked =
      run_chaos_campaign("provoked", StringList{"--stall", "2s", "--chaos"} + command)["findings"][0];
  CHECK(provoked["outcome"] == "hang");
  CHECK(provoked["signature"] == natural["signature"]);
}

TEST_CASE("chaos: a correct program passes") {
  const char* mode = GENERATE("correct", "guarded");
  const json result = run_chaos_campaign(mode, {"--chaos", "--runs", "150", "--", "zanzibar_races", mode});
  INFO(result["findings"].dump(1));
  CHECK(result["outcomes"]["pass"] == 150);
  CHECK(result["lock_order_inversions"].empty());
  CHECK(std::ranges::count_if(read_chaos_journal(mode), [](const auto& run) {
          return run.second["chaos"].value("injected_time", 0.0) > 0;
        }) > 30);
}

TEST_CASE("chaos: an inversion that did not deadlock is a hint with both stacks") {
  const json result =
      run_chaos_campaign("out", {"--chaos", "--runs", "3", "--", "zanzibar_races", "sequential"});
  CHECK(result["lock_order_inversions"].size() == 1);
  CHECK_THAT(result["remarks"].dump(), Contains("zanzibar_lock_forward (zanzibar_races.c:") &&
                                           Contains("zanzibar_lock_backward (zanzibar_races.c:") &&
                                           Contains("< main"));
  CHECK(run_hangtrap({"resume", "out", "--runs", "5", "--json"}).parse_json()["outcomes"]["pass"] == 5);
}

TEST_CASE("chaos: a Python site is a line of the script") {
  const std::string script = SOURCE_DIRECTORY "/bench/rare_hangs/python_event_cleared.py";
  const json result = run_chaos_campaign("out", {"--chaos", "--until-failure", "--runs", "2000", "--stall",
                                                 "3s", "--", "/usr/bin/python3", script});
  CHECK(result["outcomes"]["hang"] == 1);
  CHECK_THAT(run_shell("cat out/journal/*.jsonl"), Contains("python_event_cleared.py\",\"line\":"));
}

TEST_CASE("chaos: other Python threads run during a delay at a lock") {
  // With this switch interval, only the delay can release the GIL between the assignment and the assertion.
  write_file("script.py", R"(
import sys, threading, time
sys.setswitchinterval(1000)
def set_flag():
    global has_switched
    while True:
        has_switched = True
        time.sleep(0.0001)
threading.Thread(target=set_flag, daemon=True).start()
lock = threading.Lock()
has_switched = False
with lock:
    assert not has_switched
)");
  const json result = run_chaos_campaign(
      "out", {"--chaos", "--until-failure", "--runs", "1000", "--", "/usr/bin/python3", "script.py"});
  CHECK_THAT(result["findings"].dump(), Contains("AssertionError"));
}

TEST_CASE("chaos: injected time is neither a stall nor a baseline") {
  run_chaos_campaign("sites", {"--chaos", "--runs", "30", "--", "zanzibar_races", "sequential"});
  json delay;
  for (const auto& [number, run] : read_chaos_journal("sites")) {
    if (!run["chaos"].value("delays", json::array()).empty())
      delay = {{"site", run["chaos"]["delays"][0]["site"]}, {"duration", 4}};
  }
  write_file("delays.json", json{{"delays", {delay}}, {"budget", 4}}.dump());
  run_chaos_campaign("out", {"--chaos-delays", "delays.json", "--stall", "2s", "--runs", "1", "--",
                             "zanzibar_races", "sequential"});
  const json run = read_chaos_journal("out").at(1);
  CHECK(run["outcome"] == "pass");
  CHECK(run["duration"] >= 4);
  CHECK(run.value("longest_silence", 0.0) < 2);
}

TEST_CASE("chaos: as a factor, it leaves the other runs unchanged and has its own rate") {
  write_file("plan.toml",
             "runs = 3\ncommand = ['sh', '-c', 'env | grep -ci chaos.so; ! env | grep -q "
             "^HANGTRAP_CHAOS']\n[vary]\nchaos = ['off', 'on']\n");
  const ProcessResult result = run_hangtrap({"run", "plan.toml", "--out", "out"});
  CHECK_THAT(result.out, Contains("0 of 3 failed without chaos") && Contains("3 of 3 failed under chaos") &&
                             !Contains("3 of 6"));
  for (const auto& [number, run] : read_chaos_journal("out"))
    CHECK(run.contains("chaos") == (run["outcome"] == "fail"));
}

TEST_CASE("chaos: compare does not pair provoked with natural runs") {
  write_file("plan.toml", "chaos = true\nruns = 20\ncommand = ['false']\n");
  run_chaos_campaign("provoked", {"plan.toml"});
  const json natural = run_chaos_campaign("natural", {"--runs", "20", "--", "true"});
  CHECK_THAT(natural["next"].dump(), Contains("--chaos"));
  const json comparison = run_hangtrap({"compare", "provoked", "natural", "--json"}).parse_json();
  CHECK(comparison["verdict"] == "not-known");
  CHECK_THAT(comparison["cautions"].dump(), Contains("Only the earlier campaign ran under --chaos"));
}

TEST_CASE("chaos: a reproducer repeats the delays at GPU calls") {
  const StringList scenario{"opencl-copy", "--runs", "1", "--fail-on", "."};
  const std::string signature =
      run_chaos_campaign("out", scenario + StringList{"--chaos"})["findings"][0]["signature"];
  write_file("out/delays-" + signature + ".json", R"({"budget": 0.01, "delays": [
      {"site": {"call": "clFinish", "module": "/opt/zanzibar"}, "duration": 0.001},
      {"site": {"call": "pthread_cond_wait", "module": "/usr/lib/libpocl.so.2", "offset": "1234"}, "duration": 0.001},
      {"site": {"call": "pthread_mutex_lock", "module": "/opt/zanzibar"}, "duration": 0.001}]})");
  REQUIRE(run_hangtrap({"reproducer", "out", "--out", "reproducer"}).exit_status == 0);
  CHECK_THAT(read_file_or_empty("reproducer/delays.cpp"),
             Contains("WRAP(clFinish)") && Contains("\"libpocl\", 0x1234") && !Contains("zanzibar"));
  CHECK_THAT(read_file_or_empty("reproducer/README.txt"), Contains("Omitted: 1 delay"));
  CHECK_THAT(run_shell("reproducer/loop.sh 1"), Contains("all 1 runs passed"));
}

TEST_CASE("chaos: invalid settings are rejected") {
  write_file("unknown.json", R"({"budget": 1, "delays": [{"site": {"call": "printf"}, "duration": 0.1}]})");
  const auto [options, message] = GENERATE(table<StringList, std::string>(
      {{{"--vary", "chaos=off,maybe"}, "chaos must be off, on"},
       {{"--chaos-seed", "18446744073709551615"}, "chaos must be off, on"},
       {{"--chaos", "--vary", "chaos=off,on"}, "given twice"},
       {{"--chaos-delays", "missing.json"}, "missing.json"},
       {{"--chaos-delays", "unknown.json"}, "'printf' is not a call that can be delayed"}}));
  const ProcessResult result = run_hangtrap(StringList{"run"} + options + StringList{"--", "true"});
  CHECK(result.exit_status == 2);
  CHECK_THAT(result.err, Contains(message));
}

TEST_CASE("chaos: a program that cannot load the probe is reported") {
  CHECK_THAT(
      run_chaos_campaign("out", {"--chaos", "--runs", "1", "--", "/sbin/ldconfig", "--version"})["gaps"]
          .dump(),
      Contains("no process loaded the chaos probe"));
}

}  // namespace
}  // namespace hangtrap::test
