#include "tests/support/simulated_run.hpp"

namespace hangtrap::watchdog {
namespace {

TEST_CASE("watchdog timing: a run with steady progress is polled once a second and never captured") {
  SimulatedRun run({.healthy_duration = 1s});
  for (int step = 0; step < 1000; ++step) {
    run.advance_by(300ms);
    run.report_progress();
  }
  CHECK(run.poll_count <= 300);
  CHECK(run.snapshot_times.empty());
}

TEST_CASE("watchdog timing: without a passing run, capture is after 2 minutes and termination after 30") {
  SimulatedRun run({});
  run.advance_by(1h);
  CHECK(run.snapshot_times.at(0) == 2min);
  CHECK(run.stored_stall_indexes == std::vector<size_t>{0});
  run.check_termination(Outcome::hang, VerdictReason::default_timeout, 30min);
}

TEST_CASE("watchdog timing: a passing run sets the first snapshot and the hang timeout") {
  SimulatedRun run({.healthy_duration = 4s});
  run.advance_by(1h);
  CHECK(run.snapshot_times.at(0) == 12s);
  run.check_termination(Outcome::hang, VerdictReason::learned, 80s);
  // The verdict is based on a current snapshot.
  CHECK(run.snapshot_times.back() == 80s);
}

TEST_CASE(
    "watchdog timing: the first run's own history is enough to capture it, but not to terminate it early") {
  SimulatedRun run({});
  for (int step = 0; step < 30; ++step) {
    run.advance_by(2s);
    run.report_progress();
  }
  run.advance_by(1h);
  CHECK(run.snapshot_times.at(0) == 60s + 6s);
  run.check_termination(Outcome::hang, VerdictReason::default_timeout, 60s + 30min);
}

TEST_CASE("watchdog timing: a heartbeat can announce the hang timeout") {
  SimulatedRun run({.healthy_duration = 1s});
  run.state_machine.get_progress_tracker().process_heartbeats("compile within=5m\n");
  run.advance_by(1h);
  run.check_termination(Outcome::hang, VerdictReason::heartbeat_deadline, 5min);
}

TEST_CASE("watchdog timing: --stall terminates even a computation") {
  SimulatedRun run({.stall = 7s});
  run.diagnosis = {.tags = {HangTag::computing}};
  run.advance_by(1h);
  run.check_termination(Outcome::hang, VerdictReason::stall_option, 7s);
}

TEST_CASE("watchdog timing: the hang timeout starts when a computation ends") {
  SimulatedRun run({.healthy_duration = 1s});
  const Diagnosis blocked = std::exchange(run.diagnosis, {.tags = {HangTag::computing}});
  run.advance_by(40min);
  REQUIRE_FALSE(run.result);
  run.diagnosis = blocked;
  const size_t next_snapshot_index = run.snapshot_times.size();
  run.advance_by(1h);
  run.check_termination(Outcome::hang, VerdictReason::learned,
                        run.snapshot_times.at(next_snapshot_index) + 30s);
}

TEST_CASE("watchdog timing: background activity postpones the verdict") {
  SimulatedRun run({.healthy_duration = 1s});
  const bool has_cpu_work = GENERATE(false, true);
  run.poll_result = {.have_children_used_cpu = has_cpu_work, .bytes_read = 1};
  run.advance_by(1h);
  run.check_termination(Outcome::hang, VerdictReason::extended, has_cpu_work ? 30min : 2min);
}

TEST_CASE("watchdog timing: remote tasks that cannot be captured postpone the verdict") {
  SimulatedRun run({.healthy_duration = 1s});
  run.remote_task_status = {SnapshotCoverage::partial};
  run.advance_by(1h);
  run.check_termination(Outcome::hang, VerdictReason::not_observed, 30min);
}

TEST_CASE("watchdog timing: a job that waits in the queue is not hung") {
  SimulatedRun run({.stall = 7s});
  run.remote_task_status = {.is_queued = true};
  run.advance_by(5min);
  CHECK_FALSE(run.result);
}

TEST_CASE("watchdog timing: stopped time does not count towards the hang timeout") {
  SimulatedRun run({.stall = 7s});
  run.poll_result.is_stopped = true;
  run.advance_by(10min);
  CHECK(run.snapshot_times.empty());
  run.poll_result.is_stopped = false;
  run.advance_by(1h);
  const Duration stopped_duration = run.state_machine.get_progress_tracker().get_time_stopped();
  CHECK(stopped_duration > 10min - 1s);
  run.check_termination(Outcome::hang, VerdictReason::stall_option, stopped_duration + 7s);
}

TEST_CASE("watchdog timing: a run that stays stopped is terminated after 2 hours") {
  SimulatedRun run({.stall = 7s});
  run.poll_result.is_stopped = true;
  run.advance_by(3h);
  // The first poll, which detects the stop, is at 400 ms.
  run.check_termination(Outcome::hang, VerdictReason::stopped, 2h + 400ms);
}

TEST_CASE("watchdog timing: time during which hangtrap is suspended does not count") {
  SimulatedRun run({.stall = 7s});
  run.time_source.advance_by(1h);
  run.state_machine.get_progress_tracker().advance_clock();
  run.advance_by(1min);
  CHECK(run.state_machine.get_progress_tracker().get_time_suspended() == 1h);
  run.check_termination(Outcome::hang, VerdictReason::stall_option, 7s);
}

TEST_CASE("watchdog timing: a stall raises the hang timeout only if progress continues after it") {
  SimulatedRun run({.healthy_duration = 1s});
  run.advance_by(10s);
  CHECK(run.state_machine.get_current_stall_index() == 0U);
  run.report_progress();
  run.advance_by(1s);
  CHECK_FALSE(run.state_machine.get_current_stall_index());
  CHECK(run.state_machine.get_stalls().at(0).duration == 10s);
  const bool continues = GENERATE(false, true);
  for (int step = 0; continues && step < 5; ++step) {
    run.report_progress();
    run.advance_by(1s);
  }
  run.advance_by(1h);
  CHECK(run.stored_stall_indexes == std::vector<size_t>{0, 1});
  CHECK(run.state_machine.get_stalls().at(0).recovered == continues);
  run.check_termination(Outcome::hang, VerdictReason::learned, continues ? 15s + 200s : 10s + 30s);
}

TEST_CASE("watchdog timing: progress during a snapshot prevents the verdict") {
  SimulatedRun run({.stall = 7s});
  run.advance_by(7s - ProgressTracker::tick_interval);
  run.time_source.advance_by(ProgressTracker::tick_interval);
  run.state_machine.get_progress_tracker().advance_clock();
  Action next = run.state_machine.handle_tick();
  while (std::holds_alternative<action::PollProcesses>(next)) next = run.state_machine.handle_poll_result({});
  REQUIRE(std::holds_alternative<action::TakeSnapshot>(next));
  run.report_progress();
  run.execute_actions(std::move(next));
  CHECK_FALSE(run.result);
}

TEST_CASE("watchdog timing: a wait cycle terminates the run once a snapshot confirms it") {
  SimulatedRun run({});
  run.poll_result.has_wait_cycle = true;
  run.advance_by(800ms);
  CHECK(run.snapshot_times == std::vector<Duration>{400ms});
  run.diagnosis.is_proven = true;
  run.advance_by(1min);
  run.check_termination(Outcome::hang, VerdictReason::proven_deadlock, 900ms);
}

TEST_CASE("watchdog timing: --timeout is a hang only for a run that is blocked without progress") {
  SimulatedRun run({.timeout = 10s});
  Outcome expected_outcome = Outcome::timeout;
  SECTION("blocked") {
    expected_outcome = Outcome::hang;
  }
  SECTION("computing") {
    run.diagnosis = {.tags = {HangTag::computing}};
  }
  SECTION("making progress") {
    for (int step = 0; step < 9; ++step) {
      run.advance_by(1s);
      run.report_progress();
    }
  }
  run.advance_by(1min);
  run.check_termination(expected_outcome, VerdictReason::timeout_option, 10s);
}

TEST_CASE("watchdog timing: stopped time counts towards --timeout") {
  SimulatedRun run({.timeout = 10s});
  run.poll_result.is_stopped = true;
  run.diagnosis.tags = {HangTag::stopped};
  run.advance_by(1min);
  run.check_termination(Outcome::hang, VerdictReason::timeout_option, 10s);
}

TEST_CASE("watchdog timing: a system call is interrupted only in a run that hangtrap terminates") {
  const bool is_foreign = GENERATE(false, true);
  SimulatedRun run({.stall = 7s, .is_foreign = is_foreign});
  run.is_transferring = true;
  run.advance_by(1min);
  run.check_termination(Outcome::hang, VerdictReason::stall_option, 7s);
  CHECK(run.result.value().snapshot.get_processes().at(0).threads.at(0).stack.empty() == is_foreign);
}

TEST_CASE("watchdog timing: an interrupted run is captured according to its no-progress duration") {
  SimulatedRun run({.healthy_duration = 1s});
  const Duration duration = GENERATE(as<Duration>(), 100ms, 1s, 10s);
  run.advance_by(duration);
  run.execute_actions(run.state_machine.handle_interruption(true));
  CHECK(run.has_stored_interruption == (duration == 1s));
  CHECK(run.state_machine.get_stalls().size() == (duration == 10s ? 1U : 0U));
  CHECK_FALSE(run.result);
}

}  // namespace
}  // namespace hangtrap::watchdog
