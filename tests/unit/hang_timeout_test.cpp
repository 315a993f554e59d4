#include <catch2/catch.hpp>

#include "tests/support/fake_time_source.hpp"
#include "tests/support/shipped_rules.hpp"
#include "watchdog/progress/hang_timeout_estimator.hpp"
#include "watchdog/progress/output_classifier.hpp"
#include "watchdog/progress/progress_tracker.hpp"

namespace hangtrap::watchdog {
namespace {

const Diagnosis blocked_diagnosis{.kind = HangKind::blocked, .signature = "a"};

HangTimeoutEstimator make_estimator_after_passes(Duration no_progress_duration) {
  HangTimeoutEstimator estimator({test::load_shipped_rules().limits});
  for (int pass = 0; pass < 20; ++pass)
    estimator.learn_from_run({.outcome = Outcome::pass, .max_no_progress_duration = no_progress_duration});
  return estimator;
}

Duration simulate_hang(HangTimeoutEstimator& estimator, const Diagnosis& diagnosis = blocked_diagnosis) {
  const Verdict verdict = estimator.get_hang_timeout({}, diagnosis).value();
  estimator.learn_from_run({.outcome = Outcome::hang, .signature = diagnosis.signature, .verdict = verdict});
  return verdict.timeout;
}

TEST_CASE("hang timeout: the first snapshot is early and termination is late") {
  const HangTimeoutEstimator initial_estimator({test::load_shipped_rules().limits});
  CHECK(initial_estimator.get_snapshot_delay({}) == 2min);
  CHECK(initial_estimator.get_hang_timeout({}, blocked_diagnosis)->timeout == 30min);
  CHECK(make_estimator_after_passes(4s).get_snapshot_delay({}) == 12s);
  CHECK(make_estimator_after_passes(4s).get_hang_timeout({}, blocked_diagnosis)->timeout == 80s);
  CHECK(make_estimator_after_passes(10ms).get_hang_timeout({}, blocked_diagnosis)->timeout == 30s);
  CHECK(make_estimator_after_passes(10min).get_snapshot_delay({}) == 2min);
}

TEST_CASE(
    "hang timeout: a known signature gets a short timeout after three full ones, except every tenth time") {
  HangTimeoutEstimator estimator = make_estimator_after_passes(1s);
  for (int hang_number = 1; hang_number <= 23; ++hang_number)
    CHECK(simulate_hang(estimator) == (hang_number <= 3 || hang_number % 10 == 3 ? 30s : 5s));
  CHECK(simulate_hang(estimator, {.signature = "another"}) == 30s);
  estimator.learn_from_run({.outcome = Outcome::pass, .stalls = {{"a", 1s, true}}});
  CHECK(simulate_hang(estimator) == 30s);
}

TEST_CASE("hang timeout: a known signature does not cut short a timed wait that its hangs did not have") {
  HangTimeoutEstimator estimator = make_estimator_after_passes(1s);
  for (int hang_number = 0; hang_number < 3; ++hang_number) simulate_hang(estimator);
  CHECK(estimator.get_hang_timeout({.timed_wait_end = 10s}, blocked_diagnosis)->timeout == 5s);
  CHECK(estimator.get_hang_timeout({.timed_wait_end = 35s}, blocked_diagnosis)->timeout == 40s);
}

TEST_CASE("hang timeout: the first GPU hang of a signature waits for the driver's own timeouts") {
  HangTimeoutEstimator estimator = make_estimator_after_passes(1s);
  const Diagnosis on_gpu{.tags = {HangTag::holds_gpu}, .signature = "a"};
  CHECK(simulate_hang(estimator, on_gpu) == 150s);
  CHECK(simulate_hang(estimator, on_gpu) == 30s);
}

TEST_CASE("hang timeout: tasks that cannot be observed get the maximum timeout or none") {
  HangTimeoutEstimator estimator = make_estimator_after_passes(1s);
  for (int hang_number = 0; hang_number < 3; ++hang_number) simulate_hang(estimator);
  CHECK(estimator.get_hang_timeout({.coverage = SnapshotCoverage::partial}, blocked_diagnosis)->timeout ==
        30min);
  CHECK(estimator.get_hang_timeout({.coverage = SnapshotCoverage::partial}, blocked_diagnosis)->reason ==
        VerdictReason::not_observed);
  CHECK_FALSE(estimator.get_hang_timeout({.coverage = SnapshotCoverage::none}, blocked_diagnosis));
  CHECK(HangTimeoutEstimator({test::load_shipped_rules().limits, 7s})
            .get_hang_timeout({.coverage = SnapshotCoverage::none}, blocked_diagnosis)
            ->timeout == 7s);
}

TEST_CASE("hang timeout: time in the scheduler queue is not learned") {
  const analysis::Rules rules = test::load_shipped_rules();
  test::FakeTimeSource time_source;
  ProgressTracker tracker(rules, {}, time_source);
  time_source.advance_by(1s);
  tracker.advance_clock();
  tracker.reset_no_progress_duration();
  CHECK(tracker.get_no_progress_duration() == 0s);
  CHECK(tracker.get_history().get_maximum() == 0s);
}

TEST_CASE("hang timeout: background activity extends it, and only --stall terminates a computation") {
  const Diagnosis computing{.tags = {HangTag::computing}};
  CHECK(make_estimator_after_passes(1s)
            .get_hang_timeout({.background_activity = BackgroundActivity::light}, blocked_diagnosis)
            ->timeout == 2min);
  CHECK(make_estimator_after_passes(1s)
            .get_hang_timeout({.background_activity = BackgroundActivity::heavy}, blocked_diagnosis)
            ->timeout == 30min);
  HangTimeoutEstimator estimator = make_estimator_after_passes(1s);
  CHECK(estimator.get_hang_timeout({.is_repeating_output = true}, blocked_diagnosis)->timeout == 2min);
  estimator.learn_from_run({.outcome = Outcome::pass, .repeats_lines = true});
  CHECK(estimator.get_hang_timeout({.is_repeating_output = true}, blocked_diagnosis)->timeout == 30min);
  CHECK_FALSE(make_estimator_after_passes(1s).get_hang_timeout({}, computing));
  CHECK(HangTimeoutEstimator({test::load_shipped_rules().limits, 7s})
            .get_hang_timeout({.background_activity = BackgroundActivity::heavy}, computing)
            ->timeout == 7s);
}

TEST_CASE("output: lines are classified as new, repeated or non-progress") {
  const analysis::Rules rules = test::load_shipped_rules();
  const auto classify_second_line = [&](const std::string& first, const std::string& second) {
    OutputClassifier reader(rules, {});
    CHECK(reader.classify_output(first + '\n') == OutputProgress::new_line);
    CHECK(reader.classify_output(second) == OutputProgress::none);
    return reader.classify_output("\n");
  };
  CHECK(classify_second_line("step 1", "step 2") == OutputProgress::new_line);
  CHECK(classify_second_line("test 1: 0 failed", "test 2: 0 failed") == OutputProgress::new_line);
  CHECK(classify_second_line("copied 1000001000 bytes", "copied 1000002000 bytes") ==
        OutputProgress::new_line);
  CHECK(classify_second_line("finished job 1, 9 waiting", "finished job 2, 8 waiting") ==
        OutputProgress::new_line);
  CHECK(classify_second_line("test_retry[1] PASSED", "test_retry[2] PASSED") == OutputProgress::new_line);
  CHECK(classify_second_line("mod1.c:12: warning: unused", "mod2.c:12: warning: unused") ==
        OutputProgress::new_line);
  CHECK(classify_second_line("ERROR: no device (attempt 1)", "ERROR: no device (attempt 2)") ==
        OutputProgress::none);
  CHECK(classify_second_line("tick", "tick") == OutputProgress::repeated_line);
  CHECK(classify_second_line("12:00:01.5 tick", "12:00:02.7 tick") == OutputProgress::repeated_line);
  CHECK(classify_second_line("error: no link", "error: no link") == OutputProgress::none);
  CHECK(classify_second_line("Warning: fence late by 5 s", "Warning: fence late by 10 s") ==
        OutputProgress::none);
  CHECK(classify_second_line("still waiting for 0xa1", "still waiting for 0xfe") == OutputProgress::none);
  CHECK(classify_second_line("WARNING:root:step 1", "WARNING:root:step 2") == OutputProgress::new_line);
  CHECK(classify_second_line("0.0 tokens/s, uptime: 5", "0.0 tokens/s, uptime: 6") ==
        OutputProgress::repeated_line);
}

TEST_CASE("progress: PyTorch's notice of a flight recorder dump is no progress, even the first time") {
  const analysis::Rules shipped_rules = test::load_shipped_rules();
  OutputClassifier classifier(shipped_rules, {});
  CHECK(classifier.classify_output("[rank1]: Dump signal received through pipe, triggering FR dump.\n") ==
        OutputProgress::none);
  CHECK(classifier.classify_output("[rank1]: retrying\n") == OutputProgress::new_line);
}

}  // namespace
}  // namespace hangtrap::watchdog
