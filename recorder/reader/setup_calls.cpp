#include "recorder/reader/setup_calls.hpp"

#include "analysis/calls/gpu_objects.hpp"

namespace hangtrap::recorder {

RequiredSetupCalls select_required_setup_calls(std::vector<GpuCall> calls, const std::vector<GpuCall>& recent,
                                               SettingCalls settings) {
  const size_t earlier_count = calls.size();
  calls.insert(calls.end(), recent.begin(), recent.end());
  const std::vector<size_t> original_indexes = analysis::sort_by_effective_time(calls);
  std::vector<bool> is_recent(calls.size());
  for (size_t index = 0; index < calls.size(); ++index)
    is_recent[index] = original_indexes[index] >= earlier_count || !calls[index].duration;
  const std::vector<analysis::GpuObject> objects = analysis::link_objects(calls);
  const std::vector<bool> is_kept =
      analysis::add_setup_calls(calls, objects, is_recent, analysis::UnusedObjects::kept);
  std::vector<GpuCall> kept;
  for (size_t index = 0; index < calls.size(); ++index) {
    GpuCall& call = calls[index];
    const bool is_setting =
        (call.category == CallCategory::set_property || call.category == CallCategory::append) &&
        call.duration;
    if (is_kept[index] && original_indexes[index] < earlier_count &&
        (settings == SettingCalls::included || !is_setting))
      kept.push_back(std::move(call));
  }
  const bool has_too_many = kept.size() > max_setup_call_count;
  const bool has_full_list = std::ranges::count(kept, CallCategory::append, &GpuCall::category) >=
                             static_cast<ptrdiff_t>(max_command_list_length);
  // Keep both ends: the first calls create contexts and programs, and the last create the objects now in use.
  if (has_too_many)
    kept.erase(kept.begin() + max_setup_call_count / 2, kept.end() - max_setup_call_count / 2);
  return {std::move(kept), has_too_many || has_full_list};
}

}  // namespace hangtrap::recorder
