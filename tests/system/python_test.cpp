#include <regex>

#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

const std::string nested_script = SOURCE_DIRECTORY "/tests/programs/nested.py";

void compare_with_faulthandler(const std::string& python) {
  if (!std::filesystem::exists(python)) skip_test(python + " is not installed");
  ChildProcess target({python, nested_script});
  const json stacks = capture_stacks_json(target.wait_until_blocked().get_pid());
  StringList captured_frames;
  for (const json& thread : stacks["processes"][0]["threads"]) {
    for (const json& frame : thread.value("python_frames", json::array())) {
      captured_frames.push_back(frame.value("file", "") + "\", line " + frame["line"].dump() + " in " +
                                frame.value("function", ""));
    }
  }
  const std::string folded_text = run_hangtrap({"stacks", target.get_pid_string()}).out;
  CHECK_THAT(folded_text, Contains("\"MainThread\"") && Contains("in produce") && !Contains("Py_RunMain"));
  const std::string text = run_hangtrap({"stacks", "--all-frames", target.get_pid_string()}).out;
  const auto find_position = [&](const char* fragment) { return text.find(fragment); };
  CHECK(find_position("in größe") < find_position("_PyEval_EvalFrameDefault"));
  CHECK(find_position("_PyEval_EvalFrameDefault") < find_position("in produce"));

  ::kill(target.get_pid(), SIGUSR1);
  const std::string dump = std::regex_replace(target.wait_for_output("in <module>\n").read_stdout(),
                                              std::regex(R"(\\xf6\\xdf)"), "öß");
  const std::regex line("File \"(.*)");
  CHECK_THAT(captured_frames, Catch::UnorderedEquals(StringList(
                                  std::sregex_token_iterator(dump.begin(), dump.end(), line, 1), {})));
  CHECK(get_function_names(stacks["processes"][0]["threads"][0], "python_frames") ==
        StringList{"größe", "produce", "step", "<module>"});
}

TEST_CASE("python: the system interpreter's stacks agree with faulthandler") {
  compare_with_faulthandler("/usr/bin/python3");
}

#define VERSION(number)                                                          \
  TEST_CASE("python: " number " agrees with faulthandler") {                     \
    compare_with_faulthandler(BUILD_DIRECTORY "/pythons/" number "/bin/python"); \
  }

VERSION("3.9")
VERSION("3.10")
VERSION("3.11")
VERSION("3.12")
VERSION("3.13")
VERSION("3.13t")
VERSION("3.14")
VERSION("3.14t")
VERSION("3.15")

TEST_CASE("python: an unknown version gives native frames and reports the Python frames as missing") {
  const std::string python = BUILD_DIRECTORY "/pythons/3.8/bin/python";
  if (!std::filesystem::exists(python)) skip_test("Python 3.8 is not installed");
  ChildProcess target({python, nested_script});
  const json stacks = capture_stacks_json(target.wait_until_blocked().get_pid());
  CHECK(has_subsequence(get_function_names(stacks["processes"][0]["threads"][0]), {"Py_BytesMain"}));
  CHECK_FALSE(stacks["processes"][0]["threads"][0].contains("python_frames"));
  CHECK_THAT(stacks["gaps"].dump(), Contains("Python frames"));
}

}  // namespace
}  // namespace hangtrap::test
