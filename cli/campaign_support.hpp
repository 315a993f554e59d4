#pragma once

#include "cli/commands.hpp"
#include "cli/progress_display.hpp"
#include "cli/result_output.hpp"

// Code shared by the run, resume and shrink commands.
namespace hangtrap::cli {

/// Returns a queue for SIGINT and SIGTERM, which stop a campaign. Ignores SIGHUP, and blocks SIGUSR1 and
/// SIGUSR2 so that they can be forwarded to the runs.
os::SignalQueue set_up_campaign_signals();

/// Changes to the campaign's original working directory, and restores the previous one on destruction.
class ScopedPlanDirectory {
 public:
  explicit ScopedPlanDirectory(const harness::Plan& plan);
  ScopedPlanDirectory(const ScopedPlanDirectory&) = delete;
  ~ScopedPlanDirectory();

 private:
  os::FileDescriptor previous_directory_;
};

/// Writes the campaign's report, prints its summary and returns the exit status.
ExitStatus report_campaign_result(const OutputDirectory& directory, const PresentationOptions& options,
                                  const SessionResult& session_result);

}  // namespace hangtrap::cli
