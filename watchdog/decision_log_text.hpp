#pragma once

#include "watchdog/progress/hang_timeout_estimator.hpp"

// Formats the inputs of the watchdog's decisions for the decision log.
namespace hangtrap::watchdog {

std::string format_optional_duration(std::optional<Duration> duration);
/// The timeout and the reason for it, or "none".
std::string format_hang_timeout(const std::optional<Verdict>& timeout);
std::string format_diagnosis(const Diagnosis& diagnosis);
std::string_view format_coverage(SnapshotCoverage coverage);
std::string format_progress_summary(const ProgressSummary& summary);

}  // namespace hangtrap::watchdog
