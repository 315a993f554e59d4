#include "cli/campaign_support.hpp"

#include <csignal>

#include "cli/terminal.hpp"
#include "os/files/stall_guard.hpp"
#include "reports/text/statistics_text.hpp"

namespace hangtrap::cli {

os::SignalQueue set_up_campaign_signals() {
  std::signal(SIGHUP, SIG_IGN);
  // Blocks these signals; each campaign then reads them from its own queue.
  const os::SignalQueue forwarded_signals{SIGUSR1, SIGUSR2};
  return {SIGINT, SIGTERM};
}

ScopedPlanDirectory::ScopedPlanDirectory(const harness::Plan& plan)
    : previous_directory_(::open(".", O_PATH | O_CLOEXEC)) {
  if (::chdir(plan.directory.c_str()) != 0)
    throw std::system_error(os::get_last_error(),
                            "the campaign ran in " + plan.directory + ", which cannot be entered");
}

ScopedPlanDirectory::~ScopedPlanDirectory() {
  [[maybe_unused]] const int status = ::fchdir(previous_directory_.get());
}

ExitStatus report_campaign_result(const OutputDirectory& directory, const PresentationOptions& options,
                                  const SessionResult& session_result) {
  reports::ReportData report_data;
  try {
    const os::StallGuard guard(directory.get_path());
    report_data = reports::load_report_data(directory);
  } catch (const std::exception& error) {
    throw std::runtime_error(
        session_result.stop_reason == StopReason::error ? std::string(session_result.error) : error.what());
  }
  // The session result may not have been stored if the disk is full.
  report_data.session_result = session_result;
  write_report_and_summary(report_data, directory.get_path(), options);
  if (session_result.stop_reason == StopReason::disk_full || session_result.stop_reason == StopReason::error)
    throw std::runtime_error(*reports::describe_early_stop(report_data));
  if (report_data.rate.failure_count != 0 || session_result.stop_reason == StopReason::gpu_unresponsive)
    return ExitStatus::failure_found;
  const bool has_skips =
      std::ranges::any_of(report_data.results,
                          [](const analysis::ConfigurationResult& result) { return result.skip_count != 0; });
  return report_data.rate.run_count == 0 && has_skips ? ExitStatus::all_skipped : ExitStatus::success;
}

}  // namespace hangtrap::cli
