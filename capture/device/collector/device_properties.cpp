#include <fmt/format.h>
#include <re2/re2.h>

#include <set>

#include "capture/device/collector/parsers.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::collector {
namespace {

constexpr std::string_view nvidia_keys[] = {"Video BIOS", "GPU Firmware", "Bus Type", "Device Minor",
                                            "GPU Excluded"};

std::optional<uint64_t> parse_last_hex_number(std::string_view line) {
  return os::parse_integer<uint64_t>(line.substr(line.find_last_of(" \t") + 1), 16);
}

/// Lists the rings that have fences that were emitted and not yet signalled.
std::string format_unfinished_rings(std::string_view fences) {
  std::vector<std::string> pending_rings;
  std::string_view ring;
  std::optional<uint64_t> signalled;
  while (!fences.empty()) {
    const std::string_view line = os::trim_whitespace(os::take_until(fences, '\n'));
    if (line.starts_with("--- ring")) ring = os::trim_whitespace(line, "- ");
    if (line.starts_with("Last signaled fence")) signalled = parse_last_hex_number(line);
    // A ring's second "Last emitted" is that of its trailing fence.
    const auto last_signalled =
        line.starts_with("Last emitted") ? std::exchange(signalled, {}) : std::nullopt;
    if (const auto emitted = parse_last_hex_number(line);
        last_signalled && emitted && emitted != last_signalled) {
      pending_rings.push_back(fmt::format("{}: signalled {}, emitted {}", ring, *last_signalled, *emitted));
    }
  }
  return pending_rings.empty() ? "none" : fmt::format("{}", fmt::join(pending_rings, "; "));
}

/// Removes the request lines, because each ends in a process name that can belong to any user.
std::string strip_engine_requests(std::string_view text) {
  static const RE2 allowed_line(
      R"(^([a-z]+\d+$|GT |\s*(Awake|Runtime|Forcewake|Heartbeat|Reset count|\*\*\*|[A-Z_]+: +0x)))");
  std::string filtered_text;
  while (!text.empty()) {
    if (const std::string_view line = os::take_until(text, '\n'); RE2::PartialMatch(line, allowed_line))
      filtered_text.append(line) += '\n';
  }
  return filtered_text;
}

/// Removes the "(user@host)" of the build from a kernel module's version.
std::string strip_build_host(std::string_view version) {
  static const RE2 build_host_pattern(R"(\(\S*@\S*\))");
  std::string text(version);
  RE2::GlobalReplace(&text, build_host_pattern, "");
  return text;
}

void add_device_property(Device& device, const std::string& label, std::string_view text) {
  if (label == "memory used") {
    device.memory_used = os::parse_integer<uint64_t>(text);
  } else if (label == "memory total") {
    device.memory_total = os::parse_integer<uint64_t>(text);
  } else if (label == "product") {
    device.name = SystemText(text);
  } else if (label == "engines") {
    device.properties.push_back({label, strip_engine_requests(text)});
  } else if (label == "information") {
    device.name = SystemText(os::find_field_value(text, "Model").value_or(device.name));
    for (const std::string_view key : nvidia_keys) {
      if (const auto value = os::find_field_value(text, key)) device.properties.push_back({key, *value});
    }
  } else {
    if (label == "fences")
      device.properties.push_back({"rings with unfinished work", format_unfinished_rings(text)});
    device.properties.push_back({label, text});
  }
}

/// Omits the generic descriptor keys, and the client name, which the program can set.
std::string filter_drm_keys(std::string_view fdinfo) {
  std::vector<std::string> lines;
  while (!fdinfo.empty()) {
    std::string_view value = os::take_until(fdinfo, '\n');
    const std::string_view key = os::take_until(value, ':');
    if ((key.starts_with("drm-") || key.starts_with("amd-") || key == "pasid") && key != "drm-client-name") {
      lines.push_back(fmt::format("{}: {}", key, os::trim_whitespace(value)));
    }
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace

void add_device_properties(SystemState& state, const std::vector<CollectedFile>& collected_files) {
  std::set<std::pair<std::string, std::string>> clients;
  for (const CollectedFile& collected_file : collected_files) {
    const std::string label = collected_file.get_label();
    const std::string_view text = os::trim_whitespace(collected_file.content);
    const std::string pci(
        os::find_field_value(collected_file.entry->category == FileCategory::process ? text : "", "drm-pdev")
            .value_or(collected_file.pci));
    const auto device =
        std::ranges::find_if(state.devices, [&](const Device& candidate) { return candidate.pci == pci; });
    if (text.empty()) continue;
    if (collected_file.entry->category == FileCategory::driver)
      state.drivers.push_back({label, strip_build_host(text)});
    if (collected_file.entry->category == FileCategory::device && device != state.devices.end())
      add_device_property(*device, label, text);
    if (collected_file.entry->category != FileCategory::process) continue;
    // Current kernels have a PASID for each GPU, and keep this file with a constant value.
    if (label == "KFD PASID" && text == "0") continue;
    const std::string name = fmt::format("process {}: {}", collected_file.pid, label);
    const std::string client(os::find_field_value(text, "drm-client-id").value_or(""));
    if (device == state.devices.end()) {
      state.drivers.push_back({name, pci.empty() ? std::string(text) : filter_drm_keys(text)});
    } else if (clients.insert({pci, client}).second) {
      // A duplicated descriptor has the same client id.
      device->properties.push_back({fmt::format("{} {}", name, client), filter_drm_keys(text)});
    }
  }
}

}  // namespace hangtrap::collector
