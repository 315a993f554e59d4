#include "analysis/diagnosis/environment_differences.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

#include "analysis/regex.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::analysis {
namespace {

using EnvironmentProperties = std::map<std::pair<DifferenceCategory, std::string>, std::set<std::string>>;

void add_system_properties(EnvironmentProperties& properties, const SystemState& state) {
  static const Regex firmware("(?i)firmware|bios|fw_|microcode");
  static const Regex kernel_property("(?i)boot|taint");
  static const Regex volatile_property("(?i)uptime|load|free|available|queues|fence");
  const auto add = [&](DifferenceCategory category, const std::string& name, std::string_view value) {
    // Compare line by line, so that one changed firmware among thirty is reported by itself.
    const bool is_list = value.find('\n') != std::string_view::npos;
    while (!value.empty()) {
      std::string_view line = os::take_until(value, '\n');
      const std::string key =
          is_list ? fmt::format("{}: {}", name, os::trim_whitespace(os::take_until(line, ':'))) : name;
      properties[{firmware.is_found_in(name) ? DifferenceCategory::firmware : category, key}].emplace(
          os::trim_whitespace(line));
    }
  };
  add(DifferenceCategory::kernel, "release", state.machine.kernel);
  add(DifferenceCategory::machine, "OS", state.machine.os);
  add(DifferenceCategory::machine, "CPU", state.machine.cpu);
  for (const Setting& property : state.machine.properties) {
    if (!volatile_property.is_found_in(property.name))
      add(kernel_property.is_found_in(property.name) ? DifferenceCategory::kernel
                                                     : DifferenceCategory::machine,
          property.name, property.value);
  }
  for (const Setting& property : state.drivers) {
    if (!volatile_property.is_found_in(property.name) &&
        (property.value.find('\n') == std::string::npos || property.name.find("debug") == std::string::npos))
      add(DifferenceCategory::driver, property.name, property.value);
  }
  if (!state.devices.empty()) add(DifferenceCategory::machine, "GPUs", std::to_string(state.devices.size()));
  for (const Device& device : state.devices) {
    add(DifferenceCategory::machine, "GPU", fmt::format("{} {} {}", device.name, device.isa, device.driver));
    for (const Setting& property : device.properties) {
      if (firmware.is_found_in(property.name) || property.name.find("version") != std::string::npos)
        add(DifferenceCategory::driver, property.name, property.value);
    }
  }
  for (const Package& package : state.packages)
    add(DifferenceCategory::package, package.name, package.version);
}

EnvironmentProperties collect_properties(const RunEnvironment& run_environment, bool with_libraries) {
  static const Regex version(R"((-\d[\d.]*)?\.so(\..*)?$)");
  EnvironmentProperties properties;
  if (run_environment.state != nullptr) add_system_properties(properties, *run_environment.state);
  for (const ConfigurationValue& configuration_value : run_environment.values) {
    if (configuration_value.role != ValueRole::gpu_variable || !configuration_value.name.starts_with("env."))
      properties[{DifferenceCategory::setting, configuration_value.name}].insert(configuration_value.value);
  }
  for (const Variable& variable : run_environment.environment)
    properties[{DifferenceCategory::environment, variable.name}].insert(
        variable.value.empty() ? "(empty)" : std::string(variable.value));
  for (const Module& module : with_libraries ? run_environment.libraries : std::vector<Module>()) {
    // JIT-compiled modules have a different name in every run.
    if (module.deleted || module.path.find("/.cache/") != std::string::npos) continue;
    properties[{DifferenceCategory::library,
                version.replace_all(std::string(os::get_file_name(module.path)), "")}]
        .insert(module.build_id.empty()
                    ? std::string(module.path)
                    : fmt::format("{} (build id {})", module.path, module.build_id.substr(0, 12)));
  }
  return properties;
}

}  // namespace

std::vector<Difference> diff_environments(const RunEnvironment& first, const RunEnvironment& second) {
  const bool with_libraries = !first.libraries.empty() && !second.libraries.empty();
  EnvironmentProperties first_properties = collect_properties(first, with_libraries);
  EnvironmentProperties second_properties = collect_properties(second, with_libraries);
  for (const auto& entry : second_properties) first_properties[entry.first];
  std::vector<Difference> differences;
  for (const auto& [key, values] : first_properties) {
    if (values != second_properties[key])
      differences.push_back({key.first, key.second, fmt::format("{}", fmt::join(values, ", ")),
                             fmt::format("{}", fmt::join(second_properties[key], ", "))});
  }
  return differences;
}

}  // namespace hangtrap::analysis
