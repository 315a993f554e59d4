#pragma once

#include "analysis/failures/failure_scanner.hpp"
#include "evidence/campaign.hpp"
#include "evidence/scenario.hpp"

namespace hangtrap::harness {

/// Sets the outcome of a run that exited by itself. `crash` is the last crash captured in any of its
/// processes, or null.
void classify_exit(Run& run, int wait_status, std::string_view output_tail, const Snapshot* crash,
                   bool just_crashed);

/// Call after classify_exit. Takes the result message from the scenario's output, or skips the run if its
/// runtime is not installed.
void classify_scenario_exit(Run& run, const Scenario& scenario, std::string_view output_tail);

/// Call when the outcome is final. Sets the test and the Python exception of a failed run and, unless it has
/// stacks or --fail-on matches, derives its signature from them. `snapshot` can be null.
void name_failure(Run& run, const analysis::FailureScanner& scanner, const Snapshot* snapshot,
                  std::string_view output_tail);

/// Returns the rank of the process that crashed, if it belongs to a parallel job.
std::optional<uint32_t> find_crashed_rank(const Snapshot& snapshot);

/// Also decodes a shell's exit code of 128 + signal. For any other exit, the result is not a signal number.
int get_terminating_signal(int wait_status);

bool is_terminated_by_request(int wait_status);

}  // namespace hangtrap::harness
