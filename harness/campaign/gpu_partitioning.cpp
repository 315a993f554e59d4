#include "harness/campaign/gpu_partitioning.hpp"

#include <fmt/format.h>

#include "os/process/environment.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness {
namespace {

struct GpuSelector {
  const char* variable;
  std::vector<std::string_view> drivers;
  /// The runtime lists only the GPUs that a batch job may use, which sysfs does not show.
  const char* runtime;
};

/// HIP_VISIBLE_DEVICES selects among the GPUs that ROCR_VISIBLE_DEVICES leaves, so the first variable that is
/// set is the one to restrict.
const GpuSelector gpu_selectors[] = {{"HIP_VISIBLE_DEVICES", {}, ""},
                                     {"CUDA_VISIBLE_DEVICES", {"nvidia"}, "NVML"},
                                     {"ROCR_VISIBLE_DEVICES", {"amdgpu"}, "HSA"},
                                     {"ZE_AFFINITY_MASK", {"i915", "xe"}, "Level Zero"}};

size_t count_gpus(const GpuSelector& selector, const SystemState& state) {
  const auto is_gpu = [](const RuntimeDevice& device) {
    return std::ranges::none_of(device.properties, [](const Setting& property) {
      return property.name == "type" && property.value != "GPU";
    });
  };
  for (const Runtime& runtime : state.runtimes) {
    if (runtime.name == selector.runtime && !runtime.devices.empty())
      return static_cast<size_t>(std::ranges::count_if(runtime.devices, is_gpu));
  }
  return static_cast<size_t>(std::ranges::count_if(state.devices, [&](const Device& device) {
    return std::ranges::count(selector.drivers, std::string_view(device.driver)) != 0;
  }));
}

std::pair<std::string, std::vector<std::string>> list_visible_gpus(
    const std::vector<std::string>& environment, const SystemState& state) {
  std::vector<std::string> gpus;
  for (const GpuSelector& selector : gpu_selectors) {
    const auto value = os::find_variable(environment, selector.variable);
    if (!value) continue;
    for (std::string_view rest = *value; !rest.empty();)
      gpus.emplace_back(os::trim_whitespace(os::take_until(rest, ',')));
    return {selector.variable, gpus};
  }
  const GpuSelector& best_selector = *std::ranges::max_element(
      gpu_selectors, {}, [&](const GpuSelector& candidate) { return count_gpus(candidate, state); });
  while (gpus.size() < count_gpus(best_selector, state)) gpus.push_back(std::to_string(gpus.size()));
  return {best_selector.variable, gpus};
}

}  // namespace

std::vector<Assignment> partition_gpus(unsigned job_count, const ConfigurationMatrix& matrix,
                                       const SystemState& state) {
  const auto [variable, gpus] =
      list_visible_gpus(matrix.resolved_configurations.front().command.environment, state);
  if (job_count < 2 || gpus.size() < 2) return {};
  const size_t gpus_per_job = std::max<size_t>(1, gpus.size() / job_count);
  for (const ResolvedConfiguration& configuration : matrix.resolved_configurations) {
    if (list_visible_gpus(configuration.command.environment, state) != std::pair(variable, gpus)) return {};
    for (const Assignment& assignment : configuration.assignments) {
      if (assignment.name == "devices" &&
          os::parse_integer<size_t>(assignment.value).value_or(gpus.size()) > gpus_per_job)
        return {};
    }
  }
  std::vector<Assignment> partitions;
  for (size_t job = 0; job < job_count; ++job) {
    const auto first = gpus.begin() + static_cast<ptrdiff_t>(job * gpus_per_job % gpus.size());
    partitions.push_back(
        {"env." + variable,
         fmt::format("{}", fmt::join(first, first + static_cast<ptrdiff_t>(gpus_per_job), ","))});
  }
  return partitions;
}

}  // namespace hangtrap::harness
