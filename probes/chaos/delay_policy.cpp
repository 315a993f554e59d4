#include "probes/chaos/delay_policy.hpp"

#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <span>

#include "probes/chaos/seed.hpp"
#include "probes/chaos/site_table.hpp"

namespace hangtrap::probes::chaos {
namespace {

/// A starved thread first runs for up to 2 to this power events.
constexpr uint64_t max_starvation_start_exponent = 10;

struct ChosenDelay {
  uint64_t duration_us = 0;
  bool is_thread_specific = false;
};

/// Returns `duration_us`, or 0 if it would take `spent_us` over `budget_us`.
uint64_t reserve_time(uint64_t& spent_us, uint64_t budget_us, uint64_t duration_us) {
  for (uint64_t spent = load_relaxed(spent_us); spent + duration_us <= budget_us;) {
    if (compare_exchange(spent_us, spent, spent + duration_us)) return duration_us;
  }
  return 0;
}

ChosenDelay choose_fixed_delay(const Visit& visit, bool is_after) {
  for (const DelayRule& rule :
       std::span(shared_state->rules, std::min(shared_state->rule_count, max_rule_count))) {
    const bool is_thread_specific = rule.thread_index != any_thread;
    if (rule.instruction_key == visit.site->instruction_key && rule.is_after == is_after &&
        (!rule.has_context || rule.context == visit.site->context) &&
        (rule.visit == 0 || rule.visit == visit.id.get_number(is_thread_specific)) &&
        (!is_thread_specific || rule.thread_index == visit.id.thread_index))
      return {reserve_time(shared_state->focus_spent_us, shared_state->rule_budget_us, rule.duration_us),
              is_thread_specific};
  }
  return {};
}

/// Returns true for a quarter of the sites, while the jitter before the focus visit lasts.
bool take_jitter(uint64_t site_hash) {
  uint32_t count = load_relaxed(shared_state->jitter_count);
  return count != 0 && site_hash % 4 == 0 && compare_exchange(shared_state->jitter_count, count, count - 1);
}

ChosenDelay choose_seeded_delay(const Visit& visit, bool is_after) {
  const uint64_t seed = shared_state->seed;
  const SeedFields fields = SeedFields::decode(seed);
  if (fields.site_tag == compute_site_tag(visit.site->key, is_after) &&
      (!fields.is_thread_specific || fields.selects_thread(visit.id.thread_index))) {
    const uint32_t number = visit.id.get_number(fields.is_thread_specific);
    if (fields.has_jitter)
      store_relaxed(shared_state->jitter_count,
                    number + 1 == fields.first_visit ? SeedFields::max_jitter_count : 0);
    if (fields.is_focus_visit(number))
      return {reserve_time(shared_state->focus_spent_us, fields.get_budget_us(), fields.get_delay_us()),
              fields.is_thread_specific};
  } else if (fields.has_jitter && take_jitter(mix_hash(seed, visit.site->key + (is_after ? 1 : 0)))) {
    return {SeedFields::jitter_delay_us};
  }
  const auto reserve_background_time = [&](uint64_t duration_us) {
    return reserve_time(shared_state->background_spent_us, fields.get_budget_us(), duration_us);
  };
  if (fields.disturbance == Disturbance::starvation && fields.selects_thread(visit.id.thread_index)) {
    const uint64_t start_range = uint64_t{1} << mix_hash(seed, 0) % (max_starvation_start_exponent + 1);
    if (visit.earlier_event_count < mix_hash(seed, 1) % start_range) return {};
    return {reserve_background_time(fields.get_delay_us()), true};
  }
  if (fields.background_exponent == 0) return {};
  const uint64_t hash =
      mix_hash(mix_hash(seed, visit.site->key), uint64_t{visit.id.number} * 2 + (is_after ? 1 : 0));
  const uint64_t threshold = UINT64_MAX >> fields.background_exponent;
  if (hash > threshold || hash > threshold / visit.id.number / visit.id.number) return {};
  return {reserve_background_time(fields.get_delay_us() >> hash % 3)};
}

/// Overlapping delays count once, since the watchdog subtracts this time from its clock.
void count_injected_time(uint64_t start_ns, uint64_t end_ns) {
  for (uint64_t previous_end = load_relaxed(shared_state->delay_end_ns); previous_end < end_ns;) {
    if (!compare_exchange(shared_state->delay_end_ns, previous_end, end_ns)) continue;
    fetch_add(shared_state->injected_ns, end_ns - std::max(start_ns, previous_end));
    return;
  }
}

}  // namespace

void apply_delay(const Visit& visit, bool is_after) {
  const ChosenDelay delay = shared_state->rule_count != 0 ? choose_fixed_delay(visit, is_after)
                                                          : choose_seeded_delay(visit, is_after);
  if (delay.duration_us == 0) return;
  // The log keeps the latest delays, which are nearest to a failure.
  DelayEntry& entry = shared_state->delays[fetch_add(shared_state->delay_count, 1) % max_logged_delay_count];
  entry = {get_site_index(*visit.site), visit.id, delay.is_thread_specific, is_after, 0};
  __atomic_store_n(&entry.duration_us, static_cast<uint32_t>(delay.duration_us), __ATOMIC_RELEASE);
  const uint64_t start_ns = read_clock_ns();
  const uint64_t end_ns = start_ns + delay.duration_us * 1000;
  count_injected_time(start_ns, end_ns);
  const timespec end{static_cast<time_t>(end_ns / 1'000'000'000), static_cast<long>(end_ns % 1'000'000'000)};
  void* const python_thread = visit.can_release_gil ? release_gil() : nullptr;
  while (make_system_call(SYS_clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME,
                          reinterpret_cast<long>(&end)) == -EINTR)
    continue;
  if (python_thread != nullptr) acquire_gil(python_thread);
}

}  // namespace hangtrap::probes::chaos
