#pragma once

#include "reports/model/report_data.hpp"

// Formats what a campaign under --chaos has found.
namespace hangtrap::reports {

/// Returns text such as "a 2 ms delay before pthread_mutex_lock at pool.cpp:88".
std::string to_string(const ChaosDelay& delay);

/// Returns text such as "hangs in 19 of 20 runs with a 2 ms delay before ...; 1 in 3000 without".
std::string describe_reduced_delays(const ChaosSchedule& schedule, Outcome outcome);

/// Returns the details of a finding that was provoked; empty for any other.
std::vector<std::string> describe_provocation(const FindingDetails& finding);

/// Returns the rate of the natural runs and that of the provoked runs, each with a label. If no run was
/// provoked, there is one rate with an empty label.
std::vector<std::pair<std::string, analysis::FailureRate>> list_labelled_rates(const ReportData& report_data);

/// Returns the hints about lock order, and a note if no delay was injected.
std::vector<std::string> list_chaos_remarks(const ReportData& report_data);

/// Returns the next step that involves --chaos, if one applies.
std::optional<std::string> suggest_chaos_step(const ReportData& report_data);

/// Returns true if `after` repeats fixed delays whose sites its program does not have, so that its passing
/// runs show nothing.
bool has_ineffective_delays(const ReportData& before, const ReportData& after);

/// Both arguments must be campaigns.
std::vector<std::string> list_chaos_warnings(const ReportData& before, const ReportData& after);

}  // namespace hangtrap::reports
