#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

json run_until_crash(const StringList& command) {
  const json result = run_hangtrap(StringList{"run", "--json", "--runs", "1", "--"} + command).parse_json();
  INFO(result.dump(1));
  REQUIRE(result["outcomes"]["crash"] == 1);
  return result["findings"].at(0);
}

void check_same_crash(const json& actual, const json& expected) {
  for (const char* key : {"summary", "signal", "signature"}) CHECK(actual.at(key) == expected.at(key));
}

TEST_CASE("crash handlers: a fault is reported as it is without the program's handler") {
  const std::string fault = GENERATE("segv", "bus", "divide", "illegal", "abort");
  const json expected = run_until_crash({"fault_handlers", fault, "none"});
  CHECK_THAT(expected["summary"], Contains("in cause_fault"));
  for (const char* handler : {"raise", "deferred-raise", "kill", "abort", "alternate-stack", "one-shot"}) {
    // When a handler returns, abort restores the default action with a call that cannot be interposed.
    if (fault == "abort" && handler == std::string("one-shot")) continue;
    CAPTURE(fault, handler);
    check_same_crash(run_until_crash({"fault_handlers", fault, handler}), expected);
  }
}

TEST_CASE("crash handlers: an abort in the handler of a sent signal is not attributed to an earlier fault") {
  CHECK_THAT(run_until_crash({"fault_handlers", "sent", "none"})["summary"],
             Contains("SIGABRT in call_abort"));
}

TEST_CASE("crash handlers: Python's faulthandler does not change a crash") {
  write_file("crash.py", "import ctypes\nctypes.string_at(8)\n");
  check_same_crash(run_until_crash({"python3", "-X", "faulthandler", "crash.py"}),
                   run_until_crash({"python3", "crash.py"}));
}

}  // namespace
}  // namespace hangtrap::test
