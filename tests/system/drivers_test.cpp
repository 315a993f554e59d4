#include <sys/inotify.h>

#include <set>

#include "os/files/file_io.hpp"
#include "tests/support/fake_sysroot.hpp"

namespace hangtrap::test {
namespace {

json run_doctor_json(const StringList& variables = {}) {
  return run_process(StringList{"env"} + variables +
                     StringList{hangtrap_program, "doctor", "--json", "--sysroot", "root"})
      .parse_json();
}

/// Uses inotify to detect whether any of `paths` has been opened, under any name.
class FileOpenMonitor {
 public:
  explicit FileOpenMonitor(const StringList& paths) : events_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
    for (const std::string& path : paths) write_sysroot_file(path, "0\n");
    for (const std::string& path : paths)
      REQUIRE(::inotify_add_watch(events_.get(), ("root" + path).c_str(), IN_OPEN) >= 0);
  }
  bool has_open_event() const { return os::wait_for_event(events_.get(), POLLIN, Clock::now()); }

 private:
  os::FileDescriptor events_;
};

TEST_CASE("drivers: each vendor's devices are found despite missing or unknown keys") {
  create_amd_sysroot();
  create_drm_card(1, "i915", "8086:56C0", "0000:03:00.0");
  create_drm_card(2, "xe", "8086:E20B", "0000:09:00.0");
  write_sysroot_file("/sys/class/drm/card1-DP-1/status", "connected\n");
  write_sysroot_file("/sys/class/drm/card1/gt_act_freq_mhz", "1300\n");
  write_sysroot_file("/sys/class/drm/card2/device/tile0/gt0/freq0/act_freq", "1600\n");
  write_sysroot_file("/sys/module/amdgpu/parameters/gpu_recovery", "-1\n");
  write_sysroot_file("/usr/share/misc/pci.ids", "# list\n1002  AMD\n\t73df  Navi 22\n8086  Intel\n");
  write_sysroot_file("/proc/driver/nvidia/gpus/0000:07:00.0/information",
                     "Model: \t\t NVIDIA A100\nGPU UUID: \t GPU-0123abcd-4567\nVideo BIOS: \t 92.00\n");
  write_sysroot_file("/proc/driver/nvidia/version",
                     "NVRM version: 580.1 Release Build (zanzibar@zanzibar)\n");
  write_sysroot_file("/sys/kernel/debug/dri/1/i915_engine_info",
                     "rcs0\n\tHeartbeat: 900 ms ago\n\t\tactive 1a:2e* prio=0 @ 4012ms: zanzibar[777]\n");
  const json state = run_doctor_json();
  CHECK_THAT(state.dump(), Contains("Heartbeat: 900") && Contains("580.1") && !Contains("zanzibar"));
  REQUIRE(state["devices"].size() == 4);
  CHECK(get_fact(state["devices"][0]["facts"], "clock, MHz") == "1300");
  CHECK(state["devices"][1]["name"] == "NVIDIA A100");
  CHECK(get_fact(state["devices"][2]["facts"], "tile0 gt0 clock, MHz") == "1600");
  const json& amd = state["devices"][3];
  CHECK((amd["driver"] == "amdgpu" && amd["pci"] == "0000:63:00.0" && amd["isa"] == "gfx1031" &&
         amd["name"] == "Navi 22"));
  CHECK(get_fact(state["drivers"], "amdgpu.gpu_recovery") == "-1");
  CHECK_THAT(state.dump(), !Contains("0123abcd"));
}

TEST_CASE("drivers: real KFD topologies") {
  const char* samples = std::getenv("KFD_TOPOLOGIES");
  if (samples == nullptr) skip_test("KFD_TOPOLOGIES names no copy of ROCm/k8s-device-plugin's testdata");
  const auto [name, count, address_count, isa] =
      GENERATE(table<std::string, size_t, size_t, std::string>({{"topology-parsing", 2, 1, ""},
                                                                {"topo-mi210-xgmi-pcie", 8, 8, "gfx90a"},
                                                                {"topology-parsing-mi308", 32, 8, "gfx942"},
                                                                {"topo-mi300-cpx", 63, 8, "gfx942"}}));
  const std::string sample = samples + ('/' + name);
  run_shell("rm -rf root copy; mkdir -p copy root" + kfd_path + "/topology; if [ -d " + sample +
            " ]; then cp -r " + sample + " copy; else tar -C copy -xf " + sample +
            ".tar.gz; fi; chmod -R u+w copy; mv $(find copy -name nodes) root" + kfd_path + "/topology");
  const json devices = run_doctor_json()["devices"];
  std::set<std::string> distinct;
  for (const json& device : devices) distinct.insert(device["pci"].get<std::string>());
  CHECK(devices.size() == count);
  CHECK(distinct.size() == address_count);
  CHECK(devices.back().value("isa", "") == isa);
}

TEST_CASE("drivers: no forbidden file is opened") {
  create_amd_sysroot();
  create_drm_card(1, "i915", "8086:56C0", "0000:03:00.0");
  create_drm_card(2, "xe", "8086:E20B", "0000:09:00.0");
  ChildProcess target({"shapes", "plain"});
  StringList forbidden{"/dev/kfd",
                       "/dev/dri/card0",
                       "/sys/class/devcoredump/disabled",
                       "/proc/driver/nvidia/suspend",
                       amd_device_path + "/pcie_bw",
                       amd_device_path + "/ras/umc_err_count",
                       kfd_path + "/proc/" + target.get_pid_string() + "/sdma_13261",
                       "/sys/kernel/debug/kfd/mqds",
                       "/sys/kernel/debug/kfd/hang_hws"};
  for (const char* name :
       {"0/amdgpu_gpu_recover", "0/amdgpu_evict_vram", "0/amdgpu_evict_gtt", "0/amdgpu_test_ib",
        "0/amdgpu_regs", "0/amdgpu_wave", "0/amdgpu_gfxoff", "0/amdgpu_vram", "0/amdgpu_iomem",
        "0/amdgpu_vm_info", "1/i915_forcewake_user", "1/gt0/forcewake_user", "1/gt0/uc/guc_log_relay",
        "1/i915_gpu_info", "2/gt0/force_reset", "2/gt0/force_reset_sync", "2/forcewake_all"}) {
    forbidden.push_back(std::string("/sys/kernel/debug/dri/") + name);
  }
  const FileOpenMonitor forbidden_monitor(forbidden);
  const FileOpenMonitor allowed_monitor({"/sys/kernel/debug/dri/0/amdgpu_fence_info"});
  run_doctor_json();
  run_hangtrap({"attach", "--sysroot", "root", target.wait_until_blocked().get_pid_string()});
  run_hangtrap({"run", "--sysroot", "root", "--runs", "1", "--stall", "200ms", "--", "sleep", "100"});
  CHECK(allowed_monitor.has_open_event());
  CHECK_FALSE(forbidden_monitor.has_open_event());
}

TEST_CASE("drivers: a suspended GPU is not woken") {
  create_amd_sysroot();
  write_sysroot_file(amd_device_path + "/power/runtime_status", "suspended\n");
  const FileOpenMonitor wakeup_monitor(
      {amd_device_path + "/gpu_busy_percent", amd_device_path + "/current_link_speed"});
  CHECK_THAT(run_doctor_json()["gaps"].dump(), Contains("suspended"));
  CHECK_FALSE(wakeup_monitor.has_open_event());
}

TEST_CASE("drivers: a blocking file read does not affect other reads") {
  create_amd_sysroot();
  run_shell("cd root" + amd_device_path + "; rm gpu_busy_percent; mkfifo gpu_busy_percent");
  const json state = run_doctor_json();
  CHECK(state["devices"].at(0)["memory_used"] == 10485760);
  CHECK_THAT(state["gaps"].dump(), Contains("gpu_busy_percent") && Contains("timed out"));
}

TEST_CASE("drivers: a snapshot is produced even if every collector blocks") {
  create_amd_sysroot();
  run_shell(
      "mkdir -p root/sys/module/amdgpu/parameters; cd root; for file in $(find . -type f ! -name uevent) "
      "$(seq -f sys/module/amdgpu/parameters/%g 300); do rm -f $file; mkfifo $file; done");
  ChildProcess target({"shapes", "plain"});
  const json snapshot =
      run_process({"env", "NVML_DOUBLE_HANGS=1", "LD_LIBRARY_PATH=" + doubles_directory + "nvml",
                   hangtrap_program, "attach", "--json", "--sysroot", "root",
                   target.wait_until_blocked().get_pid_string()})
          .parse_json();
  CHECK(snapshot["diagnosis"]["kind"] == "blocked");
  CHECK_THAT(snapshot["gaps"].dump(), Contains("the read timed out") && Contains("its helper timed out"));
  CHECK(snapshot["devices"].back()["isa"] == "sm_90");
}

TEST_CASE("drivers: NVML data is merged into the device") {
  write_sysroot_file("/proc/driver/nvidia/gpus/0000:07:00.0/information", "Video BIOS: \t 92.00\n");
  const json devices = run_doctor_json({"LD_LIBRARY_PATH=" + doubles_directory + "nvml"})["devices"];
  REQUIRE(devices.size() == 1);
  CHECK(devices[0]["name"] == "Test H100");
  CHECK(get_fact(devices[0]["facts"], "power, mW") == "70000");
}

TEST_CASE("drivers: a snapshot has the process's queues, other GPU users, fences and dumps") {
  create_amd_sysroot();
  ChildProcess target({"env", "HSA_ENABLE_SDMA=0", "shapes", "plain"});
  for (const std::string descriptor : {"5", "6"}) {
    create_sysroot_symlink("/proc/" + target.get_pid_string() + "/fd/" + descriptor, "/dev/dri/renderD128");
    write_sysroot_file("/proc/" + target.get_pid_string() + "/fdinfo/" + descriptor,
                       "pos:\t0\ndrm-client-id:\t9\ndrm-pdev:\t0000:63:00.0\ndrm-memory-gtt: \t64 KiB\n");
  }
  write_sysroot_file(kfd_path + "/proc/" + target.get_pid_string() + "/queues/0/type", "1");
  write_sysroot_file(kfd_path + "/proc/77/vram_13261", "4096\n");
  write_sysroot_file(
      "/sys/kernel/debug/dri/0/amdgpu_fence_info",
      "--- ring 0 (gfx) ---\nLast signaled fence          0x01\nLast emitted                 0x01\nLast "
      "emitted                 0x00\n"
      "--- ring 1 (comp_1.0.0) ---\nLast signaled fence          0x2a\nLast emitted                 0x2c\n");
  write_sysroot_file("/sys/class/devcoredump/devcd1/data",
                     "**** AMDGPU Device Coredump ****\nsecret shader\n");
  create_sysroot_symlink("/sys/class/devcoredump/devcd1/failing_device", "../../0000:63:00.0");

  const json snapshot = run_hangtrap({"attach", "--json", "--sysroot", "root", "--out", "seen",
                                      target.wait_until_blocked().get_pid_string()})
                            .parse_json();
  const json& device = snapshot["devices"].at(0);
  CHECK_THAT(get_fact(device["facts"], "process " + target.get_pid_string() + ": DRM client 9"),
             Contains("drm-memory-gtt: 64 KiB"));
  CHECK(get_fact(device["facts"], "rings with unfinished work") ==
        "ring 1 (comp_1.0.0): signalled 42, emitted 44");
  CHECK(get_fact(snapshot["drivers"], "process " + target.get_pid_string() + ": KFD queue 0 type") == "1");
  CHECK(device["holders"].size() == 2);
  CHECK(get_fact(snapshot["processes"][0]["environment"], "HSA_ENABLE_SDMA") == "0");
  CHECK(get_fact(snapshot["processes"][0]["limits"], "Max open files") != "absent");
  CHECK(read_file_or_empty("seen/" + snapshot["dumps"].at(0)["file"].get<std::string>()) ==
        read_file_or_empty("root/sys/class/devcoredump/devcd1/data"));
  CHECK_THAT(run_shell(hangtrap_program + " bundle seen; unzip -p seen/bundle.zip"),
             Contains("comp_1.0.0") && !Contains("secret shader"));
}

TEST_CASE("machine: properties and GPU packages are collected, and secrets are not") {
  create_amd_sysroot();
  write_sysroot_file(
      "/proc/cmdline",
      "root=UUID=zanzibar ip=10.0.0.7 quiet amdgpu.noretry=0 iommu=pt rd.luks.key=1234 motd=\"hello zanzibar "
      "town\" tag=99112233 zanzibar.org -- zanzibar\n");
  write_sysroot_file("/proc/sys/kernel/tainted", "4097\n");
  write_sysroot_file("/sys/class/dmi/id/bios_version", "2.4\n");
  write_sysroot_file("/.dockerenv", "");
  write_sysroot_file("/etc/OpenCL/vendors/amd.icd", "libamdocl64.so\n");
  write_sysroot_file(
      "/var/lib/dpkg/status",
      "Package: libhsa-runtime64-1\nStatus: install ok installed\nVersion: 5.2.3-3\n\n"
      "Package: rocminfo\nStatus: deinstall ok config-files\n\nPackage: zanzibar\nStatus: install ok "
      "installed\n");
  write_sysroot_file("/var/lib/dpkg/info/libhsa-runtime64-1.list", "");
  write_sysroot_file("/env/lib/python3.12/site-packages/torch-2.5.1+rocm6.2.dist-info/METADATA", "");
  write_sysroot_file("/env/conda-meta/cuda-cudart-12.4.127-h1_0.json", "");
  write_sysroot_file(
      "/bin/nvidia-smi",
      "#!/bin/sh\nprintf '    Serial Number : zanzibar\\n    Processes\\n        Name : zanzibar\\n    Fan : "
      "30\\n'\n");
  run_shell("chmod +x root/bin/nvidia-smi");
  const json state =
      run_doctor_json({"CONDA_PREFIX=/env", "PATH=" + std::filesystem::absolute("root/bin").string()});
  const json& facts = state["machine"]["facts"];
  CHECK(state["machine"]["os"] == "Test Linux 1");
  CHECK(get_fact(facts, "boot parameters") ==
        "root=... ip=... quiet amdgpu.noretry=0 iommu=pt rd.luks.key=... motd=... tag=... ...");
  CHECK(StringList{get_fact(facts, "kernel taint"), get_fact(facts, "BIOS version"),
                   get_fact(facts, "container"), get_fact(facts, "ICD file amd.icd")} ==
        StringList{"4097 (PO)", "2.4", "Docker", "libamdocl64.so"});
  REQUIRE(state["packages"].size() == 3);
  CHECK(std::ranges::all_of(state["packages"], [](const json& package) {
    return package.contains("installed") && package.contains("version");
  }));
  CHECK_THAT(get_fact(state["listings"], "nvidia-smi -q"), Contains("Fan : 30"));
  CHECK_THAT(state.dump(), !Contains("zanzibar"));
}

TEST_CASE("doctor: it shows the real runtime's devices, and what can be captured") {
  const ProcessResult result = run_hangtrap({"doctor"});
  CHECK(result.exit_status == 0);
  CHECK_THAT(result.out, Contains("Portable Computing Language") && Contains("yes stacks of runs"));
}

}  // namespace
}  // namespace hangtrap::test
