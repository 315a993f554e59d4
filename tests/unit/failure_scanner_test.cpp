// Output that the system tests cannot produce, because they do not install PyTorch.

#include "analysis/diagnosis/failure_message.hpp"
#include "harness/run/output_matcher.hpp"
#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

analysis::FailureScanner scan_run_output(const std::string& output) {
  const std::vector<analysis::Regex> patterns;
  harness::OutputMatcher matcher(patterns);
  matcher.scan_output(output);
  return matcher.get_failure_scanner();
}

std::string format_python_traceback(const std::string& prefix, int line, const std::string& exception) {
  return fmt::format(
      "{0}Traceback (most recent call last):\n{0}  File \"train.py\", line {1}, in <module>\n{0}    "
      "step()\n{0}{2}\n",
      prefix, line, exception);
}

}  // namespace

TEST_CASE("failure scanner: the first rank's exception names a torchrun failure") {
  const bool has_prefix = GENERATE(false, true);
  const auto failure =
      scan_run_output(format_python_traceback(has_prefix ? "[rank1]: " : "", 7, "ValueError: loss is NaN") +
                      format_python_traceback(has_prefix ? "[rank0]: " : "", 9, "RuntimeError: peer closed") +
                      format_python_traceback("", 1, "torch.distributed.errors.ChildFailedError: "))
          .find_failure();
  REQUIRE(failure);
  CHECK(failure->exception_type == "ValueError");
  CHECK(failure->location->line == 7);
}

TEST_CASE("failure scanner: a DataLoader worker's original exception replaces its wrapper") {
  const auto failure =
      scan_run_output(
          format_python_traceback("", 9, "KeyError: Caught KeyError in DataLoader worker process 0.") +
          "Original Traceback (most recent call last):\n"
          "  File \"data.py\", line 4, in __getitem__\nKeyError: 'label'\n")
          .find_failure();
  REQUIRE(failure);
  CHECK(failure->message == "'label'");
  CHECK(failure->location->file == "data.py");
}

TEST_CASE("failure scanner: a torchrun rank without an exception is named by its own output") {
  CHECK(analysis::extract_torchrun_message(
            "no input\nE0109 10:00:00.1 7 api.py:1] failed (exitcode: 3) local_rank: 1\n"
            "torch.errors.ChildFailedError:\n  traceback : To enable traceback\n") ==
        "a rank failed (exitcode: 3): no input");
}

TEST_CASE("failure scanner: only a runner's own report is a timeout") {
  const std::string start = "Test project /build\n    Start 1: io\n1/1 Test #1: io .....***";
  CHECK(scan_run_output(start + "Timeout   5.01 sec\n").has_timed_out_test());
  CHECK(!scan_run_output(start + "Failed   5.01 sec\nTimeout\n").has_timed_out_test());
  CHECK(!scan_run_output(start + "Skipped   0.01 sec\n").find_failure());
}

}  // namespace hangtrap::test
