#pragma once

#include "evidence/machine.hpp"
#include "evidence/missing_evidence.hpp"
#include "evidence/process.hpp"

// The state of the GPUs, their drivers and the machine at one point in time.
namespace hangtrap {

struct GpuProcess {
  pid_t pid = 0;
  /// May name another user's program.
  FreeText name;
  std::optional<uint64_t> memory_bytes;
};
BOOST_DESCRIBE_STRUCT(GpuProcess, (), (pid, name, memory_bytes))

/// A GPU, or one partition of it.
struct Device {
  SystemText driver;
  SystemText pci;
  SystemText name;
  /// "gfx90a" or "sm_90".
  SystemText isa;
  std::optional<unsigned> kfd_node;
  std::optional<uint64_t> memory_used;
  std::optional<uint64_t> memory_total;
  std::vector<Setting> properties;
  std::vector<GpuProcess> processes;

  /// The partitions of one GPU share its PCI address.
  bool is_same_device(const Device& other) const { return pci == other.pci && kfd_node == other.kfd_node; }
};
BOOST_DESCRIBE_STRUCT(Device, (),
                      (driver, pci, name, isa, kfd_node, memory_used, memory_total, properties, processes))
HANGTRAP_STORED_NAME(&Device::properties, "facts")
HANGTRAP_STORED_NAME(&Device::processes, "holders")

/// A driver's record of a hang. It can contain a program's code and data, so it never leaves the output
/// directory.
struct DriverDump {
  SystemText description;
  SystemText pci;
  /// Relative to the output directory.
  SystemText file;
  /// The dump existed before the first run.
  bool is_preexisting = false;
};
BOOST_DESCRIBE_STRUCT(DriverDump, (), (description, pci, file, is_preexisting))
HANGTRAP_STORED_NAME(&DriverDump::description, "what")
HANGTRAP_STORED_NAME(&DriverDump::is_preexisting, "is_old")

struct Package {
  SystemText manager;
  SettingText name;
  SettingText version;
  std::optional<Timestamp> installed;
};
BOOST_DESCRIBE_STRUCT(Package, (), (manager, name, version, installed))

struct RuntimeDevice {
  SettingText name;
  std::vector<Setting> properties;
};
BOOST_DESCRIBE_STRUCT(RuntimeDevice, (), (name, properties))
HANGTRAP_STORED_NAME(&RuntimeDevice::properties, "facts")

/// The devices that a GPU runtime reports to a helper process.
struct Runtime {
  static constexpr std::string_view transient_field = "has_helper_failed";

  SystemText name;
  /// Why `devices` is empty, if it is.
  SettingText error;
  std::vector<RuntimeDevice> devices;
  bool has_helper_failed = false;
};
BOOST_DESCRIBE_STRUCT(Runtime, (), (name, error, devices, has_helper_failed))
HANGTRAP_STORED_NAME(&Runtime::error, "problem")

struct SystemState {
  Machine machine;
  std::vector<Device> devices;
  /// Driver versions, module parameters, and other properties that are not specific to a device.
  std::vector<Setting> drivers;
  std::vector<DriverDump> dumps;
  std::vector<Package> packages;
  /// `runtimes` and `tool_outputs` are collected only while the machine is healthy.
  std::vector<Runtime> runtimes;
  std::vector<Setting> tool_outputs;
  std::vector<MissingEvidence> missing_evidence;
};
BOOST_DESCRIBE_STRUCT(SystemState, (),
                      (machine, devices, drivers, dumps, packages, runtimes, tool_outputs, missing_evidence))
HANGTRAP_STORED_NAME(&SystemState::tool_outputs, "listings")
HANGTRAP_STORED_NAME(&SystemState::missing_evidence, "gaps")

struct KernelLogLine {
  /// Free text, because a line can name any user's programs in formats that hangtrap does not know.
  FreeText text;
  /// If a rule matches the line: the rule's name, and the part of the line that it matched.
  SettingText event;
  SettingText matched_text;
  SystemText pci;
  bool is_after_termination = false;
  /// A GPU driver logged the line as an error, and no rule matches it.
  bool is_unrecognized_gpu_error = false;
  /// How many further lines of the same event were dropped.
  std::optional<uint64_t> dropped_line_count;
};
BOOST_DESCRIBE_STRUCT(KernelLogLine, (),
                      (text, event, matched_text, pci, is_after_termination, is_unrecognized_gpu_error,
                       dropped_line_count))
HANGTRAP_STORED_NAME(&KernelLogLine::matched_text, "gist")
HANGTRAP_STORED_NAME(&KernelLogLine::is_after_termination, "after_the_end")

/// GPU memory that no process accounts for, after a run has exited.
struct GpuMemoryLeak {
  SystemText pci;
  uint64_t bytes = 0;
  uint64_t after_run = 0;
};
BOOST_DESCRIBE_STRUCT(GpuMemoryLeak, (), (pci, bytes, after_run))

struct EvidenceAccess {
  SystemText evidence;
  bool available = false;
  SystemText advice;
};
BOOST_DESCRIBE_STRUCT(EvidenceAccess, (), (evidence, available, advice))

/// A run left the GPU or driver unresponsive, so later runs would not have been independent of it.
struct UnresponsiveGpuEvent {
  uint64_t after_run = 0;
  /// A process survived SIGKILL. If false, the health probe failed.
  bool unkillable = false;
  bool recovered = false;
};
BOOST_DESCRIBE_STRUCT(UnresponsiveGpuEvent, (), (after_run, unkillable, recovered))

/// The machine state that a campaign accumulates after its runs.
struct PostRunState {
  /// The libraries of all processes of each configuration's first run, and of the processes that failed in
  /// later runs.
  std::vector<Module> libraries;
  /// For each configuration, indexes into `libraries`.
  std::vector<std::vector<uint32_t>> loaded_library_indexes;
  std::vector<GpuMemoryLeak> memory_leaks;
  std::vector<DriverDump> dumps;
  std::vector<UnresponsiveGpuEvent> unresponsive_gpu_events;

  std::vector<Module> get_libraries(size_t configuration) const {
    std::vector<Module> modules;
    for (size_t index = 0; configuration < loaded_library_indexes.size() &&
                           index < loaded_library_indexes[configuration].size();
         ++index)
      modules.push_back(libraries.at(loaded_library_indexes[configuration][index]));
    return modules;
  }
};
BOOST_DESCRIBE_STRUCT(PostRunState, (),
                      (libraries, loaded_library_indexes, memory_leaks, dumps, unresponsive_gpu_events))
HANGTRAP_STORED_NAME(&PostRunState::loaded_library_indexes, "loaded")
HANGTRAP_STORED_NAME(&PostRunState::memory_leaks, "leftovers")
HANGTRAP_STORED_NAME(&PostRunState::unresponsive_gpu_events, "wedges")

inline void add_dumps(std::vector<DriverDump>& dumps, const std::vector<DriverDump>& new_dumps) {
  for (const DriverDump& dump : new_dumps) {
    if (std::ranges::count(dumps, dump.file, &DriverDump::file) == 0) dumps.push_back(dump);
  }
}

}  // namespace hangtrap
