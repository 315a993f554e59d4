#include "harness/chaos/seed_planner.hpp"

#include <cmath>

#include "probes/chaos/calls.hpp"

namespace hangtrap::harness {
namespace {

using probes::chaos::Disturbance;
using probes::chaos::SeedFields;

constexpr size_t max_known_site_count = 4 * probes::chaos::max_site_count;
constexpr size_t max_candidate_count = 48;
constexpr size_t max_varied_delay_count = 3;
constexpr size_t natural_duration_sample_count = 15;
constexpr std::chrono::microseconds default_natural_duration = 4ms;
/// The mean injected time, as a fraction of the natural duration.
constexpr double allowed_slowdown = 0.5;
constexpr double max_slowdown_credit = 8;
/// A shorter sleep is rounded up by the kernel's timer slack.
constexpr double min_planned_delay_us = 64;
/// Python hands over its GIL only after a thread has waited 5 ms for it.
constexpr double min_python_delay_us = 8192;

uint32_t round_to_exponent(double value) {
  return static_cast<uint32_t>(std::clamp<long>(std::lround(std::log2(value)), 0, SeedFields::max_exponent));
}

uint32_t encode_delay(double delay_us) {
  return round_to_exponent(delay_us / SeedFields::min_delay_us);
}

void set_focus_visit(SeedFields& fields, const probes::chaos::VisitId& visit, bool is_thread_specific) {
  fields.is_thread_specific = is_thread_specific && visit.number_in_thread != 0;
  fields.first_visit = std::min(visit.get_number(fields.is_thread_specific), SeedFields::max_first_visit);
  if (fields.is_thread_specific) fields.salt = visit.thread_index % SeedFields::salt_count;
}

/// A launcher and the libraries that a runtime depends on have no rule, but are not the user's either.
bool is_users_module(std::string_view path, const analysis::Rules& rules) {
  return !path.starts_with("/usr/lib") && !path.starts_with("/lib") && !path.starts_with("/usr/bin/") &&
         rules.get_module_layer(path) == analysis::CodeLayer::program;
}

}  // namespace

double SeedPlanner::Candidate::estimate_rate() const {
  return (static_cast<double>(failure_count) + 0.2) / static_cast<double>(failure_count + pass_count + 1);
}

uint32_t SeedPlanner::draw_integer(uint32_t minimum, uint32_t maximum) {
  return std::uniform_int_distribution(minimum, maximum)(random_);
}

bool SeedPlanner::draw_boolean(double probability) {
  return std::bernoulli_distribution(probability)(random_);
}

double SeedPlanner::draw_log_uniform(double minimum, double maximum) {
  return std::exp(std::uniform_real_distribution(std::log(minimum), std::log(maximum))(random_));
}

std::chrono::microseconds SeedPlanner::get_natural_duration() const {
  if (natural_durations_.empty()) return default_natural_duration;
  std::vector sorted(natural_durations_.begin(), natural_durations_.end());
  std::ranges::sort(sorted);
  return sorted[(sorted.size() - 1) / 2];
}

double SeedPlanner::draw_total_delay_us() {
  const auto natural_us = static_cast<double>(get_natural_duration().count());
  if (slowdown_credit_ < 0) return natural_us * draw_log_uniform(1.0 / 16, 0.5);
  // Two events of a run are seldom further apart than half its duration.
  return natural_us * (draw_boolean(0.8) ? draw_log_uniform(0.2, 0.8) : draw_log_uniform(1.0 / 64, 4));
}

SeedPlanner::KnownSite& SeedPlanner::draw_site() {
  // A runtime has far more sites than the program, so the program's get a fixed share.
  const bool prefers_program = draw_boolean(0.7);
  std::vector<double> weights;
  weights.reserve(sites_.size());
  for (const KnownSite& site : sites_) {
    const double presence = static_cast<double>(site.run_count) / static_cast<double>(observed_run_count_);
    const double kind_weight = (prefers_program && !site.is_in_program ? 1e-6 : 1) *
                               (site.holds_gil ? 0.125 : 1) *
                               ((site.flags & probes::chaos::called_by_python_script) != 0 ? 8 : 1) *
                               ((site.flags & probes::chaos::near_collision) != 0 ? 4 : 1) *
                               ((site.flags & probes::chaos::inverted_order) != 0 ? 16 : 1);
    weights.push_back(kind_weight * (0.05 + presence) / std::log2(2.0 + site.visit_count) /
                      std::sqrt(location_site_counts_[site.location_key]) /
                      (1.0 + static_cast<double>(site.focus_count)));
  }
  return sites_[std::discrete_distribution<size_t>(weights.begin(), weights.end())(random_)];
}

void SeedPlanner::add_focus(SeedFields& fields, double total_delay_us) {
  KnownSite& site = draw_site();
  // The sides of the call alternate, and the key determines the first.
  const bool is_after = (site.key + site.focus_count++) % 2 != 0;
  const bool targets_inversion = site.inverted_visit.number != 0 && draw_boolean(0.5);
  fields.site_tag = probes::chaos::compute_site_tag(site.key, is_after && !targets_inversion);
  uint32_t visit_count = site.visit_count;
  if (site.thread_visits.size() > 1 && draw_boolean(0.5)) {
    const auto thread =
        site.thread_visits[draw_integer(1, static_cast<uint32_t>(site.thread_visits.size())) - 1];
    set_focus_visit(fields, {.thread_index = thread.thread_number - 1, .number_in_thread = 1}, true);
    visit_count = thread.count;
  }
  visit_count = std::clamp<uint32_t>(visit_count, 1, SeedFields::max_first_visit);
  // Delaying all of a few visits would keep their order.
  const bool is_burst = visit_count > 4 && !targets_inversion && draw_boolean(0.4);
  fields.burst_exponent = is_burst ? draw_integer(1, SeedFields::unlimited_burst) : 0;
  const bool is_unlimited = fields.burst_exponent == SeedFields::unlimited_burst;
  const uint32_t burst_length =
      is_unlimited ? visit_count : std::min(visit_count, 1U << 2 * fields.burst_exponent);
  const double min_delay_us =
      site.holds_gil && draw_boolean(0.8) ? min_python_delay_us : min_planned_delay_us;
  fields.delay_exponent = encode_delay(std::max(min_delay_us, total_delay_us / burst_length));
  fields.budget_exponent = round_to_exponent(total_delay_us / static_cast<double>(fields.get_delay_us()));
  if (targets_inversion) return set_focus_visit(fields, site.inverted_visit, draw_boolean(0.7));
  // Races at start-up and at shutdown are the most common.
  const uint32_t last_start = visit_count - std::min(burst_length, 1U << fields.budget_exponent) + 1;
  const uint32_t position = draw_integer(0, 3);
  fields.first_visit = position == 0 ? 1 : position == 1 ? last_start : draw_integer(1, last_start);
  fields.has_jitter = fields.first_visit > 1 && draw_boolean(0.5);
}

SeedFields SeedPlanner::explore_seed() {
  const double total_delay_us = draw_total_delay_us();
  SeedFields fields{.delay_exponent = encode_delay(std::max(min_planned_delay_us, total_delay_us / 4)),
                    .budget_exponent = 2,
                    .salt = draw_integer(0, SeedFields::salt_count - 1)};
  if (sites_.empty()) {
    fields.background_exponent = 3;
    // Without a focus site, its tag only makes the seed unique.
    fields.site_tag = probes::chaos::compute_site_tag(random_(), false);
    return fields;
  }
  const uint32_t disturbance = draw_integer(0, 23);
  fields.disturbance = disturbance <= 3 ? static_cast<Disturbance>(disturbance) : Disturbance::none;
  if (fields.disturbance == Disturbance::starvation) {
    fields.salt = draw_integer(0, std::min(thread_count_, SeedFields::salt_count) - 1);
    fields.site_tag = probes::chaos::compute_site_tag(random_(), false);
    return fields;
  }
  add_focus(fields, total_delay_us);
  // About one to eight more delays, for a hang that needs several.
  if (draw_boolean(0.35))
    fields.background_exponent =
        std::max(1U, round_to_exponent(static_cast<double>(sites_.size()) * draw_log_uniform(0.25, 2)));
  return fields;
}

SeedFields SeedPlanner::mutate_seed(SeedFields fields) {
  const auto increment = [](uint32_t& exponent, uint32_t maximum) {
    exponent = std::min(exponent + 1, maximum);
  };
  const bool may_lengthen =
      fields.get_budget_us() < 2 * static_cast<uint64_t>(get_natural_duration().count());
  switch (draw_integer(0, 3)) {
    case 0:
      if (may_lengthen) increment(fields.delay_exponent, SeedFields::max_exponent);
      break;
    case 1:
      fields.delay_exponent -= fields.delay_exponent != 0 ? 1 : 0;
      [[fallthrough]];
    case 2:
      increment(fields.burst_exponent, SeedFields::unlimited_burst);
      if (may_lengthen) increment(fields.budget_exponent, SeedFields::max_exponent);
      break;
    default:
      fields.first_visit =
          std::clamp(fields.first_visit + draw_integer(0, 4), 3U, SeedFields::max_first_visit) - 2;
      fields.background_exponent = 0;
      fields.disturbance = Disturbance::none;
  }
  return fields;
}

/// Thompson sampling.
const SeedPlanner::Candidate& SeedPlanner::draw_candidate() {
  std::vector<double> rates;
  for (const Candidate& candidate : candidates_) {
    const double failures =
        std::gamma_distribution(static_cast<double>(candidate.failure_count) + 0.5)(random_);
    const double passes = std::gamma_distribution(static_cast<double>(candidate.pass_count) + 1)(random_);
    rates.push_back(failures / (failures + passes));
  }
  return candidates_[static_cast<size_t>(std::ranges::max_element(rates) - rates.begin())];
}

uint64_t SeedPlanner::choose_seed() {
  // An exploring seed has short delays while the credit is negative.
  if (candidates_.empty() || slowdown_credit_ < 0) return explore_seed().encode();
  // A failure that its seed does not repeat was chance. Some runs always look for other failures.
  const double best_rate = std::ranges::max(candidates_, {}, &Candidate::estimate_rate).estimate_rate();
  if (!draw_boolean(std::min(0.8, 8 * best_rate))) return explore_seed().encode();
  const uint64_t seed = draw_candidate().seed;
  return draw_boolean(0.25) ? mutate_seed(SeedFields::decode(seed)).encode() : seed;
}

void SeedPlanner::add_site(const ChaosObservation& observation, const probes::chaos::SiteEntry& entry) {
  const bool is_in_python = entry.python_file != 0;
  sites_.push_back(
      {.key = entry.key,
       .location_key = is_in_python ? static_cast<uint64_t>(entry.python_line) : entry.instruction_key,
       .is_in_program = (entry.flags & probes::chaos::in_python_script) != 0 ||
                        is_users_module(observation.get_module_path(entry.frames[0]), rules_),
       .holds_gil = is_in_python && entry.call != static_cast<uint16_t>(probes::chaos::Call::sem_trywait)});
  ++location_site_counts_[sites_.back().location_key];
}

void SeedPlanner::learn_sites(const ChaosObservation& observation) {
  ++observed_run_count_;
  thread_count_ = std::max(1U, observation.get_thread_count());
  for (const probes::chaos::SiteEntry& entry : observation.get_sites()) {
    if (entry.key == 0 || (sites_.size() >= max_known_site_count && !site_indexes_.contains(entry.key)))
      continue;
    const auto [index, is_new] = site_indexes_.try_emplace(entry.key, sites_.size());
    if (is_new) add_site(observation, entry);
    KnownSite& site = sites_[index->second];
    site.flags |= entry.flags;
    site.visit_count = entry.visit_count;
    site.thread_visits.assign(
        entry.thread_visits,
        std::ranges::find(entry.thread_visits, 0U, &probes::chaos::ThreadVisits::thread_number));
    if (entry.inverted_visit.number != 0) site.inverted_visit = entry.inverted_visit;
    ++site.run_count;
  }
}

SeedPlanner::Candidate& SeedPlanner::add_candidate(uint64_t seed) {
  if (const auto known = std::ranges::find(candidates_, seed, &Candidate::seed); known != candidates_.end())
    return *known;
  if (candidates_.size() < max_candidate_count) return candidates_.emplace_back(Candidate{seed});
  return *std::ranges::min_element(candidates_, {}, &Candidate::estimate_rate) = {seed};
}

void SeedPlanner::learn_failed_delays(const ChaosObservation& observation, uint64_t seed) {
  if (add_candidate(seed).failure_count != 0) return;
  const std::vector<probes::chaos::DelayEntry> delays = observation.read_delay_log();
  for (const probes::chaos::DelayEntry& delay :
       std::span(delays).last(std::min(delays.size(), max_varied_delay_count))) {
    const probes::chaos::SiteEntry& site = observation.get_sites()[delay.site_index];
    SeedFields fields{.site_tag = probes::chaos::compute_site_tag(site.key, delay.is_after != 0),
                      .delay_exponent = SeedFields::decode(seed).delay_exponent};
    for (const bool is_thread_specific : {false, true}) {
      set_focus_visit(fields, delay.visit, is_thread_specific);
      add_candidate(fields.encode());
    }
  }
}

void SeedPlanner::learn_result(const ChaosRecord& record, bool has_failed,
                               std::chrono::microseconds duration) {
  if (has_failed) {
    ++add_candidate(record.seed).failure_count;
    return;
  }
  if (const auto known = std::ranges::find(candidates_, record.seed, &Candidate::seed);
      known != candidates_.end())
    ++known->pass_count;
  const bool has_unmeasured_slowdown = record.cpu_count || record.load_thread_count;
  // A delay that is off the critical path does not lengthen the run.
  if (!has_unmeasured_slowdown && (record.injected_time < duration / 2 || natural_durations_.empty()))
    natural_durations_.push_back(std::max<std::chrono::microseconds>(duration - record.injected_time, 1ms));
  if (natural_durations_.size() > natural_duration_sample_count) natural_durations_.pop_front();
  const double slowdown = Seconds(std::clamp(duration - get_natural_duration(), 0us, record.injected_time)) /
                              get_natural_duration() +
                          (has_unmeasured_slowdown ? 1 : 0);
  slowdown_credit_ =
      std::clamp(slowdown_credit_ + allowed_slowdown - slowdown, -max_slowdown_credit, max_slowdown_credit);
}

}  // namespace hangtrap::harness
