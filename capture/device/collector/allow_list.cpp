#include "capture/device/collector/allow_list.hpp"

#include <algorithm>

namespace hangtrap::collector {
namespace {

using enum ReadRisk;
using enum FileCategory;

constexpr size_t line_size = 4 * os::KiB;
constexpr size_t text_size = 64 * os::KiB;
constexpr bool only_start = true;

// Before you add a file, read its driver's source. A plain read of amdgpu_gpu_recover or of xe's force_reset
// resets the GPU, amdgpu_evict_vram evicts the buffers of all processes, amdgpu_test_ib halts the schedulers,
// and merely opening a forcewake file keeps the GPU powered. KFD's sdma_* and mqds, and amdgpu_vm_info, block
// indefinitely on a hung process's locks. A read of ras/*_err_count clears the hardware's status. File
// permissions indicate none of this.
constexpr AllowedFile entries[] = {
    {"", "/etc/os-release", cached, line_size, machine, "os-release"},
    {"", "/proc/sys/kernel/osrelease", cached, line_size, machine, "kernel release"},
    {"", "/proc/sys/kernel/version", cached, line_size, machine, "kernel build"},
    {"", "/proc/cpuinfo", cached, line_size, machine, "cpuinfo", only_start},
    {"", "/proc/meminfo", cached, line_size, machine, "meminfo"},
    {"", "/proc/cmdline", cached, line_size, machine, "boot parameters"},
    {"", "/proc/sys/kernel/tainted", cached, line_size, machine, "kernel taint"},
    {"", "/sys/class/dmi/id/sys_vendor", cached, line_size, machine, "maker"},
    {"", "/sys/class/dmi/id/product_name", cached, line_size, machine, "model"},
    {"", "/sys/class/dmi/id/board_name", cached, line_size, machine, "board"},
    {"", "/sys/class/dmi/id/bios_vendor", cached, line_size, machine, "BIOS maker"},
    {"", "/sys/class/dmi/id/bios_version", cached, line_size, machine, "BIOS version"},
    {"", "/sys/class/dmi/id/bios_date", cached, line_size, machine, "BIOS date"},
    {"", "/etc/OpenCL/vendors/*.icd", cached, line_size, machine, "ICD file {}"},
    {"", "/opt/rocm*/.info/version", cached, line_size, machine, "ROCm in /opt/{}"},
    {"", "/opt/rocm/core-*.*/.info/version", cached, line_size, machine, "ROCm in /opt/rocm/{}"},

    {"", "{dev}/revision", cached, line_size, device, "revision"},
    {"", "{dev}/numa_node", cached, line_size, device, "NUMA node"},
    {"", "{dev}/iommu_group/type", cached, line_size, device, "IOMMU domain"},
    {"", "{dev}/power/runtime_status", cached, line_size, device, "runtime power state"},
    {"", "{dev}/power_state", cached, line_size, device, "PCI power state"},
    {"", "{dev}/current_link_speed", wakes_gpu, line_size, device, "link speed"},
    {"", "{dev}/current_link_width", wakes_gpu, line_size, device, "link width"},
    {"", "/sys/class/devcoredump/devcd*/data", takes_lock, dump_header_size, dump, "devcoredump", only_start},

    {"amdgpu", "/sys/module/amdgpu/version", cached, line_size, driver, "amdgpu version"},
    {"amdgpu", "/sys/module/amdgpu/srcversion", cached, line_size, driver, "amdgpu source version"},
    {"amdgpu", "/sys/module/amdgpu/parameters/*", cached, line_size, driver, "amdgpu.{}"},
    {"amdgpu", "{dev}/product_name", cached, line_size, device, "product"},
    {"amdgpu", "{dev}/vbios_version", cached, line_size, device, "VBIOS"},
    {"amdgpu", "{dev}/fw_version/*_fw_version", cached, line_size, device, "{}"},
    {"amdgpu", "{dev}/mem_info_vram_total", cached, line_size, device, "memory total"},
    {"amdgpu", "{dev}/mem_info_vram_used", cached, line_size, device, "memory used"},
    {"amdgpu", "{dev}/mem_info_vis_vram_used", cached, line_size, device, "visible VRAM used, bytes"},
    {"amdgpu", "{dev}/mem_info_gtt_used", cached, line_size, device, "GTT used, bytes"},
    {"amdgpu", "{dev}/gpu_busy_percent", wakes_gpu, line_size, device, "load, %"},
    {"amdgpu", "{dev}/pp_dpm_sclk", wakes_gpu, line_size, device, "shader clock levels"},
    {"amdgpu", "{dev}/pp_dpm_mclk", wakes_gpu, line_size, device, "memory clock levels"},
    {"amdgpu", "{dev}/hwmon/hwmon*/power1_average", wakes_gpu, line_size, device, "average power, uW"},
    {"amdgpu", "{dev}/hwmon/hwmon*/power1_input", wakes_gpu, line_size, device, "power, uW"},
    {"amdgpu", "{dev}/hwmon/hwmon*/temp1_input", wakes_gpu, line_size, device, "temperature, mC"},
    {"amdgpu", "{debug}/amdgpu_firmware_info", cached, text_size, device, "firmware"},
    // The read signals the fences that the GPU has completed, as the driver's own fallback timer does.
    {"amdgpu", "{debug}/amdgpu_fence_info", wakes_gpu, text_size, device, "fences"},
    {"amdgpu", "/proc/{pid}/fdinfo/{fd}", takes_lock, line_size, process, "DRM client"},

    {"", "/sys/class/kfd/kfd/topology/nodes/*/properties", cached, line_size, topology, "properties"},
    {"", "/sys/class/kfd/kfd/topology/nodes/*/gpu_id", cached, line_size, topology, "gpu_id"},
    {"", "/sys/class/kfd/kfd/topology/nodes/*/name", cached, line_size, topology, "name"},
    {"", "/sys/class/kfd/kfd/topology/nodes/*/mem_banks/0/properties", cached, line_size, topology, "memory"},
    {"", "/sys/class/kfd/kfd/topology/nodes/*/io_links/*/properties", cached, line_size, topology, "link"},
    {"", "/sys/class/kfd/kfd/proc/*/vram_*", cached, line_size, topology, "user"},
    {"", "/sys/class/kfd/kfd/proc/{pid}/pasid", cached, line_size, process, "KFD PASID"},
    {"", "/sys/class/kfd/kfd/proc/{pid}/queues/*/gpuid", cached, line_size, process, "KFD queue {} GPU"},
    {"", "/sys/class/kfd/kfd/proc/{pid}/queues/*/type", cached, line_size, process, "KFD queue {} type"},
    {"", "/sys/class/kfd/kfd/proc/{pid}/queues/*/size", cached, line_size, process, "KFD queue {} size"},
    {"", "/sys/class/kfd/kfd/proc/{pid}/stats_*/evicted_ms", cached, line_size, process,
     "KFD {} evicted, ms"},
    {"", "/sys/class/kfd/kfd/proc/{pid}/counters_*/faults", cached, line_size, process, "KFD {} faults"},

    {"i915", "/sys/module/i915/version", cached, line_size, driver, "i915 version"},
    {"i915", "/sys/module/i915/srcversion", cached, line_size, driver, "i915 source version"},
    {"i915", "/sys/module/i915/parameters/*", cached, line_size, driver, "i915.{}"},
    {"i915", "{card}/engine/*/heartbeat_interval_ms", cached, line_size, device, "{} heartbeat, ms"},
    {"i915", "{card}/engine/*/preempt_timeout_ms", cached, line_size, device, "{} preempt timeout, ms"},
    {"i915", "{card}/gt_act_freq_mhz", wakes_gpu, line_size, device, "clock, MHz"},
    {"i915", "{dev}/hwmon/hwmon*/energy1_input", wakes_gpu, line_size, device, "energy, uJ"},
    {"i915", "{card}/error", cached, dump_header_size, dump, "i915 error state", only_start},
    {"i915", "{debug}/i915_wedged", takes_lock, line_size, device, "wedged"},
    {"i915", "{debug}/i915_engine_info", wakes_gpu, text_size, device, "engines"},
    {"i915", "{debug}/gt0/uc/guc_info", wakes_gpu, line_size, device, "GuC firmware", only_start},
    {"i915", "/proc/{pid}/fdinfo/{fd}", takes_lock, line_size, process, "DRM client"},

    {"xe", "/sys/module/xe/srcversion", cached, line_size, driver, "xe source version"},
    {"xe", "/sys/module/xe/parameters/*", cached, line_size, driver, "xe.{}"},
    {"xe", "{dev}/tile*/gt*/freq0/act_freq", wakes_gpu, line_size, device, "{} {} clock, MHz"},
    {"xe", "{dev}/tile*/gt*/gtidle/idle_status", wakes_gpu, line_size, device, "{} {} idle state"},
    {"xe", "{dev}/tile*/gt*/engines/*/job_timeout_ms", wakes_gpu, line_size, device,
     "{} {} {} job timeout, ms"},
    {"xe", "{dev}/hwmon/hwmon*/energy1_input", wakes_gpu, line_size, device, "energy, uJ"},
    // DG2 and PVC have only this channel.
    {"xe", "{dev}/hwmon/hwmon*/energy2_input", wakes_gpu, line_size, device, "package energy, uJ"},
    {"xe", "{debug}/info", wakes_gpu, line_size, device, "hardware"},
    {"xe", "{debug}/gt0/uc/guc_info", wakes_gpu, line_size, device, "GuC firmware", only_start},
    {"xe", "/proc/{pid}/fdinfo/{fd}", blocks_uninterruptibly, line_size, process, "DRM client"},

    {"", "/proc/driver/nvidia/version", cached, line_size, driver, "NVIDIA version"},
    {"", "/proc/driver/nvidia/params", cached, text_size, driver, "NVIDIA parameters"},
    {"nvidia", "/proc/driver/nvidia/gpus/{pci}/information", wakes_gpu, line_size, device, "information"},
};
// clang-format on

constexpr bool has_no_debugfs_wildcard(const AllowedFile& entry) {
  const bool in_debugfs = entry.path.starts_with("{debug}") || entry.path.starts_with("/sys/kernel/debug");
  return !in_debugfs || entry.path.find('*') == std::string_view::npos;
}
static_assert(std::ranges::all_of(entries, has_no_debugfs_wildcard));

}  // namespace

std::span<const AllowedFile> get_allow_list() {
  return entries;
}

}  // namespace hangtrap::collector
