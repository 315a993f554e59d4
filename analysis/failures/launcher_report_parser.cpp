#include "analysis/failures/launcher_report_parser.hpp"

#include <fmt/core.h>

#include <csignal>

#include "analysis/regex.hpp"
#include "os/process/signals.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::analysis {
namespace {

constexpr size_t max_failed_rank_count = 1024;

/// Returns the number at the end of the first match of `pattern`.
template <class Number>
std::optional<Number> find_trailing_number(const Regex& pattern, std::string_view line) {
  const std::string_view match = pattern.find_first(line).value_or("");
  return os::parse_integer<Number>(match.substr(match.find_last_not_of("-0123456789") + 1));
}

}  // namespace

bool is_peer_loss_message(std::string_view message) {
  static const Regex peer_loss(
      "(?i)connection (closed|reset) by (remote )?peer|remote process exited|ncclRemoteError|"
      "NCCL communicator was aborted|gloo.*(broken pipe|timed out waiting|socket closed|connection refused)|"
      "failed to recv, got 0 bytes|connection was likely closed|MPI_ERR_PROC_(FAILED|ABORTED)");
  return peer_loss.is_found_in(message);
}

void LauncherReportParser::parse_line(std::string_view line) {
  static const Regex torchrun_rank(R"( rank {6}: \d+)");
  static const Regex torchrun_exit_code(R"( exitcode  : -?\d+)");
  static const Regex other_rank(
      R"(MPI_ABORT was invoked on rank \d+|MPI_Abort\(.*\) - process \d+|Process name: \[\[\d+,\d+\],\d+|)"
      R"(noticed that process rank \d+|srun: error: \S+ tasks? \d+)");
  if (std::ranges::none_of(markers,
                           [&](std::string_view marker) { return line.find(marker) != line.npos; }) ||
      torchrun_ranks_.size() + other_ranks_.size() > max_failed_rank_count)
    return;
  if (line.find(markers[2]) != std::string_view::npos) {
    is_root_cause_entry_ = true;
  } else if (const auto entry_rank = find_trailing_number<uint32_t>(torchrun_rank, line)) {
    entry_rank_ = entry_rank;
  } else if (const auto code = find_trailing_number<int>(torchrun_exit_code, line); code && entry_rank_) {
    const bool is_first = std::exchange(is_root_cause_entry_, false);
    // torchrun sends SIGTERM to the ranks that are still running.
    if (*code == -SIGTERM && !is_first) return;
    torchrun_ranks_.insert(
        is_first ? torchrun_ranks_.begin() : torchrun_ranks_.end(),
        {*entry_rank_, *code < 0 && *code > -NSIG ? "killed by " + os::get_signal_name(-*code)
                                                  : fmt::format("exit code {}", *code)});
  } else if (const auto rank = find_trailing_number<uint32_t>(other_rank, line)) {
    other_ranks_.push_back({*rank});
  }
}

std::optional<LauncherReportParser::FailedRank> LauncherReportParser::find_first_rank(
    const std::set<uint32_t>& excluded_ranks) const {
  for (const FailedRank& failed_rank : is_torchrun() ? torchrun_ranks_ : other_ranks_) {
    if (!excluded_ranks.contains(failed_rank.rank)) return failed_rank;
  }
  return std::nullopt;
}

}  // namespace hangtrap::analysis
