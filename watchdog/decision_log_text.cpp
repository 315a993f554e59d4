#include "watchdog/decision_log_text.hpp"

#include <fmt/core.h>

namespace hangtrap::watchdog {

std::string format_optional_duration(std::optional<Duration> duration) {
  return duration ? format_duration(*duration) : "none";
}

std::string format_hang_timeout(const std::optional<Verdict>& timeout) {
  if (!timeout) return "none";
  std::string reason = get_enum_name(timeout->reason);
  if (timeout->healthy_no_progress_duration)
    reason +=
        ", longest healthy no-progress duration " + format_duration(*timeout->healthy_no_progress_duration);
  return fmt::format("{} ({})", format_duration(timeout->timeout), reason);
}

std::string format_diagnosis(const Diagnosis& diagnosis) {
  std::string text = "kind " + get_enum_name(diagnosis.kind);
  for (const HangTag tag : diagnosis.tags) text += " +" + get_enum_name(tag);
  return fmt::format("{}, signature {}", text, std::string_view(diagnosis.signature));
}

std::string_view format_coverage(SnapshotCoverage coverage) {
  return coverage == SnapshotCoverage::full      ? "complete"
         : coverage == SnapshotCoverage::partial ? "partial"
                                                 : "none";
}

std::string format_progress_summary(const ProgressSummary& summary) {
  const std::string_view activity = summary.background_activity == BackgroundActivity::heavy   ? "high"
                                    : summary.background_activity == BackgroundActivity::light ? "low"
                                                                                               : "none";
  return fmt::format(
      "longest earlier no-progress duration {}, background activity {}, repeated output {}, coverage {}",
      format_duration(summary.max_no_progress_duration), activity, summary.is_repeating_output,
      format_coverage(summary.coverage));
}

}  // namespace hangtrap::watchdog
