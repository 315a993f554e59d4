#include "analysis/diagnosis/hints.hpp"

#include <map>
#include <set>

#include "analysis/regex.hpp"
#include "evidence/gpu_apis.hpp"
#include "evidence/gpu_names.hpp"
#include "os/files/file_io.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::analysis {
namespace {

/// Drivers retain some memory after their first use.
constexpr uint64_t min_leak_bytes = 256 * os::MiB;

struct GfxVersion {
  unsigned major, minor, stepping;
};

/// "gfx90a:xnack-" is 9, 0 and 10.
std::optional<GfxVersion> parse_gfx_version(std::string_view name) {
  name = os::take_until(name, ':');
  if (!name.starts_with("gfx") || name.size() < 6) return std::nullopt;
  const auto major = os::parse_integer<unsigned>(name.substr(3, name.size() - 5));
  const auto rest = os::parse_integer<unsigned>(name.substr(name.size() - 2), 16);
  return major && rest ? std::optional(GfxVersion{*major, *rest >> 4, *rest & 0xf}) : std::nullopt;
}

bool is_code_compatible(std::string_view code, std::string_view isa) {
  if (const auto gpu = parse_gfx_version(isa)) {
    const std::string_view processor = os::take_until(code, ':');
    return processor == isa || processor == fmt::format("gfx{}-generic", gpu->major) ||
           processor == fmt::format("gfx{}-{}-generic", gpu->major, gpu->minor);
  }
  const auto parse_sm_version = [](std::string_view name) {
    return os::parse_integer<unsigned>(name.substr(name.find('_') + 1)).value_or(0);
  };
  // PTX is compiled for any later GPU; machine code runs within its major version.
  return parse_sm_version(code) <= parse_sm_version(isa) &&
         (code.starts_with("compute_") || parse_sm_version(code) / 10 == parse_sm_version(isa) / 10);
}

std::string apply_isa_override(const std::string& isa, const std::vector<Variable>& variables) {
  const auto override_variable = std::ranges::find_if(
      variables, [](const Variable& variable) { return variable.name == "HSA_OVERRIDE_GFX_VERSION"; });
  if (override_variable == variables.end() || override_variable->value.empty() || !isa.starts_with("gfx"))
    return isa;
  std::string_view version = override_variable->value;
  const auto next = [&] { return os::parse_integer<unsigned>(os::take_until(version, '.')).value_or(0); };
  const GfxVersion overridden{next(), next(), next()};
  return fmt::format("gfx{}{:x}{:x}", overridden.major, overridden.minor, overridden.stepping);
}

std::optional<Hint> check_module_isa(const Module& module, const std::string& isa) {
  Hint hint{HintKind::missing_code, {module.path}, {}, SystemText(isa)};
  const auto gpu = parse_gfx_version(isa);
  for (const SystemText& code : module.architectures) {
    if (code.starts_with("gfx") != gpu.has_value()) continue;
    if (is_code_compatible(code, isa)) return std::nullopt;
    const std::string processor = code.substr(0, code.find(':'));
    if (hint.supported_isas.empty() || hint.supported_isas.back() != processor)
      hint.supported_isas.emplace_back(processor);
    const auto code_version = parse_gfx_version(code);
    // Within gfx9, steppings are different chips that do not run each other's code.
    if (code_version && hint.override_version.empty() && code_version->major == gpu->major &&
        code_version->minor == gpu->minor && gpu->major >= 10) {
      hint.override_version = SystemText(
          fmt::format("{}.{}.{}", code_version->major, code_version->minor, code_version->stepping));
    }
  }
  if (hint.supported_isas.empty()) return std::nullopt;
  if (!hint.override_version.empty()) {
    std::erase_if(hint.supported_isas,
                  [&](const SystemText& code) { return !code.starts_with(isa.substr(0, isa.size() - 1)); });
  }
  return hint;
}

/// Matches the file name of a library of `group` whose stem is followed by `suffix_pattern`.
Regex compile_group_pattern(InstallationGroup group, const char* suffix_pattern) {
  const auto is_in_group = [&](const GpuLibrary& library) { return library.installation_group == group; };
  return Regex("^lib" + join_library_stems(is_in_group) + suffix_pattern);
}

}  // namespace

