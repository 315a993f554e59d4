#include "capture/device/collector/gpu_discovery.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <map>

#include "evidence/gpu_names.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::collector {
namespace {

constexpr std::string_view gpu_drivers[] = {"amdgpu", "i915", "xe", "nvidia"};
constexpr std::string_view gpu_vendor_ids[] = {"1002:", "8086:", "10DE:"};

std::vector<Gpu> list_candidates(const Sysroot& root) {
  std::vector<Gpu> candidates;
  for (const GlobMatch& card : root.expand_glob("/sys/class/drm/card*")) {
    // Names with a '-' are connectors.
    if (card.names[0].find('-') == std::string::npos)
      candidates.push_back({.directory = card.path + "/device", .card = card.names[0]});
  }
  for (const GlobMatch& match : root.expand_glob("/proc/driver/nvidia/gpus/*")) {
    candidates.push_back(
        {.pci = match.names[0], .driver = "nvidia", .directory = "/sys/bus/pci/devices/" + match.names[0]});
  }
  for (const GlobMatch& match : root.expand_glob("/sys/bus/pci/devices/*"))
    candidates.push_back({.directory = match.path});
  return candidates;
}

std::optional<Gpu> identify_gpu(const Sysroot& root, Gpu gpu) {
  const std::string uevent = root.read_text(gpu.directory + "/uevent");
  gpu.pci = os::find_field_value(uevent, "PCI_SLOT_NAME", '=').value_or(gpu.pci);
  gpu.driver = os::find_field_value(uevent, "DRIVER", '=').value_or(gpu.driver);
  gpu.ids = os::find_field_value(uevent, "PCI_ID", '=').value_or("");
  if (gpu.pci.empty()) gpu.pci = os::get_file_name(root.read_link(gpu.directory));
  if (gpu.driver.empty()) gpu.driver = os::get_file_name(root.read_link(gpu.directory + "/driver"));

  const unsigned pci_class =
      os::parse_integer<unsigned>(os::find_field_value(uevent, "PCI_CLASS", '=').value_or(""), 16)
          .value_or(0) >>
      16;
  constexpr unsigned display = 0x03;
  constexpr unsigned accelerator = 0x12;
  const bool is_unbound_gpu =
      (pci_class == display || pci_class == accelerator) &&
      std::ranges::any_of(gpu_vendor_ids, [&](auto vendor) { return gpu.ids.starts_with(vendor); });
  if (gpu.pci.find(':') == std::string::npos ||
      (std::ranges::count(gpu_drivers, gpu.driver) == 0 && !is_unbound_gpu))
    return std::nullopt;
  if (!gpu.card.empty()) gpu.nodes.push_back("/dev/dri/" + gpu.card);
  for (const GlobMatch& node : root.expand_glob(gpu.directory + "/drm/renderD*"))
    gpu.nodes.push_back("/dev/dri/" + node.names[0]);
  return gpu;
}

}  // namespace

std::vector<Gpu> find_gpus(const Sysroot& root, std::vector<MissingEvidence>& missing_evidence) {
  const auto candidates = root.call_with_timeout([root] { return list_candidates(root); });
  if (!candidates) add_missing_evidence(missing_evidence, {"GPUs", "reading sysfs timed out"});
  std::map<std::string, Gpu> by_address;
  for (const auto& found :
       root.map_with_timeout(candidates.value_or(std::vector<Gpu>()),
                             [root](const Gpu& candidate) { return identify_gpu(root, candidate); })) {
    if (!found) add_missing_evidence(missing_evidence, {"GPUs", "reading a device's files timed out"});
    if (found && *found) by_address.try_emplace((*found)->pci, **found);
  }
  std::vector<Gpu> gpus;
  gpus.reserve(by_address.size());
  for (auto& entry : by_address) gpus.push_back(std::move(entry.second));
  const auto states = root.map_with_timeout(
      gpus, [root](const Gpu& gpu) { return root.read_text(gpu.directory + "/power/runtime_status"); });
  for (size_t index = 0; index < gpus.size(); ++index)
    gpus[index].power_state = !states[index]                          ? PowerState::unknown
                              : states[index]->starts_with("suspend") ? PowerState::suspended
                                                                      : PowerState::active;
  return gpus;
}

std::string get_gpu_name(const Gpu& gpu, std::string_view pci_ids) {
  std::string ids = boost::to_lower_copy(gpu.ids);
  const size_t vendor =
      ids.size() == 9 ? pci_ids.find('\n' + ids.substr(0, 4) + "  ") : std::string_view::npos;
  if (vendor == std::string_view::npos) return ids;
  pci_ids.remove_prefix(vendor + 1);
  os::take_until(pci_ids, '\n');
  while (pci_ids.starts_with('\t') || pci_ids.starts_with('#')) {
    const std::string_view line = os::take_until(pci_ids, '\n');
    if (line.starts_with('\t' + ids.substr(5) + "  ")) return std::string(line.substr(7));
  }
  return ids;
}

std::vector<OpenDevice> find_open_devices(const Sysroot& root,
                                          std::vector<MissingEvidence>& missing_evidence) {
  const auto list_process_devices = [root](pid_t pid) {
    std::vector<OpenDevice> process_devices;
    const std::string directory = "/proc/" + std::to_string(pid);
    // If the thread group leader is a zombie, only the other threads still list the descriptors.
    std::vector<GlobMatch> descriptors = root.expand_glob(directory + "/fd/*");
    if (const auto threads = root.expand_glob(directory + "/task/*");
        descriptors.empty() && threads.size() > 1) {
      descriptors = root.expand_glob(threads.back().path + "/fd/*");
    }
    for (const GlobMatch& match : descriptors) {
      if (const std::string target = root.read_link(match.path); is_gpu_device(target)) {
        process_devices.push_back({pid, root.read_text(directory + "/comm"), match.names[0], target});
      }
    }
    return process_devices;
  };
  std::vector<OpenDevice> open_devices;
  const auto pids =
      root.call_with_timeout([root] { return os::list_numeric_entries(root.prefix + "/proc"); });
  bool has_timed_out = !pids;
  for (const auto& process_devices :
       root.map_with_timeout(pids.value_or(std::vector<int>()), list_process_devices)) {
    has_timed_out = has_timed_out || !process_devices;
    if (process_devices)
      open_devices.insert(open_devices.end(), process_devices->begin(), process_devices->end());
  }
  if (has_timed_out)
    add_missing_evidence(missing_evidence, {"the GPU usage of some processes", "reading /proc timed out"});
  return open_devices;
}

bool is_in_pid_namespace(const Sysroot& root) {
  // The inode number of the initial namespace is a constant, PROC_PID_INIT_INO.
  const std::string link =
      root.call_with_timeout([root] { return root.read_link("/proc/self/ns/pid"); }).value_or("");
  return !link.empty() && link != "pid:[4026531836]";
}

}  // namespace hangtrap::collector
