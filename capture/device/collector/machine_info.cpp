#include <fmt/format.h>
#include <re2/re2.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "capture/device/collector/parsers.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::collector {
namespace {

/// The boot parameters of cluster nodes contain addresses, volume names and even passwords.
std::string redact_boot_parameters(std::string_view parameters) {
  static const RE2 allowed_pattern(
      R"([a-z_]+|[\w.-]+=(\d{1,4}[KMG]?|on|off|auto|none|never|always|pt|force)|)"
      R"((amdgpu|amdkfd|amdttm|ttm|radeon|i915|xe|nvidia|nouveau|drm|pci|pcie_\w+|\w*iommu|numa_balancing|mitigations|)"
      R"(transparent_hugepage|\w*hugepages\w*|isolcpus|nohz_full|intel_pstate|amd_pstate|(rd\.driver|modprobe)\.blacklist)[.=_-]\S*)");
  static const RE2 secret_pattern("(?i)pass|key|token|secret|pin=|serial|uuid");
  std::vector<std::string> redacted_parameters;
  while (!parameters.empty()) {
    std::string_view word = os::take_until(parameters, ' ');
    // The remaining arguments are for init.
    if (word == "--") break;
    // Spaces within quotes do not separate parameters.
    const bool quoted = std::ranges::count(word, '"') == 1;
    if (quoted) os::take_until(parameters, '"');
    const bool is_allowed =
        !quoted && RE2::FullMatch(word, allowed_pattern) &&
        (word.find("iommu") != std::string_view::npos || !RE2::PartialMatch(word, secret_pattern));
    if (!word.empty())
      redacted_parameters.push_back(is_allowed ? std::string(word)
                                    : word.find('=') == std::string_view::npos
                                        ? "..."
                                        : std::string(os::take_until(word, '=')) + "=...");
  }
  return fmt::format("{}", fmt::join(redacted_parameters, " "));
}

std::string format_kernel_taint(std::string_view number) {
  constexpr std::string_view letters = "PFSRMBUDAWCIOELKXTN";
  const uint64_t mask = os::parse_integer<uint64_t>(number).value_or(0);
  std::string flags;
  for (size_t bit = 0; bit < letters.size(); ++bit)
    flags += (mask >> bit & 1) != 0 ? letters.substr(bit, 1) : "";
  return flags.empty() ? std::string(number) : fmt::format("{} ({})", number, flags);
}

std::vector<Setting> detect_container_and_iommu(const Sysroot& root) {
  constexpr std::pair<const char*, const char*> markers[] = {{"/.singularity.d", "Apptainer"},
                                                             {"/run/.containerenv", "Podman"},
                                                             {"/var/run/secrets/kubernetes.io", "Kubernetes"},
                                                             {"/.dockerenv", "Docker"},
                                                             {"/run/systemd/container", "yes"}};
  const auto* marker =
      std::ranges::find_if(markers, [&](const auto& candidate) { return root.has_path(candidate.first); });
  const size_t units = root.expand_glob("/sys/class/iommu/*").size();
  const size_t groups = root.expand_glob("/sys/kernel/iommu_groups/*").size();
  return {{"container", marker != std::end(markers) ? marker->second : "not detected"},
          {"IOMMU", units + groups == 0 ? "off or absent"
                                        : fmt::format("on, {}, {}", format_count(units, "unit"),
                                                      format_count(groups, "group"))}};
}

}  // namespace

Machine parse_machine_info(const Sysroot& root, const std::vector<CollectedFile>& collected_files) {
  utsname system{};
  ::uname(&system);
  Machine machine{.architecture = system.machine, .processor_count = static_cast<unsigned>(::get_nprocs())};
  for (const CollectedFile& collected_file : collected_files) {
    if (collected_file.entry->category != FileCategory::machine) continue;
    const std::string label = collected_file.get_label();
    const std::string_view text = os::trim_whitespace(collected_file.content);
    if (label == "os-release") {
      machine.os = os::trim_whitespace(os::find_field_value(text, "PRETTY_NAME", '=').value_or(""), "\"'");
    } else if (label == "kernel release" || label == "kernel build") {
      machine.kernel += fmt::format("{} {}", machine.kernel.empty() ? "Linux" : "", text);
    } else if (label == "cpuinfo") {
      machine.cpu = SystemText(os::find_field_value(text, "model name").value_or(""));
    } else if (label == "meminfo") {
      machine.memory_bytes =
          os::parse_integer<uint64_t>(
              os::trim_whitespace(os::find_field_value(text, "MemTotal").value_or(""), " kB"))
              .value_or(0) *
          os::KiB;
    } else if (!text.empty()) {
      machine.properties.push_back({label, label == "boot parameters" ? redact_boot_parameters(text)
                                           : label == "kernel taint"  ? format_kernel_taint(text)
                                                                      : std::string(text)});
    }
  }
  std::ranges::move(root.call_with_timeout([root] { return detect_container_and_iommu(root); })
                        .value_or(std::vector<Setting>{{"container", "unknown: the read timed out"},
                                                       {"IOMMU", "unknown: the read timed out"}}),
                    std::back_inserter(machine.properties));
  return machine;
}

}  // namespace hangtrap::collector
