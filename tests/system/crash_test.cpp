#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

json run_twice(const StringList& command) {
  return run_hangtrap(StringList{"run", "--json", "--runs", "2", "--"} + command).parse_json();
}

json require_single_crash(const json& result) {
  INFO(result.dump(1));
  CHECK(result["outcomes"]["crash"] == 2);
  REQUIRE(result["findings"].size() == 1);
  return result["findings"][0];
}

TEST_CASE("crash: the first crash has the stacks of all threads") {
  const json result =
      run_twice({"crashes", GENERATE("fault", "fault-in-thread", "logged", "fault-before-exit")});
  const json finding = require_single_crash(result);
  CHECK_THAT(finding["summary"],
             Contains("SIGSEGV at address 0x") && Contains("in touch_forbidden_page (crashes.cpp:"));
  CHECK(finding["snapshot"] == "runs/1-000001.json");
  const std::string report_html = read_file_or_empty(result["report"]);
  CHECK_THAT(report_html, Contains("bystander") && !Contains("on_signal"));
}

TEST_CASE("crash: a hang after a child's crash reports both") {
  const json result = run_hangtrap({"run", "--json", "--runs", "1", "--stall", "1s", "--", "sh", "-c",
                                    "crashes fault; sleep 100"})
                          .parse_json();
  CHECK_THAT(result["findings"].at(0)["details"].dump(),
             Contains("a process crashed: SIGSEGV") && Contains("touch_forbidden_page"));
}

TEST_CASE("crash: an uncaught exception has its what()") {
  CHECK_THAT(require_single_crash(run_twice({"crashes", "exception"}))["summary"],
             Contains("SIGABRT in load_tool") &&
                 Contains("std::runtime_error: code object tracking needs intercept mode"));
}

TEST_CASE("crash: a stack overflow is caught, with one signature") {
  CHECK_THAT(require_single_crash(run_twice({"crashes", "overflow"}))["summary"], Contains("in descend"));
}

TEST_CASE("crash: a crash in a child of a shell script is captured") {
  CHECK_THAT(require_single_crash(run_twice({"sh", "-c", "crashes fault; exit $?"}))["summary"],
             Contains("touch_forbidden_page"));
}

TEST_CASE("crash: different crashes have different signatures") {
  const json result =
      run_twice({"sh", "-c", "[ $HANGTRAP_RUN = 1 ] && exec crashes fault; exec crashes overflow"});
  CHECK(result["findings"].size() == 2);
}

TEST_CASE("crash: a program that handles its own faults is unaffected") {
  CHECK(run_process({"crashes", "handled"}).exit_status == 0);
  CHECK(run_twice({"crashes", "handled"})["outcomes"]["pass"] == 2);
}

TEST_CASE("crash: a sanitizer build is unaffected") {
  if (run_process({"crashes-asan", "nothing"}).exit_status != 0)
    skip_test("AddressSanitizer does not work here");
  CHECK(run_twice({"crashes-asan", "nothing"})["outcomes"]["pass"] == 2);
  const json finding = run_twice({"crashes-asan", "fault"})["findings"].at(0);
  CHECK(finding["exit_code"] == run_process({"crashes-asan", "fault"}).exit_status);
  CHECK_THAT(finding["summary"], Contains("AddressSanitizer: SEGV"));
}

TEST_CASE("crash: a child that crashes does not fail its run, and is reported") {
  const json result = run_twice({"sh", "-c", "crashes fault | cat; yes | head -1"});
  CHECK(result["outcomes"]["pass"] == 2);
  CHECK_THAT(result["remarks"].dump(),
             Contains("In 2 passing runs a process crashed") && Contains("touch_forbidden_page"));
}

TEST_CASE("crash: a static program's crash stack is reported as missing evidence") {
  const json result = run_twice({"crashes-static", "fault"});
  CHECK(require_single_crash(result)["summary"] == "killed by SIGSEGV");
  CHECK_THAT(result["gaps"].dump(), Contains("static"));
}

TEST_CASE("crash: the hook is found in a directory with a space in its name") {
  run_shell(
      "mkdir 'my tools'; for part in hangtrap hangtrap-keeper hangtrap-collector hangtrap-runtimes "
      "rules.toml probes; do cp -r " BUILD_DIRECTORY "/$part 'my tools'; done");
  CHECK_THAT(run_process({"my tools/hangtrap", "run", "--runs", "1", "--", "crashes", "fault"}).out,
             Contains("touch_forbidden_page"));
}

}  // namespace
}  // namespace hangtrap::test
