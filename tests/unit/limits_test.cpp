#include "evidence/journal_reader.hpp"
#include "reports/bundle/zip.hpp"
#include "tests/support/processes.hpp"

// The limits that docs/formats.md states.
namespace hangtrap::test {
namespace {

std::string repeat_text(size_t count, const std::string& text) {
  std::string repeated;
  while (count-- > 0) repeated += text;
  return repeated;
}

void check_rejected(const StringList& arguments, const std::string& expected_error) {
  CAPTURE(arguments);
  const ProcessResult result = ChildProcess(StringList{hangtrap_program} + arguments).wait_for_exit(20s);
  CHECK(result.exit_status == 2);
  CHECK_THAT(result.err.substr(0, 500), Contains(expected_error));
}

TEST_CASE("limits: plans and rules that are too deep, too long or too large are rejected") {
  std::string keys;
  for (int index = 0; index < 60'000; ++index) keys += "env.V" + std::to_string(index) + "=1\n";
  const std::pair<std::string, std::string> files[] = {
      {"\n" + repeat_text(400'000, "a.") + "a = 1", "it.toml:2: a key can have at most 16 parts"},
      {"[" + repeat_text(100'000, "'.' . ") + "a]", "it.toml:1: a key can have at most 16 parts"},
      {"a = '''\n#''' # \"\n" + repeat_text(17, "a.") + "a = 1",
       "it.toml:3: a key can have at most 16 parts"},
      {"a = " + repeat_text(200'000, R"("""\)"), "it.toml:1: "},
      {"a = " + repeat_text(400'000, "["), "it.toml:1: values can be nested at most 16 deep"},
      {"a = " + repeat_text(100'000, "{a="), "it.toml:1: values can be nested at most 16 deep"},
      {"[set]\n" + keys, "it.toml:2: a table or list can have at most 1000 entries"},
      {"fail_on = [" + repeat_text(1001, "'a',") + "]",
       "it.toml:1: a table or list can have at most 1000 entries"},
      {repeat_text(1025, '#' + std::string(1022, ' ') + '\n'), "it.toml has more than 1 MiB"}};
  for (const auto& [text, expected_error] : files) {
    write_file("it.toml", text);
    check_rejected({"run", "it.toml"}, expected_error);
    check_rejected({"run", "--rules", "it.toml", "--", "true"}, expected_error);
  }
}

TEST_CASE("limits: dots in a plan's strings and comments do not count as key separators") {
  const std::string dots = repeat_text(20, "a.") + 'a';
  write_file("it.toml", "runs = 1 # " + dots + "\ncommand = ['echo', '" + dots + R"(', "\")" + dots +
                            "\", '''\n" + dots + "''']");
  CHECK(run_hangtrap({"run", "it.toml", "--json"}).parse_json()["outcomes"]["pass"] == 1);
}

TEST_CASE("limits: stored JSON that is too deep, too large or expands too much is rejected") {
  run_shell("mkdir seen");
  write_file("seen/snapshot.json", repeat_text(100'000, R"({"a":)"));
  check_rejected({"report", "seen"}, "nested more than 32 deep");
  write_file("seen/snapshot.json", R"({"nodes":[)" + repeat_text(100'000, "{},") + "{}]}");
  check_rejected({"report", "seen"}, "its lists would take over 64 times its size");
  run_shell("truncate -s 1025M seen/snapshot.json");
  check_rejected({"report", "seen"}, "has more than 1024 MiB");
}

TEST_CASE("limits: a zip that is too large or has too many files is rejected") {
  write_file("many.zip", reports::create_zip(std::vector<NamedFile>(20'001, {"folder/"})));
  check_rejected({"report", "many.zip"}, "1 GiB in 20000 files");
  run_shell("truncate -s 101M large.zip");
  check_rejected({"report", "large.zip"}, "has more than 100 MiB");
}

TEST_CASE("limits: a journal line over 16 MiB is reported as missing, and the other lines are read") {
  run_shell("cp -r " SOURCE_DIRECTORY "/tests/samples/format-1/night .");
  const auto make_line = [](uint64_t number, size_t size) {
    return R"({"outcome":"pass","number":)" + std::to_string(number) + std::string(size, ' ') + "}\n";
  };
  write_file("night/journal/1.jsonl",
             "{}\n" + make_line(1, 15 * os::MiB) + make_line(2, 17 * os::MiB) + make_line(3, 0));
  const OutputDirectory directory = OutputDirectory::open("night");
  std::vector<uint64_t> numbers;
  std::vector<MissingEvidence> missing_evidence;
  for_each_run(
      directory, list_sessions(directory).at(0), 1, [&](Run& run) { numbers.push_back(run.number); },
      missing_evidence);
  CHECK(numbers == std::vector<uint64_t>{1, 3});
  CHECK(missing_evidence.size() == 1);
}

}  // namespace
}  // namespace hangtrap::test
