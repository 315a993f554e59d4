#pragma once

#include <fstream>

#include "tests/support/processes.hpp"

// Synthetic sysfs, debugfs and /proc files below "root", in the formats that the drivers print.
namespace hangtrap::test {

inline const std::string amd_device_path = "/sys/class/drm/card0/device";
inline const std::string kfd_path = "/sys/class/kfd/kfd";

inline void write_sysroot_file(const std::string& path, const std::string& content) {
  std::filesystem::create_directories(std::filesystem::path("root" + path).parent_path());
  std::ofstream("root" + path) << content;
}

inline void create_sysroot_symlink(const std::string& path, const std::string& target) {
  std::filesystem::create_directories(std::filesystem::path("root" + path).parent_path());
  std::filesystem::create_symlink(target, "root" + path);
}

inline void create_drm_card(int number, const std::string& driver, const std::string& ids,
                            const std::string& pci) {
  const std::string device = "/sys/class/drm/card" + std::to_string(number) + "/device";
  write_sysroot_file(device + "/uevent", "DRIVER=" + driver + "\nPCI_CLASS=30000\nPCI_ID=" + ids +
                                             "\nPCI_SLOT_NAME=" + pci + '\n');
  write_sysroot_file(device + "/drm/renderD" + std::to_string(128 + number) + "/dev", "226:128\n");
  write_sysroot_file(device + "/power/runtime_status", "active\n");
}

/// Creates a sysroot with one gfx1031 GPU.
inline void create_amd_sysroot() {
  write_sysroot_file("/etc/os-release", "PRETTY_NAME=\"Test Linux 1\"\n");
  write_sysroot_file("/dev/kmsg", "6,1,100,-;an old line\n");
  create_drm_card(0, "amdgpu", "1002:73DF", "0000:63:00.0");
  write_sysroot_file(amd_device_path + "/mem_info_vram_total", "12884901888\n");
  write_sysroot_file(amd_device_path + "/mem_info_vram_used", "10485760\n");
  write_sysroot_file(amd_device_path + "/gpu_busy_percent", "0\n");
  write_sysroot_file(kfd_path + "/topology/nodes/0/properties", "cpu_cores_count 8\nsimd_count 0\n");
  write_sysroot_file(kfd_path + "/topology/nodes/1/properties",
                     "simd_count 80\nsome_new_key 7\ngfx_target_version 100301\nlocation_id 25344\n");
  write_sysroot_file(kfd_path + "/topology/nodes/1/gpu_id", "13261\n");
}

inline std::string get_fact(const json& facts, const std::string& name) {
  for (const json& entry : facts) {
    if (entry["name"] == name) return entry.value("value", "");
  }
  return "absent";
}

}  // namespace hangtrap::test
