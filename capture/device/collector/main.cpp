// Reads the files in the allow-list and prints a SystemState. It is a separate process because a driver can
// block a reader indefinitely. Arguments are NAME=VALUE: root, folder (the output directory, for dumps), pid,
// prefix (for packages), cached-only. With the arguments dump and copy, it only finishes the copy of a dump.

#include <future>
#include <map>

#include "capture/device/collector/dump_copy.hpp"
#include "capture/device/collector/parsers.hpp"
#include "evidence/json.hpp"
#include "os/concurrency/launch_policy.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::collector {
namespace {

constexpr Duration collection_timeout = 4s;

using CollectorArguments = std::map<std::string_view, std::vector<std::string>>;

void add_gpu_processes(Device& device, const CollectionTargets& targets) {
  const auto gpu = std::ranges::find(targets.gpus, std::string(device.pci), &Gpu::pci);
  std::vector<std::string> nodes = gpu != targets.gpus.end() ? gpu->nodes : std::vector<std::string>();
  for (const Setting& property : device.properties) {
    if (property.name == "Device Minor") nodes.push_back("/dev/nvidia" + property.value);
    if (property.name == "KFD drm_render_minor") nodes.push_back("/dev/dri/renderD" + property.value);
  }
  for (const OpenDevice& open_device : targets.open_devices) {
    auto process = std::ranges::find(device.processes, open_device.pid, &GpuProcess::pid);
    if (process == device.processes.end() && std::ranges::count(nodes, open_device.device) != 0)
      process = device.processes.insert(process, {open_device.pid});
    if (process != device.processes.end()) process->name = open_device.process;
  }
}

void add_devices(const Sysroot& root, const std::vector<Gpu>& gpus, SystemState& state) {
  if (gpus.empty()) return;
  const auto names = root.call_with_timeout([root] {
    return root.read_text(
        root.has_path("/usr/share/misc/pci.ids") ? "/usr/share/misc/pci.ids" : "/usr/share/hwdata/pci.ids",
        16 * os::MiB);
  });
  for (const Gpu& gpu : gpus) {
    Device& device = state.devices.emplace_back(Device{SystemText(gpu.driver.empty() ? "none" : gpu.driver),
                                                       SystemText(gpu.pci),
                                                       SystemText(get_gpu_name(gpu, names.value_or("")))});
    if (!gpu.ids.empty()) device.properties.push_back({"PCI id", gpu.ids});
  }
  const bool uses_debugfs =
      std::ranges::any_of(gpus, [](const Gpu& gpu) { return !gpu.card.empty() && gpu.driver != "nvidia"; });
  const auto is_absent = [root] { return !root.has_path("/sys/kernel/debug/dri") && errno == ENOENT; };
  if (uses_debugfs && root.call_with_timeout(is_absent).value_or(false)) {
    add_missing_evidence(state.missing_evidence,
                         {"fences, engines and firmware", "debugfs is not mounted, and needs root"});
  }
}

SystemState collect_system_state(CollectorArguments& arguments) {
  const auto get_argument = [&](std::string_view name) {
    return arguments[name].empty() ? "" : arguments[name].back();
  };
  const Sysroot root{get_argument("root"), make_deadline(collection_timeout)};
  SystemState state;
  std::vector<MissingEvidence> missing_packages;
  auto packages = std::async(std::launch::async, [&, prefixes = arguments["prefix"]] {
    return prefixes.empty() ? std::vector<Package>() : find_packages(root, prefixes, missing_packages);
  });

  CollectionTargets targets{find_gpus(root, state.missing_evidence)};
  for (const std::string& pid : arguments["pid"])
    targets.processes.push_back(os::parse_integer<pid_t>(pid).value_or(0));
  const ReadRisk max_risk =
      arguments.contains("cached-only") ? ReadRisk::cached : ReadRisk::blocks_uninterruptibly;
  std::vector<MissingEvidence> missing_dumps;
  auto dumps = std::async(os::async_or_deferred, [&, targets, output_directory = get_argument("folder")] {
    return collect_dumps(root, targets, max_risk, output_directory, missing_dumps);
  });
  add_devices(root, targets.gpus, state);
  targets.is_in_pid_namespace = is_in_pid_namespace(root);
  if (!targets.gpus.empty()) targets.open_devices = find_open_devices(root, state.missing_evidence);
  const std::vector<CollectedFile> collected_files =
      read_allowed_files(root, targets, max_risk, state.missing_evidence);

  state.machine = parse_machine_info(root, collected_files);
  add_device_properties(state, collected_files);
  add_kfd_topology(state.devices, collected_files);
  for (Device& device : state.devices) add_gpu_processes(device, targets);
  state.dumps = dumps.get();
  for (MissingEvidence& missing_item : missing_dumps)
    add_missing_evidence(state.missing_evidence, std::move(missing_item));
  state.packages = packages.get();
  std::ranges::move(missing_packages, std::back_inserter(state.missing_evidence));
  return state;
}

}  // namespace
}  // namespace hangtrap::collector

int main(int argc, char** argv) {
  using namespace hangtrap;
  collector::CollectorArguments arguments;
  for (std::string_view word : std::span(argv + 1, argv + argc)) {
    const std::string_view name = os::take_until(word, '=');
    arguments[name].emplace_back(word);
  }
  if (arguments.contains("dump") && arguments.contains("copy")) {
    collector::finish_dump_copy(arguments["dump"].back(), arguments["copy"].back());
    return 0;
  }
  os::write_all(STDOUT_FILENO, to_json_line(collector::collect_system_state(arguments)), "the state");
  // A thread that is blocked in a driver would otherwise keep stdout open after _exit.
  ::close(STDOUT_FILENO);
  ::_exit(0);
}
