#pragma once

#include "evidence/chaos_schedule.hpp"

namespace hangtrap::harness {

/// The parsed value of the setting "chaos". Without `seed` and `schedule`, a planner chooses each run's seed.
struct ChaosSetting {
  bool is_enabled = false;
  std::optional<uint64_t> seed;
  std::optional<ChaosSchedule> schedule;
};

/// `value` is "off", "on", a seed, or the absolute path of a ChaosSchedule. Throws otherwise.
ChaosSetting parse_chaos_setting(const std::string& value);

/// Returns `value` without the path that it can contain.
std::string get_public_chaos_value(const std::string& value);

}  // namespace hangtrap::harness
