#include <fmt/format.h>

#include <map>

#include "capture/device/collector/parsers.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::collector {
namespace {

constexpr std::string_view reported_kfd_keys[] = {
    "simd_count", "simd_per_cu",     "wave_front_size",         "num_xcc",         "num_cp_queues",
    "fw_version", "sdma_fw_version", "max_engine_clk_fcompute", "drm_render_minor"};
constexpr uint64_t function_bits = 7;

struct KfdNode {
  std::map<std::string, std::string_view> files;
  std::vector<std::string> links;

  std::optional<uint64_t> operator[](std::string_view key) const {
    return os::parse_field_integer<uint64_t>(files.contains("properties") ? files.at("properties") : "", key,
                                             ' ');
  }
  std::string_view get_file(const char* name) const { return files.contains(name) ? files.at(name) : ""; }
  uint64_t get_pci_address() const {
    return (*this)["domain"].value_or(0) << 16 | (*this)["location_id"].value_or(0);
  }
};

std::string format_io_link(std::string_view properties) {
  const auto type = os::parse_field_integer<unsigned>(properties, "type", ' ');
  return fmt::format("{} to node {}",
                     type == 2U    ? "PCIe"
                     : type == 11U ? "XGMI"
                                   : "link",
                     os::find_field_value(properties, "node_to", ' ').value_or("?"));
}

void add_kfd_node_properties(Device& device, unsigned number, const KfdNode& node) {
  device.kfd_node = number;
  // Minor and stepping are one hexadecimal digit each: 90010 is gfx90a.
  if (const uint64_t version = node["gfx_target_version"].value_or(0); version != 0) {
    device.isa =
        SystemText(fmt::format("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100));
  } else if (node.get_file("name").starts_with("gfx")) {
    device.isa = SystemText(node.get_file("name"));
  }
  if (device.name.empty())
    device.name = SystemText(
        fmt::format("{:04x}:{:04x}", node["vendor_id"].value_or(0), node["device_id"].value_or(0)));
  if (!device.memory_total)
    device.memory_total = os::parse_field_integer<uint64_t>(node.get_file("memory"), "size_in_bytes", ' ');
  for (const char* name : {"name", "gpu_id"}) {
    if (!node.get_file(name).empty())
      device.properties.push_back({std::string("KFD ") + name, node.get_file(name)});
  }
  for (const std::string_view key : reported_kfd_keys) {
    if (const auto value = node[key])
      device.properties.push_back({fmt::format("KFD {}", key), std::to_string(*value)});
  }
  if (!node.links.empty())
    device.properties.push_back({"links", fmt::format("{}", fmt::join(node.links, ", "))});
}

}  // namespace

void add_kfd_topology(std::vector<Device>& devices, const std::vector<CollectedFile>& collected_files) {
  std::map<unsigned, KfdNode> nodes;
  std::multimap<std::string, GpuProcess> processes;
  for (const CollectedFile& collected_file : collected_files) {
    const auto number = collected_file.entry->category == FileCategory::topology
                            ? os::parse_integer<unsigned>(collected_file.match.names.at(0))
                            : std::nullopt;
    if (!number) continue;
    const std::string_view text = os::trim_whitespace(collected_file.content);
    if (collected_file.entry->label == "user") {
      const auto bytes = os::parse_integer<uint64_t>(text);
      if (bytes > 0U)
        processes.emplace(collected_file.match.names.at(1),
                          GpuProcess{static_cast<pid_t>(*number), {}, bytes});
    } else if (collected_file.entry->label == "link") {
      nodes[*number].links.push_back(format_io_link(text));
    } else {
      nodes[*number].files[collected_file.get_label()] = text;
    }
  }
  std::erase_if(nodes, [](const auto& entry) { return entry.second["simd_count"].value_or(0) == 0; });

  for (const auto& [number, node] : nodes) {
    // KFD stores a partition's number in the PCI function bits.
    const auto is_sibling = [slot = node.get_pci_address() | function_bits](const auto& other) {
      return (other.second.get_pci_address() | function_bits) == slot;
    };
    const uint64_t address =
        node.get_pci_address() & ~(std::ranges::count_if(nodes, is_sibling) > 1 ? function_bits : 0);
    const std::string pci = fmt::format("{:04x}:{:02x}:{:02x}.{}", address >> 16, address >> 8 & 0xff,
                                        address >> 3 & 0x1f, address & function_bits);
    auto device =
        std::ranges::find_if(devices, [&](const Device& candidate) { return candidate.pci == pci; });
    if (device == devices.end() || device->kfd_node) {
      device = devices.insert(devices.end(), {"amdgpu", SystemText(node["location_id"] ? pci : ""),
                                              device != devices.end() ? device->name : ""});
    }
    add_kfd_node_properties(*device, number, node);
    for (auto [process, end] = processes.equal_range(fmt::format("vram_{}", node.get_file("gpu_id")));
         process != end; ++process) {
      device->processes.push_back(process->second);
    }
  }
}

}  // namespace hangtrap::collector
