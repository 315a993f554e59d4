#pragma once

#include "evidence/campaign.hpp"

namespace hangtrap {

/// The setting that enables chaos for a configuration.
constexpr std::string_view chaos_setting_name = "chaos";

/// Fixed delays, as `shrink` stores them and --chaos-delays reads them.
struct ChaosSchedule {
  int format = format_version;
  std::vector<ChaosDelay> delays;
  /// The limit on the sum of one run's delays.
  std::chrono::microseconds budget{};
  bool restricts_affinity = false;
  bool has_load = false;
  /// The runs that had the finding with these delays, and with none.
  uint64_t provoked_failure_count = 0;
  uint64_t provoked_run_count = 0;
  uint64_t natural_failure_count = 0;
  uint64_t natural_run_count = 0;
};
BOOST_DESCRIBE_STRUCT(ChaosSchedule, (),
                      (format, delays, budget, restricts_affinity, has_load, provoked_failure_count,
                       provoked_run_count, natural_failure_count, natural_run_count))

/// Returns the schedule that repeats the perturbations of `record`.
ChaosSchedule make_chaos_schedule(const ChaosRecord& record);
/// Returns a budget that is sufficient for `delays` in a run that had `injected_time` of delays.
std::chrono::microseconds compute_delay_budget(const std::vector<ChaosDelay>& delays,
                                               std::chrono::microseconds injected_time);

/// Returns the path of the reduced delays of the finding with `signature`.
std::string get_chaos_schedule_path(const std::string& output_directory, std::string_view signature);

/// Returns "on", a seed or "delays" if `configuration` runs under chaos, and otherwise an empty string.
std::string_view get_chaos_value(const Configuration& configuration);
inline bool is_provoked(const Configuration& configuration) {
  return !get_chaos_value(configuration).empty();
}

/// Ignores the source locations.
bool is_same_site(const ChaosSite& first, const ChaosSite& second);

}  // namespace hangtrap
