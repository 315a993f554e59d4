// Activates metric groups directly through the driver: each alone, all in turn, and all together. If a
// profiler cannot use groups that pass here, the fault is in the profiler.
//
//   c++ -std=c++17 -g -pthread ze-metrics.cpp -lze_loader -ldl

#include <level_zero/zet_api.h>

#include <filesystem>
#include <set>

#include "level_zero.hpp"

namespace {

const scenario::Description description{
    "ze-metrics",
    ze::runtime,
    "activates metric groups alone, in turn and together, directly through the driver",
    60,
    {{"groups",
      "auto",
      {"choice", "[A-Za-z0-9_.-]+( ?[+,] ?[A-Za-z0-9_.-]+)*", "auto, or names joined by +"},
      "the metric groups; auto selects two, from different domains if possible"}}};

constexpr const char* metrics_requirements =
    "Intel's driver needs libigdmd, libigdml, and sysctl dev.i915.perf_stream_paranoid=0 or "
    "dev.xe.observation_paranoid=0";
/// Set for the second execution, which tests zeInit without metrics.
constexpr const char* retry_variable = "ZE_METRICS_INIT_FAILED";

/// Without a metric source, zeInit fails with the same status as for a faulty driver. The loader caches that
/// status, so only a new execution without metrics can tell the two apart.
ze::Gpus find_gpus_with_metrics(char** argv) {
  if (std::getenv(retry_variable) != nullptr) {
    ze::find_gpus();
    scenario::skip("zeInit fails only with ZET_ENABLE_METRICS=1; ", metrics_requirements);
  }
  setenv("ZET_ENABLE_METRICS", "1", 1);
  const ze_result_t status = zeInit(ZE_INIT_FLAG_GPU_ONLY);
  if (status == ZE_RESULT_ERROR_UNINITIALIZED || status == ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE) {
    unsetenv("ZET_ENABLE_METRICS");
    setenv(retry_variable, "1", 1);
    std::error_code error;
    execv(std::filesystem::read_symlink("/proc/self/exe", error).c_str(), argv);
  }
  return ze::find_gpus(status);
}

struct Group {
  zet_metric_group_handle_t handle;
  std::string name;
  uint32_t domain;
  bool is_time_based;
};

using Groups = std::vector<Group>;

std::string format_group_names(const Groups& groups) {
  std::string names;
  for (const Group& group : groups)
    names += scenario::concatenate(names.empty() ? "" : " and ", group.name, " (domain ", group.domain, ')');
  return names;
}

/// A name can refer to both a time-based and an event-based group; time-based groups are sorted first.
Groups get_metric_groups(ze_device_handle_t device) {
  uint32_t count = 0;
  const ze_result_t status = zetMetricGroupGet(device, &count, nullptr);
  // Intel's driver returns DEPENDENCY_UNAVAILABLE without a metric source, and UNKNOWN if none has a group.
  if (count == 0 && (status == ZE_RESULT_SUCCESS || status == ZE_RESULT_ERROR_UNSUPPORTED_FEATURE ||
                     status == ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE || status == ZE_RESULT_ERROR_UNKNOWN))
    scenario::skip("the GPU has no metric groups; ", metrics_requirements);
  Groups groups;
  for (zet_metric_group_handle_t handle : ZE_LIST(zetMetricGroupGet, zet_metric_group_handle_t{}, device)) {
    zet_metric_group_properties_t properties{ZET_STRUCTURE_TYPE_METRIC_GROUP_PROPERTIES};
    ZE_CHECKED(zetMetricGroupGetProperties, handle, &properties);
    groups.push_back({handle, properties.name, properties.domain,
                      (properties.samplingType & ZET_METRIC_GROUP_SAMPLING_TYPE_FLAG_TIME_BASED) != 0});
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](auto& left, auto& right) { return left.is_time_based && !right.is_time_based; });
  return groups;
}

Groups select_groups(const Groups& available, std::string names) {
  const auto find_first = [&](auto predicate) {
    return std::find_if(available.begin(), available.end(), predicate);
  };
  if (names == "auto") {
    auto second = find_first([&](const Group& candidate) { return candidate.domain != available[0].domain; });
    if (second == available.end())
      second = find_first([&](const Group& candidate) { return candidate.name != available[0].name; });
    return second != available.end() ? Groups{available[0], *second} : Groups{available[0]};
  }
  std::replace_if(
      names.begin(), names.end(), [](char candidate) { return candidate == '+' || candidate == ','; }, ' ');
  Groups selected;
  std::istringstream words(names);
  for (std::string name; words >> name;) {
    const auto group = find_first([&](const Group& candidate) { return candidate.name == name; });
    if (group == available.end()) {
      for (const Group& candidate : available)
        scenario::print_line("group: ", format_group_names({candidate}));
      scenario::skip("the GPU has no metric group ", name, "; the output lists the available groups");
    }
    selected.push_back(*group);
  }
  return selected;
}

