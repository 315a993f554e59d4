#include "harness/attach/process_watcher.hpp"

#include "capture/process/capture_errors.hpp"
#include "evidence/decision_log.hpp"
#include "harness/gpu_cores/cuda_usage.hpp"

namespace hangtrap::harness {

ProcessWatcher::ProcessWatcher(Options options, const analysis::Rules& rules,
                               capture::SystemMonitor& system_monitor,
                               const OutputDirectory& output_directory)
    : options_(std::move(options)),
      rules_(rules),
      system_monitor_(system_monitor),
      symbolizer_({.use_debuginfod = options_.node_capture.use_debuginfod}),
      remote_tasks_(options_.target, output_directory, OutputDirectory::nodes_subdirectory,
                    options_.node_capture, rules) {}

void ProcessWatcher::validate_options(const Options& options) {
  symbolizer::Symbolizer symbolizer;
  const std::vector<pid_t> processes = options.target.list_processes();
  if (processes.empty()) return;
  const capture::RawProcess first =
      options.target.capture_process({processes.front(), capture::CaptureDepth::memory_map}).raw;
  if (first.access == capture::MemoryAccess::denied) {
    throw std::runtime_error(
        fmt::format("cannot read process {}: {}", first.pid, capture::describe_permission_error(first)));
  }
  if (options.progress && !capture::BufferedOutputReader(symbolizer).read_output(processes).has_files) {
    throw std::runtime_error(
        "--progress: the output of a running process can be read only if it goes to a file");
  }
}

std::optional<watchdog::WatchdogResult> ProcessWatcher::wait_for_hang(
    os::SignalQueue& interrupt_signals, const std::function<void(const Snapshot&)>& on_stall_snapshot,
    const std::function<void()>& on_stop) {
  const Deadline deadline = options_.time_limit ? make_deadline(*options_.time_limit) : Deadline::max();
  const watchdog::HangTimeoutEstimator timeout_estimator(
      {.limits = rules_.limits, .stall_timeout = options_.stall_timeout, .is_report_only = true});
  const watchdog::SteadyTimeSource time_source;
  watchdog::Watchdog state_machine(rules_, timeout_estimator, time_source,
                                   {.progress_pattern = options_.progress, .is_attached = true});
  const auto poll_events = [&](int wake_descriptor) {
    os::wait_for_event(wake_descriptor, POLLIN, make_deadline(watchdog::ProgressTracker::tick_interval));
    state_machine.get_progress_tracker().advance_clock();
  };
  WatchdogExecutor executor(
      state_machine, options_.target, {rules_, symbolizer_, system_monitor_, remote_tasks_},
      {.poll_events = poll_events,
       .store_stall = [&](const Snapshot& snapshot, size_t) { on_stall_snapshot(snapshot); }});
  for (bool was_stopped = false; !state_machine.has_target_exited() &&
                                 !interrupt_signals.has_pending_signal() && Clock::now() < deadline;) {
    poll_events(interrupt_signals.get_descriptor());
    auto result = executor.execute_tick();
    if (result) record_omitted_gpu_core(result->snapshot);
    if (result && !result->snapshot.samples.back().processes.empty()) return result;
    if (!std::exchange(was_stopped, state_machine.get_progress_tracker().is_stopped()) && was_stopped)
      on_stop();
  }
  log_decision("watch", "stopping without a verdict: {}",
               state_machine.has_target_exited()        ? "all processes have exited"
               : interrupt_signals.has_pending_signal() ? "hangtrap received a signal"
                                                        : "the --for time limit expired");
  return std::nullopt;
}

}  // namespace hangtrap::harness
