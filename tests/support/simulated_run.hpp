#pragma once

#include <catch2/catch.hpp>

#include "tests/support/fake_time_source.hpp"
#include "tests/support/shipped_rules.hpp"
#include "watchdog/watchdog.hpp"

namespace hangtrap::watchdog {

/// Drives a watchdog on a fake clock. Each action completes instantly with the configured observations.
struct SimulatedRun {
  struct Options {
    std::optional<Duration> stall;
    std::optional<Duration> timeout;
    /// The longest no-progress duration of the earlier runs that passed.
    std::optional<Duration> healthy_duration;
    bool is_foreign = false;
    int pass_count = 20;
    /// Long enough by default that no run becomes overdue.
    Duration pass_duration = 1h;
  };

  explicit SimulatedRun(const Options& options)
      : timeout_estimator({rules.limits, options.stall, options.timeout}),
        state_machine(rules, timeout_estimator, time_source, {.is_attached = options.is_foreign}) {
    for (int pass = 0; options.healthy_duration && pass < options.pass_count; ++pass)
      timeout_estimator.learn_from_run({.outcome = Outcome::pass,
                                        .duration = options.pass_duration,
                                        .max_no_progress_duration = *options.healthy_duration});
  }

  /// Runs ticks for `duration`, or until the watchdog terminates the run.
  void advance_by(Duration duration) {
    for (const Duration end_time = elapsed_time + duration; elapsed_time < end_time && !result;) {
      elapsed_time += ProgressTracker::tick_interval;
      time_source.advance_by(ProgressTracker::tick_interval);
      state_machine.get_progress_tracker().advance_clock();
      execute_actions(state_machine.handle_tick());
    }
  }

  void report_progress() { state_machine.get_progress_tracker().process_heartbeats("step\n"); }

  void execute_actions(Action next) {
    while (!std::holds_alternative<action::Wait>(next)) {
      if (std::holds_alternative<action::CacheProcessMetadata>(next)) {
        next = state_machine.handle_process_metadata_cached();
      } else if (std::holds_alternative<action::PollProcesses>(next)) {
        ++poll_count;
        next = state_machine.handle_poll_result(poll_result);
      } else if (const auto* request = std::get_if<action::TakeSnapshot>(&next)) {
        snapshot_times.push_back(elapsed_time);
        next = state_machine.handle_snapshot(create_snapshot(*request), remote_task_status);
      } else if (auto* stall = std::get_if<action::StoreStall>(&next)) {
        stored_stall_indexes.push_back(stall->stall_index);
        next = state_machine.handle_stall_stored(std::move(stall->snapshot));
      } else if (auto* termination = std::get_if<action::Terminate>(&next)) {
        result = std::move(termination->result);
        return;
      } else {
        has_stored_interruption = true;
        return;
      }
    }
  }

  Snapshot create_snapshot(const action::TakeSnapshot& request) const {
    Thread thread{.tid = 1, .call = call};
    thread.is_transferring = is_transferring;
    if (!is_transferring || request.may_interrupt) thread.stack = {0};
    Process process{.frames = {{}}};
    process.threads = {thread};
    return {.samples = {{.processes = {process}}},
            .no_progress_duration = request.no_progress_duration,
            .diagnosis = diagnosis};
  }

  void check_termination(Outcome expected_outcome, VerdictReason expected_reason,
                         Duration expected_time) const {
    REQUIRE(result);
    CHECK(result->outcome == expected_outcome);
    CHECK(result->verdict.reason == expected_reason);
    CHECK(result->snapshot.declared_hung == (expected_outcome == Outcome::hang));
    CHECK(elapsed_time.count() == expected_time.count());
  }

  const analysis::Rules rules = test::load_shipped_rules();
  test::FakeTimeSource time_source;
  HangTimeoutEstimator timeout_estimator;
  Watchdog state_machine;

  // The observations.
  ProcessPollResult poll_result;
  Diagnosis diagnosis{.kind = HangKind::blocked, .signature = "a"};
  RemoteTaskStatus remote_task_status;
  bool is_transferring = false;
  std::optional<BlockingCall> call;

  // The record of the actions.
  Duration elapsed_time{};
  size_t poll_count = 0;
  std::vector<Duration> snapshot_times;
  std::vector<size_t> stored_stall_indexes;
  bool has_stored_interruption = false;
  std::optional<WatchdogResult> result;
};

}  // namespace hangtrap::watchdog
