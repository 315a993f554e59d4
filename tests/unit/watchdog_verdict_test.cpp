#include "tests/support/simulated_run.hpp"

namespace hangtrap::watchdog {
namespace {

const WaitEdge unknown_condition_wait{.from = {1}, .on = WaitKind::condition};

/// Prints a new line every 500 ms for `duration`, from a thread that sleeps between its lines.
void print_from_timer_thread(SimulatedRun& run, Duration duration, bool is_main = false) {
  run.poll_result = {
      .active_threads = {{2, is_main, true, 100us, 1, 0, 20, 1}}, .bytes_written = 20, .write_count = 1};
  for (const Duration end = run.elapsed_time + duration; run.elapsed_time < end && !run.result;
       run.advance_by(500ms))
    run.state_machine.get_progress_tracker().process_output(
        fmt::format("line {:014}\n", run.elapsed_time.count()));
}

std::optional<WatchdogResult> end_campaign(SimulatedRun& run) {
  run.execute_actions(run.state_machine.handle_interruption(true));
  return run.state_machine.judge_interrupted_run();
}

TEST_CASE("watchdog verdict: the hang timeout tightens as passes accumulate") {
  Duration previous_timeout = 30min;
  for (const int pass_count : {1, 5, 10, 19, 20}) {
    SimulatedRun run({.healthy_duration = 100ms, .pass_count = pass_count});
    run.advance_by(1h);
    REQUIRE(run.result);
    CHECK(run.result->verdict.reason ==
          (pass_count < 20 ? VerdictReason::few_passes : VerdictReason::learned));
    CHECK(run.elapsed_time < std::exchange(previous_timeout, run.elapsed_time));
    CHECK((pass_count > 5 || run.elapsed_time > 10min));
  }
  CHECK(previous_timeout == 30s);
}

TEST_CASE("watchdog verdict: start-up, steady state and shutdown have their own baselines") {
  HangTimeoutEstimator estimator({test::load_shipped_rules().limits});
  estimator.learn_from_run({.outcome = Outcome::pass,
                            .max_no_progress_duration = 5min,
                            .phase_durations = PhaseDurations{2s, 1min, 1h}});
  CHECK(estimator.get_healthy_no_progress_duration({}) == 5min);
  CHECK(estimator.get_healthy_no_progress_duration(
            {.max_steady_state_duration = 1s, .last_progress_time = 10min}) == 2s);
  CHECK(estimator.get_healthy_no_progress_duration(
            {.max_steady_state_duration = 1s, .last_progress_time = 50min}) == 1min);
}

TEST_CASE("watchdog verdict: a wait with a known end is not a hang before it expires") {
  SimulatedRun run({.healthy_duration = 100ms});
  run.diagnosis.root_cause_threads = {{.tid = 1}};
  const Duration remaining_time = GENERATE(as<Duration>(), 100s, 24h * 365);
  run.call = {.name = "clock_nanosleep", .has_timeout = true, .remaining_time = remaining_time};
  run.advance_by(1h);
  if (remaining_time == 100s) return run.check_termination(Outcome::hang, VerdictReason::timed_wait, 103s);
  run.check_termination(Outcome::hang, VerdictReason::learned, 30s);
}

TEST_CASE("watchdog verdict: an overdue run is terminated whatever it prints or computes") {
  const int pass_count = GENERATE(2, 20);
  SimulatedRun run({.healthy_duration = 1s, .pass_count = pass_count, .pass_duration = 10s});
  const Duration expected_time = pass_count == 20 ? 500s : 2500s;
  SECTION("computing") {
    run.diagnosis = {.tags = {HangTag::computing}};
    run.advance_by(1h);
    run.check_termination(Outcome::hang, VerdictReason::overdue, expected_time);
  }
  SECTION("printing") {
    print_from_timer_thread(run, 1h, true);
    run.check_termination(Outcome::timeout, VerdictReason::overdue, expected_time);
  }
}

TEST_CASE("watchdog verdict: a timer thread's output counts only if the run needs that thread") {
  SimulatedRun run({.stall = 7s});
  run.diagnosis.wait_for = {unknown_condition_wait};
  bool is_hang_expected = false;
  SECTION("unrelated thread") {
    is_hang_expected = true;
  }
  SECTION("joined thread") {
    run.diagnosis.wait_for = {{.from = {1}, .to = WaitNode{2}, .on = WaitKind::join}};
  }
  SECTION("polling main thread") {
    run.diagnosis.tags = {HangTag::polling};
  }
  print_from_timer_thread(run, 1min);
  CHECK(run.result.has_value() == is_hang_expected);
}

TEST_CASE("watchdog verdict: a run that is far outside its healthy range fails when the campaign ends") {
  const bool has_passes = GENERATE(false, true);
  const bool is_computing = GENERATE(false, true);
  const Duration duration = GENERATE(as<Duration>(), 10s, 45s);
  SimulatedRun run(
      {.healthy_duration = has_passes ? std::optional<Duration>(100ms) : std::nullopt, .pass_count = 1});
  if (is_computing) run.diagnosis = {.tags = {HangTag::computing}};
  run.advance_by(duration);
  const std::optional<WatchdogResult> result = end_campaign(run);
  REQUIRE(result.has_value() == (duration == 45s && (has_passes || !is_computing)));
  CHECK((!result || (result->outcome == Outcome::hang && result->verdict.is_unconfirmed())));
}

TEST_CASE("watchdog verdict: the forecast names the earliest timeout") {
  SimulatedRun run({.healthy_duration = 1s});
  run.advance_by(2s);
  CHECK_FALSE(run.state_machine.get_termination_forecast());
  run.advance_by(8s);
  const TerminationForecast forecast = run.state_machine.get_termination_forecast().value();
  CHECK(forecast.no_progress_duration == 10s);
  CHECK(forecast.remaining_time == 20s);
}

}  // namespace
}  // namespace hangtrap::watchdog
