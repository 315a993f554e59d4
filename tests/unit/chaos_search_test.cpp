#include "harness/chaos/seed_planner.hpp"
#include "harness/shrink/delay_search.hpp"
#include "probes/chaos/calls.hpp"
#include "tests/support/processes.hpp"
#include "tests/support/shipped_rules.hpp"

namespace hangtrap::test {
namespace {

using probes::chaos::SeedFields;

TEST_CASE("chaos search: the keys and seeds that campaigns store do not change") {
  CHECK(probes::chaos::hash_text("a") == 0xaf63dc4c8601ec8c);
  CHECK(probes::chaos::mix_hash(1, UINT64_MAX) == 0xe220a8397b1dcdaf);
  const SeedFields fields = SeedFields::decode(0x15'9234'0005'0007);
  CHECK(std::array{fields.site_tag, fields.first_visit, fields.delay_exponent, fields.budget_exponent,
                   fields.background_exponent,
                   fields.salt} == std::array<uint32_t, 6>{0x10007, 2, 13, 8, 4, 21});
  CHECK(SeedFields::decode(SeedFields::max_seed).encode() == SeedFields::max_seed);
}

TEST_CASE("chaos search: the planner finds a flagged site early, and concentrates on it") {
  const auto state = std::make_unique<probes::chaos::SharedState>();
  state->site_count = 200;
  for (uint32_t index = 0; index < state->site_count; ++index)
    state->sites[index] = {.key = probes::chaos::mix_hash(7, index), .visit_count = 1, .frame_count = 1};
  state->sites[42].flags = probes::chaos::near_collision | probes::chaos::inverted_order;
  const analysis::Rules rules = load_shipped_rules();
  harness::SeedPlanner planner(rules, 1);
  int failure_count = 0;
  std::chrono::microseconds injected_time{};
  for (int run = 0; run < 400; ++run) {
    const uint64_t seed = planner.choose_seed();
    const SeedFields fields = SeedFields::decode(seed);
    const std::chrono::microseconds delay(fields.get_delay_us());
    const bool has_failed = fields.site_tag == probes::chaos::compute_site_tag(state->sites[42].key, false) &&
                            fields.is_focus_visit(1);
    failure_count += has_failed ? 1 : 0;
    injected_time += has_failed ? 0us : delay;
    planner.learn_sites(harness::ChaosObservation(*state));
    planner.learn_result({.seed = seed, .injected_time = delay}, has_failed, 10ms + delay);
  }
  // A uniform choice would fail once.
  CHECK(failure_count > 200);
  CHECK(injected_time < (400 - failure_count) * 10ms);
}

TEST_CASE("chaos search: the planner delays the visit of a thread that took part in an inversion") {
  const auto state = std::make_unique<probes::chaos::SharedState>();
  state->site_count = 1;
  state->sites[0] = {.key = 7, .visit_count = 4000, .frame_count = 1, .inverted_visit = {3001, 35, 1234}};
  const analysis::Rules rules = load_shipped_rules();
  harness::SeedPlanner planner(rules, 1);
  planner.learn_sites(harness::ChaosObservation(*state));
  int targeted_count = 0;
  for (int run = 0; run < 100; ++run) {
    const SeedFields fields = SeedFields::decode(planner.choose_seed());
    targeted_count +=
        fields.is_thread_specific && fields.selects_thread(35) && fields.is_focus_visit(1234) ? 1 : 0;
  }
  CHECK(targeted_count > 15);
}

TEST_CASE(
    "chaos search: a late burst is listed by its last visits, which one thread's delays count for that "
    "thread") {
  const auto state = std::make_unique<probes::chaos::SharedState>();
  state->site_count = 1;
  state->sites[0] = {.key = 7, .frame_count = 1};
  const uint32_t first_visit = GENERATE(1U, 500U);
  for (; state->delay_count < 100; ++state->delay_count)
    state->delays[state->delay_count] = {
        0, {1000 + state->delay_count, 2, first_visit + state->delay_count}, 1, 0, 64};
  const auto delays = harness::ChaosObservation(*state).list_delays(64);
  REQUIRE(delays.size() == (first_visit == 1 ? 1 : 16));
  CHECK(delays.back().delay.thread_index.value() == 2);
  CHECK(delays.back().delay.visit.value_or(0) == (first_visit == 1 ? 0 : 599));
}

TEST_CASE("chaos search: delays are reduced to the two that matter, and lengthened until they are reliable") {
  ChaosSchedule schedule{.budget = 1s, .has_load = true};
  for (uint64_t offset = 0; offset < 11; ++offset)
    schedule.delays.push_back({{.offset = Address{offset}}, 1ms, 1});
  const auto run_trial = [](const ChaosSchedule& trial, uint64_t run_count, bool until_failure) {
    const auto has_delay = [&](uint64_t offset, std::chrono::microseconds duration) {
      return std::ranges::any_of(trial.delays, [&](const ChaosDelay& delay) {
        return delay.site.offset == Address{offset} && delay.duration >= duration;
      });
    };
    if (!has_delay(3, 1ms) || !has_delay(9, 1ms)) return analysis::FailureRate{0, run_count};
    const uint64_t period = has_delay(3, 4ms) ? 1 : 3;
    return until_failure ? analysis::FailureRate{1, period}
                         : analysis::FailureRate{run_count / period, run_count};
  };
  const ChaosSchedule reduced = harness::reduce_delays({ChaosSchedule{}, schedule}, run_trial).value();
  REQUIRE(reduced.delays.size() == 2);
  CHECK(reduced.delays[0].duration == 4ms);
  CHECK(!reduced.has_load);
  CHECK(reduced.provoked_failure_count == 20);
  CHECK(!harness::reduce_delays({ChaosSchedule{}}, run_trial));
}

}  // namespace
}  // namespace hangtrap::test
