#include "harness/run/watchdog_executor.hpp"

#include "analysis/diagnosis/diagnose.hpp"
#include "analysis/diagnosis/queue_diagnosis.hpp"
#include "analysis/diagnosis/snapshot_progress.hpp"
#include "capture/collectives/collective_sources.hpp"
#include "harness/run/recorded_queues.hpp"
#include "os/concurrency/abandonable_work.hpp"

namespace hangtrap::harness {

WatchdogExecutor::WatchdogExecutor(watchdog::Watchdog& state_machine, const capture::CaptureTarget& target,
                                   Dependencies dependencies, Callbacks callbacks, bool is_drill)
    : watchdog_(state_machine),
      dependencies_(dependencies),
      callbacks_(std::move(callbacks)),
      is_drill_(is_drill),
      process_poller_(target, dependencies.symbolizer),
      sampler_(target, dependencies.symbolizer) {}

std::optional<watchdog::WatchdogResult> WatchdogExecutor::execute_tick() {
  watchdog::Action last_action = execute_actions(watchdog_.handle_tick());
  auto* termination = std::get_if<watchdog::action::Terminate>(&last_action);
  if (termination == nullptr) return std::nullopt;
  add_system_state(termination->result.snapshot);
  return std::move(termination->result);
}

std::optional<Snapshot> WatchdogExecutor::capture_interrupted_run(bool may_interrupt) {
  watchdog::Action last_action = execute_actions(watchdog_.handle_interruption(may_interrupt));
  auto* interruption = std::get_if<watchdog::action::StoreInterruption>(&last_action);
  if (interruption == nullptr) return std::nullopt;
  add_system_state(interruption->snapshot);
  return std::move(interruption->snapshot);
}

Snapshot WatchdogExecutor::capture_crash(const Crash& crash) {
  Snapshot snapshot = run_while_draining_output([&] {
    Snapshot captured = sampler_.capture_crash(crash);
    if (dependencies_.call_log != nullptr)
      add_recorded_queues(captured, *dependencies_.call_log, dependencies_.symbolizer);
    // The poll locates the output buffers.
    process_poller_.poll_processes();
    captured.unflushed_output = process_poller_.read_unflushed_output();
    return captured;
  });
  snapshot.phase = watchdog_.get_progress_tracker().get_phase();
  add_system_state(snapshot);
  return snapshot;
}

watchdog::Action WatchdogExecutor::execute_actions(watchdog::Action action) {
  while (true) {
    if (std::holds_alternative<watchdog::action::CacheProcessMetadata>(action)) {
      action = cache_process_metadata();
    } else if (std::holds_alternative<watchdog::action::PollProcesses>(action)) {
      action = poll_processes();
    } else if (const auto* request = std::get_if<watchdog::action::TakeSnapshot>(&action)) {
      action = take_snapshot(*request);
    } else if (auto* store_request = std::get_if<watchdog::action::StoreStall>(&action)) {
      action = store_stall(std::move(*store_request));
    } else {
      return action;
    }
  }
}

watchdog::Action WatchdogExecutor::cache_process_metadata() {
  run_while_draining_output([&] { process_poller_.cache_memory_maps(get_private_values()); });
  return watchdog_.handle_process_metadata_cached();
}

watchdog::Action WatchdogExecutor::poll_processes() {
  const size_t thread_failure_count = os::get_thread_creation_failure_count();
  watchdog::ProcessPollResult result =
      run_while_draining_output([&] { return process_poller_.poll_processes(); });
  // If a worker thread could not be created, live processes can be missing from the result.
  if (os::get_thread_creation_failure_count() != thread_failure_count) result.have_all_exited = false;
  if (callbacks_.filter_poll_result) callbacks_.filter_poll_result(result);
  return watchdog_.handle_poll_result(result);
}

watchdog::Action WatchdogExecutor::take_snapshot(const watchdog::action::TakeSnapshot& request) {
  const size_t thread_failure_count = os::get_thread_creation_failure_count();
  watchdog::RemoteTaskStatus remote_task_status;
  Snapshot captured = run_while_draining_output([&] {
    Snapshot snapshot = sampler_.capture_snapshot(request.sampling_window, request.may_interrupt);
    if (callbacks_.add_reaped_children) callbacks_.add_reaped_children(snapshot);
    if (dependencies_.call_log != nullptr)
      add_recorded_queues(snapshot, *dependencies_.call_log, dependencies_.symbolizer);
    if (!request.is_early) capture::add_collective_operations(snapshot, dependencies_.rules);
    // Adding remote tasks diagnoses this snapshot, and can then replace it with another node's.
    snapshot.no_progress_duration = request.no_progress_duration;
    analysis::mark_healthy_stacks(snapshot, *request.healthy_stacks);
    if (!request.is_early)
      remote_task_status = dependencies_.remote_tasks.add_remote_tasks(snapshot, request.sampling_window,
                                                                       dependencies_.system_monitor);
    snapshot.no_progress_duration = request.no_progress_duration;
    snapshot.has_only_repeated_output = request.has_only_repeated_output;
    snapshot.phase = request.phase;
    snapshot.drill = is_drill_;
    snapshot.unflushed_output = process_poller_.read_unflushed_output();
    if (request.previous_snapshot != nullptr)
      analysis::mark_slow_timer_threads(*request.previous_snapshot, snapshot);
    if (request.previous_snapshot != nullptr)
      analysis::extend_queue_durations(*request.previous_snapshot, snapshot);
    snapshot.diagnosis = analysis::diagnose_snapshot(snapshot, dependencies_.rules);
    return snapshot;
  });
  if (os::get_thread_creation_failure_count() != thread_failure_count)
    remote_task_status.coverage = std::min(remote_task_status.coverage, watchdog::SnapshotCoverage::partial);
  return watchdog_.handle_snapshot(std::move(captured), remote_task_status);
}

watchdog::Action WatchdogExecutor::store_stall(watchdog::action::StoreStall request) {
  add_system_state(request.snapshot);
  callbacks_.store_stall(request.snapshot, request.stall_index);
  return watchdog_.handle_stall_stored(std::move(request.snapshot));
}

void WatchdogExecutor::add_system_state(Snapshot& snapshot) {
  if (callbacks_.assign_running_tests && !snapshot.samples.empty()) {
    callbacks_.assign_running_tests(snapshot.samples.front().processes);
    for (const Process& process : snapshot.get_processes())
      get_private_values().find_in(process.test, snapshot.identity.private_values);
  }
  if (snapshot.phase) get_private_values().find_in(snapshot.phase->name, snapshot.identity.private_values);
  run_while_draining_output([&] {
    dependencies_.system_monitor.add_system_state(snapshot);
    snapshot.diagnosis = analysis::diagnose_snapshot(snapshot, dependencies_.rules);
  });
}

}  // namespace hangtrap::harness
