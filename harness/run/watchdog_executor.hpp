#pragma once

#include "capture/process/process_poller.hpp"
#include "capture/process/stack_sampler.hpp"
#include "harness/launchers/remote_tasks.hpp"
#include "os/concurrency/launch_policy.hpp"
#include "recorder/reader/call_log.hpp"
#include "watchdog/watchdog.hpp"

namespace hangtrap::harness {

/// Executes the actions of one run's watchdog and passes their results back to it. Slow work runs on another
/// thread, so the run never blocks on a full output pipe.
class WatchdogExecutor {
 public:
  /// All of these must outlive the executor.
  struct Dependencies {
    const analysis::Rules& rules;
    symbolizer::Symbolizer& symbolizer;
    capture::SystemMonitor& system_monitor;
    RemoteTasks& remote_tasks;
    /// Null if the run is not recorded.
    const recorder::CallLog* call_log = nullptr;
  };

  struct Callbacks {
    /// Reads the run's output and advances the progress tracker. Returns after at most one tick, or when
    /// `wake_descriptor` is readable.
    std::function<void(int wake_descriptor)> poll_events;
    /// Receives the first snapshot of each stall.
    std::function<void(const Snapshot& snapshot, size_t stall_index)> store_stall;
    /// Sets Process::test from the run's output. Can be empty.
    std::function<void(std::vector<Process>& processes)> assign_running_tests;
    /// Completes `snapshot.dead_children`, on another thread. Empty if the processes have no crash hook.
    std::function<void(Snapshot& snapshot)> add_reaped_children;
    /// Removes the output that `poll_events` has already passed to the progress tracker. Can be empty.
    std::function<void(watchdog::ProcessPollResult& result)> filter_poll_result;
  };

  /// `is_drill` marks each snapshot as one of the drill scenario.
  WatchdogExecutor(watchdog::Watchdog& state_machine, const capture::CaptureTarget& target,
                   Dependencies dependencies, Callbacks callbacks, bool is_drill = false);

  /// Executes all actions that are due. Returns a result if the run must be terminated.
  std::optional<watchdog::WatchdogResult> execute_tick();
  /// Executes the actions of `Watchdog::handle_interruption`. Returns the snapshot, unless none was taken or
  /// it was passed to `store_stall`.
  std::optional<Snapshot> capture_interrupted_run(bool may_interrupt);
  Snapshot capture_crash(const Crash& crash);
  /// Also updates the diagnosis.
  void add_system_state(Snapshot& snapshot);

  /// Returns the private values of all process environments read so far.
  analysis::PrivateValues& get_private_values() { return sampler_.get_private_values(); }

  /// Calls `work` on another thread, and `poll_events` on this one until `work` returns.
  template <class Work>
  auto run_while_draining_output(Work work) {
    os::Pipe completion_pipe = os::make_pipe();
    auto result = std::async(os::async_or_deferred, [&] {
      const os::FileDescriptor closed_on_return = std::move(completion_pipe.writer);
      return work();
    });
    if (result.wait_for(0s) == std::future_status::deferred) return result.get();
    while (!os::wait_for_event(completion_pipe.reader.get(), POLLIN, Clock::now()))
      callbacks_.poll_events(completion_pipe.reader.get());
    return result.get();
  }

 private:
  /// Executes `action` and its successors. Returns the first action that has no successor.
  watchdog::Action execute_actions(watchdog::Action action);
  /// Each returns the watchdog's next action.
  watchdog::Action cache_process_metadata();
  watchdog::Action poll_processes();
  watchdog::Action take_snapshot(const watchdog::action::TakeSnapshot& request);
  watchdog::Action store_stall(watchdog::action::StoreStall request);

  watchdog::Watchdog& watchdog_;
  Dependencies dependencies_;
  Callbacks callbacks_;
  bool is_drill_;
  capture::ProcessPoller process_poller_;
  capture::StackSampler sampler_;
};

}  // namespace hangtrap::harness
