#include "evidence/chaos_schedule.hpp"

#include "evidence/json_serialization.hpp"

namespace hangtrap {

HANGTRAP_STORED_AS_JSON(ChaosSchedule)

std::chrono::microseconds compute_delay_budget(const std::vector<ChaosDelay>& delays,
                                               std::chrono::microseconds injected_time) {
  constexpr int min_repeat_count = 16;
  std::chrono::microseconds budget = 2 * injected_time;
  for (const ChaosDelay& delay : delays) budget += delay.duration * (delay.visit ? 1 : min_repeat_count);
  return budget;
}

ChaosSchedule make_chaos_schedule(const ChaosRecord& record) {
  return {.delays = record.delays,
          .budget = compute_delay_budget(record.delays, record.injected_time),
          .restricts_affinity = record.cpu_count.has_value(),
          .has_load = record.load_thread_count.has_value()};
}

std::string get_chaos_schedule_path(const std::string& output_directory, std::string_view signature) {
  std::string name(signature);
  std::ranges::replace(name, '/', '-');
  return fmt::format("{}/delays-{}.json", output_directory, name);
}

std::string_view get_chaos_value(const Configuration& configuration) {
  for (const ConfigurationValue& entry : configuration.values) {
    // A {chaos} placeholder of the user's command has another role.
    if (entry.name == chaos_setting_name && entry.role == ValueRole::scenario_parameter &&
        entry.value != "off")
      return entry.value;
  }
  return {};
}

bool is_same_site(const ChaosSite& first, const ChaosSite& second) {
  const auto tie_identity = [](const ChaosSite& site) {
    return std::tie(site.offset, site.context, site.is_after, site.call, site.module);
  };
  return tie_identity(first) == tie_identity(second);
}

}  // namespace hangtrap
