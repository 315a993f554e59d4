#pragma once

#include "harness/run/watchdog_executor.hpp"
#include "os/process/signals.hpp"

namespace hangtrap::harness {

/// Applies the watchdog to processes that hangtrap did not start. Never sends them a signal.
class ProcessWatcher {
 public:
  struct Options {
    capture::CaptureTarget target;
    std::optional<Duration> stall_timeout;
    std::optional<Duration> time_limit;
    analysis::Regex progress;
    CaptureOptions node_capture;
  };

  /// Throws if the processes cannot be read, or if `options.progress` is set and their output is not
  /// readable.
  static void validate_options(const Options& options);

  ProcessWatcher(Options options, const analysis::Rules& rules, capture::SystemMonitor& system_monitor,
                 const OutputDirectory& output_directory);

  /// Returns std::nullopt if the processes exit, the time limit expires or a signal arrives before a hang.
  std::optional<watchdog::WatchdogResult> wait_for_hang(
      os::SignalQueue& interrupt_signals, const std::function<void(const Snapshot&)>& on_stall_snapshot,
      const std::function<void()>& on_stop);

 private:
  Options options_;
  const analysis::Rules& rules_;
  capture::SystemMonitor& system_monitor_;
  symbolizer::Symbolizer symbolizer_;
  RemoteTasks remote_tasks_;
};

}  // namespace hangtrap::harness
