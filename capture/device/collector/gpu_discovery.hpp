#pragma once

#include "capture/device/collector/sysroot.hpp"
#include "evidence/system_state.hpp"

namespace hangtrap::collector {

enum class PowerState { active, suspended, unknown };

/// The identity of a GPU and the paths of its files.
struct Gpu {
  std::string pci;
  std::string driver;
  /// Vendor and device id, such as "1002:687F".
  std::string ids;
  std::string directory;
  /// "card0"; empty without a DRM node.
  std::string card;
  /// Device nodes under /dev.
  std::vector<std::string> nodes;
  PowerState power_state = PowerState::active;
};

/// Reads only values that the kernel caches. The result is sorted by PCI address.
std::vector<Gpu> find_gpus(const Sysroot& root, std::vector<MissingEvidence>& missing_evidence);

/// Looks up `gpu` in `pci_ids`, the content of the system's pci.ids file. Returns `gpu.ids` if it is not
/// listed.
std::string get_gpu_name(const Gpu& gpu, std::string_view pci_ids);

struct OpenDevice {
  pid_t pid = 0;
  std::string process;
  std::string descriptor;
  std::string device;
};

/// Returns the GPU device files that are open in the processes that the current user can inspect.
std::vector<OpenDevice> find_open_devices(const Sysroot& root,
                                          std::vector<MissingEvidence>& missing_evidence);

/// Returns whether this process is outside the kernel's initial PID namespace, as in most containers.
bool is_in_pid_namespace(const Sysroot& root);

}  // namespace hangtrap::collector