/// Intel's driver defers the activation until a streamer is opened.
void sample_group(ze_context_handle_t context, ze_device_handle_t device, const Group& group,
                  const std::string& phase) {
  if (!group.is_time_based) return;
  zet_metric_streamer_desc_t request{ZET_STRUCTURE_TYPE_METRIC_STREAMER_DESC, nullptr, 1024, 1'000'000};
  zet_metric_streamer_handle_t streamer = nullptr;
  size_t size = 0;
  const std::string error_context = " for " + group.name + ' ' + phase;
  ze::check_status(zetMetricStreamerOpen(context, device, group.handle, &request, nullptr, &streamer),
                   "zetMetricStreamerOpen" + error_context);
  ze::check_status(zetMetricStreamerReadData(streamer, UINT32_MAX, &size, nullptr),
                   "zetMetricStreamerReadData" + error_context);
  ze::check_status(zetMetricStreamerClose(streamer), "zetMetricStreamerClose" + error_context);
}

/// Replaces the set of active groups with `groups`.
ze_result_t activate_groups(ze_context_handle_t context, ze_device_handle_t device, const Groups& groups) {
  std::vector<zet_metric_group_handle_t> handles;
  for (const Group& group : groups) handles.push_back(group.handle);
  return zetContextActivateMetricGroups(context, device, static_cast<uint32_t>(handles.size()),
                                        handles.empty() ? nullptr : handles.data());
}

void activate_and_sample(ze_context_handle_t context, ze_device_handle_t device, const Groups& groups,
                         const std::string& phase) {
  scenario::send_heartbeat(phase, 1);
  ze::check_status(activate_groups(context, device, groups),
                   "zetContextActivateMetricGroups for " + format_group_names(groups) + ' ' + phase);
  for (const Group& group : groups) sample_group(context, device, group, phase);
  scenario::print_line(format_group_names(groups), ' ', phase, ": works");
}

void deactivate_and_destroy(ze_context_handle_t context, ze_device_handle_t device) {
  ze::check_status(activate_groups(context, device, {}), "zetContextActivateMetricGroups with no group");
  ZE_CHECKED(zeContextDestroy, context);
}

}  // namespace

int main(int argc, char** argv) {
  const scenario::Settings settings(description, argc, argv);
  scenario::send_heartbeat("start", 1);
  const ze::Gpus gpus = find_gpus_with_metrics(argv);
  ze_device_handle_t device = gpus.devices.front();
  scenario::print_line("device: ", ze::get_device_properties(device).name);
  const Groups groups = select_groups(get_metric_groups(device), settings["groups"]);
  settings.exit_if_check_only();

  std::set<uint32_t> domains;
  for (const Group& group : groups) {
    ze_context_handle_t new_context = ze::make_context(gpus.driver);
    activate_and_sample(new_context, device, {group}, "alone");
    deactivate_and_destroy(new_context, device);
    domains.insert(group.domain);
  }
  ze_context_handle_t context = ze::make_context(gpus.driver);
  for (const Group& group : groups) activate_and_sample(context, device, {group}, "in turn");

  std::string conclusion = format_group_names(groups) + " work alone, in turn and together";
  if (domains.size() == groups.size()) {
    activate_and_sample(context, device, groups, "together");
  } else {
    scenario::send_heartbeat("together", 1);
    const ze_result_t status = activate_groups(context, device, groups);
    if (status != ZE_RESULT_ERROR_INVALID_ARGUMENT)
      ze::check_status(status,
                       "zetContextActivateMetricGroups for " + format_group_names(groups) + " together");
    conclusion = format_group_names(groups) +
                 " work alone and in turn. The specification forbids two groups of one domain together, and "
                 "the driver " +
                 (status == ZE_RESULT_SUCCESS ? "does not report that"
                                              : "correctly rejects them with " + ze::get_status_name(status));
  }
  deactivate_and_destroy(context, device);
  scenario::print_pass(conclusion, ". If a tool cannot do the same, the fault lies above the driver");
}
