#include <fmt/core.h>

#include "harness/run/output_matcher.hpp"
#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

const std::string lost_peer_exception =
    "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer";

analysis::FailureScanner scan_job_output(const std::string& output) {
  const std::vector<analysis::Regex> patterns;
  harness::OutputMatcher matcher(patterns);
  matcher.scan_output(output);
  return matcher.get_failure_scanner();
}

std::string format_traceback_start(const std::string& prefix) {
  return fmt::format("{0}Traceback (most recent call last):\n{0}  File \"train.py\", line 7, in <module>\n",
                     prefix);
}

std::string format_rank_traceback(const std::string& prefix, const std::string& exception) {
  return format_traceback_start(prefix) + prefix + exception + '\n';
}

std::string format_torchrun_summary(int root_rank, int other_rank, int other_exit_code) {
  return format_rank_traceback("", "torch.distributed.errors.ChildFailedError: ") +
         fmt::format(
             "Failures:\n  rank      : {0} (local_rank: {0})\n  exitcode  : {1} (pid: 9)\n"
             "Root Cause (first observed failure):\n  rank      : {2} (local_rank: {2})\n  exitcode  : 1 "
             "(pid: 8)\n",
             other_rank, other_exit_code, root_rank);
}

}  // namespace

TEST_CASE("failed rank: a rank that lost its peer does not name the job, even if it is reported first") {
  const auto scan_failure = [](int rank) {
    return scan_job_output(format_rank_traceback("[rank0]: ", lost_peer_exception) +
                           format_rank_traceback(fmt::format("[rank{}]: ", rank), "ValueError: loss is NaN") +
                           format_torchrun_summary(0, rank, 1))
        .find_failure()
        .value();
  };
  CHECK(scan_failure(12).rank == 12);
  CHECK(scan_failure(12).exception_type == "ValueError");
  CHECK(analysis::compute_failure_signature(scan_failure(12)) ==
        analysis::compute_failure_signature(scan_failure(1)));
}

TEST_CASE("failed rank: a killed rank names the job, although only the others print exceptions") {
  const auto failure = scan_job_output(format_rank_traceback("[rank0]: ", lost_peer_exception) +
                                       format_torchrun_summary(0, 1, -9))
                           .find_failure();
  REQUIRE(failure);
  CHECK(failure->rank == 1);
  CHECK(failure->message == "killed by SIGKILL");
}

TEST_CASE("failed rank: interleaved tracebacks without a prefix") {
  const auto failure =
      scan_job_output(format_traceback_start("") + format_rank_traceback("", lost_peer_exception) +
                      "KeyError: 'label'\n" + format_torchrun_summary(3, 0, -15))
          .find_failure();
  REQUIRE(failure);
  CHECK(failure->rank == 3);
  CHECK(failure->exception_type == "KeyError");
}

TEST_CASE("failed rank: the reports of mpirun, mpiexec and srun") {
  const std::string report = GENERATE(
      "MPI_ABORT was invoked on rank 2 in communicator MPI_COMM_WORLD\n", "  Process name: [[4711,1],2]\n",
      "mpirun noticed that process rank 2 with PID 0 on node a exited on signal 9 (Killed).\n",
      "application called MPI_Abort(MPI_COMM_WORLD, 1) - process 2\n",
      "srun: error: node-1: task 2: Exited with exit code 1\nsrun: error: node-0: tasks 0-1: Terminated\n");
  CHECK(scan_job_output(report).find_reported_rank() == 2);
  CHECK(scan_job_output(format_rank_traceback("", "KeyError: 1") + report).find_failure()->rank == 2);
}

TEST_CASE("failed rank: a single process has no rank, and keeps its connection error") {
  const auto failure =
      scan_job_output(format_rank_traceback("", "ConnectionResetError: Connection reset by peer"))
          .find_failure();
  REQUIRE(failure);
  CHECK(!failure->rank);
  CHECK(failure->exception_type == "ConnectionResetError");
}

}  // namespace hangtrap::test