std::vector<Hint> find_missing_code(const std::vector<Module>& modules, const std::vector<Device>& devices,
                                    const std::vector<Variable>& variables) {
  const bool hides_gpus = std::ranges::any_of(
      variables, [](const Variable& variable) { return is_gpu_selection_variable(variable.name); });
  std::set<std::string> present_isas;
  for (const Device& device : devices) {
    if (!device.isa.empty()) present_isas.insert(apply_isa_override(device.isa, variables));
  }
  std::vector<Hint> hints;
  for (const Module& module : modules) {
    // cuFFT keeps most of its kernels outside the section, and runs on GPUs that are not named there.
    if (os::get_file_name(module.path).starts_with("libcufft")) continue;
    std::vector<Hint> found;
    for (const std::string& isa : present_isas) {
      if (auto hint = check_module_isa(module, isa)) found.push_back(std::move(*hint));
    }
    // The GPUs for which the module has no code may be the hidden ones.
    if (!hides_gpus || found.size() == present_isas.size())
      std::ranges::move(found, std::back_inserter(hints));
  }
  return hints;
}

std::vector<Hint> find_mixed_runtimes(const std::vector<Module>& modules) {
  static const Regex rocm = compile_group_pattern(InstallationGroup::rocm, R"(\.so)");
  static const Regex nvidia_driver =
      compile_group_pattern(InstallationGroup::nvidia_driver, R"(\.so\.\d{3}\.)");
  static const Regex other = compile_group_pattern(InstallationGroup::standalone, R"(\.so)");
  // For each family, a library from each installation.
  std::map<std::string, std::map<std::string, PathText>> families;
  for (const Module& module : modules) {
    const std::string_view name = os::get_file_name(module.path);
    if (rocm.is_found_in(name)) {
      const size_t release = module.path.find("/rocm-");
      const size_t end = release != std::string::npos ? module.path.find('/', release + 1)
                                                      : module.path.rfind("/lib", module.path.rfind('/') - 1);
      families["ROCm"].try_emplace(module.path.substr(0, end), module.path);
    } else if (nvidia_driver.is_found_in(name)) {
      families["NVIDIA"].try_emplace(module.version, module.path);
    } else if (const auto stem = other.find_first(name)) {
      families[std::string(*stem)].try_emplace(module.path, module.path);
    }
  }
  std::vector<Hint> hints;
  for (const auto& family : families) {
    if (family.second.size() < 2) continue;
    Hint& hint = hints.emplace_back(Hint{HintKind::mixed_runtimes});
    for (const auto& installation : family.second) hint.libraries.push_back(installation.second);
  }
  return hints;
}

std::vector<GpuMemoryLeak> find_gpu_memory_leaks(const SystemState& before, const SystemState& after,
                                                 uint64_t after_run) {
  std::vector<GpuMemoryLeak> leaks;
  for (const Device& device : after.devices) {
    const auto device_before = std::ranges::find_if(before.devices, [&](const Device& candidate_device) {
      return candidate_device.is_same_device(device);
    });
    if (device_before == before.devices.end() || !device_before->memory_used || !device.memory_used) continue;
    uint64_t accounted = *device_before->memory_used;
    uint64_t threshold = min_leak_bytes;
    for (const GpuProcess& gpu_process : device.processes) {
      // A process with unknown usage, such as a desktop, can grow and shrink, so raise the threshold.
      if (!gpu_process.memory_bytes) threshold = std::max(threshold, device.memory_total.value_or(0) / 4);
      const auto process_before =
          std::ranges::find(device_before->processes, gpu_process.pid, &GpuProcess::pid);
      // A new process with unknown usage may account for all of the memory.
      const uint64_t held_bytes = gpu_process.memory_bytes.value_or(
          process_before != device_before->processes.end() ? 0 : *device.memory_used);
      accounted += held_bytes - std::min(held_bytes, process_before != device_before->processes.end()
                                                         ? process_before->memory_bytes.value_or(0)
                                                         : 0);
    }
    if (*device.memory_used > accounted + threshold)
      leaks.push_back({device.pci, *device.memory_used - accounted, after_run});
  }
  return leaks;
}

}  // namespace hangtrap::analysis
