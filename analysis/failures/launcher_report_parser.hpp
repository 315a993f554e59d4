#pragma once

#include <set>

#include "analysis/failures/reported_failure.hpp"

namespace hangtrap::analysis {

/// Returns true if `message` says only that another rank of a parallel job has gone or does not respond.
bool is_peer_loss_message(std::string_view message);

/// Finds the failed ranks that torchrun, mpirun, mpiexec or srun reports.
class LauncherReportParser {
 public:
  struct FailedRank {
    uint32_t rank = 0;
    /// Such as "exit code 3"; can be empty.
    std::string status;
  };

  /// Only lines that contain one of these affect the parser.
  static constexpr std::string_view markers[] = {
      "(local_rank: ", "exitcode  : ",     "Root Cause (first",         "MPI_ABORT was invoked",
      "MPI_Abort(",    "Process name: [[", "noticed that process rank", "srun: error: "};

  void parse_line(std::string_view line);
  bool has_failed_ranks() const { return !torchrun_ranks_.empty() || !other_ranks_.empty(); }
  bool is_torchrun() const { return !torchrun_ranks_.empty(); }
  /// Returns the first failed rank that is not in `excluded_ranks`.
  std::optional<FailedRank> find_first_rank(const std::set<uint32_t>& excluded_ranks) const;

 private:
  /// torchrun runs inside the other launchers, so its ranks take precedence. The root cause is first.
  std::vector<FailedRank> torchrun_ranks_;
  std::vector<FailedRank> other_ranks_;
  /// The rank of the current entry in torchrun's summary.
  std::optional<uint32_t> entry_rank_;
  bool is_root_cause_entry_ = false;
};

}  // namespace hangtrap::analysis
