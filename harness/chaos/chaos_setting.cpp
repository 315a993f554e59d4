#include "harness/chaos/chaos_setting.hpp"

#include "evidence/json.hpp"
#include "os/text_fields.hpp"
#include "probes/chaos/calls.hpp"
#include "probes/chaos/seed.hpp"
#include "probes/chaos/shared_state.hpp"

namespace hangtrap::harness {
namespace {

constexpr std::chrono::seconds max_fixed_delay{60};

ChaosSchedule load_chaos_schedule(const std::string& path) {
  auto schedule = load_json<ChaosSchedule>(path);
  const auto require = [&](bool condition, const std::string& problem) {
    if (!condition) throw std::runtime_error(fmt::format("cannot use the delays in {}: {}", path, problem));
  };
  require(!schedule.delays.empty() || schedule.has_load || schedule.restricts_affinity, "it lists no delay");
  require(schedule.delays.size() <= probes::chaos::max_rule_count,
          fmt::format("it lists more than {} delays", probes::chaos::max_rule_count));
  for (const ChaosDelay& delay : schedule.delays) {
    require(std::ranges::count(probes::chaos::call_table, std::string_view(delay.site.call),
                               &probes::chaos::CallInfo::name) != 0,
            fmt::format("'{}' is not a call that can be delayed", delay.site.call));
    require(delay.duration > 0s && delay.duration <= max_fixed_delay,
            fmt::format("a duration must be above 0 and at most {} s", max_fixed_delay.count()));
    require(delay.visit.value_or(1) - 1 < UINT32_MAX, "a visit must be from 1 to 4294967295");
    require(schedule.budget >= delay.duration, "its budget is less than one of its delays");
  }
  return schedule;
}

}  // namespace

ChaosSetting parse_chaos_setting(const std::string& value) {
  if (value == "off" || value == "on") return {value == "on"};
  if (value.starts_with('/')) return {true, std::nullopt, load_chaos_schedule(value)};
  const auto seed = os::parse_integer<uint64_t>(value);
  if (!seed || *seed > probes::chaos::SeedFields::max_seed)
    throw std::runtime_error(fmt::format(
        "chaos must be off, on, a run's seed or the absolute path of a file of delays, not '{}'", value));
  return {true, seed};
}

std::string get_public_chaos_value(const std::string& value) {
  return value.starts_with('/') ? "delays" : value;
}

}  // namespace hangtrap::harness
