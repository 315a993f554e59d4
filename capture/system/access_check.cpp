#include "capture/system/access_check.hpp"

#include <csignal>

#include "capture/process/capture_errors.hpp"
#include "capture/process/threads/process_capturer.hpp"
#include "os/files/executable_lookup.hpp"
#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"
#include "os/process/message_channel.hpp"
#include "os/process/spawn.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

/// Captures a real child process: a supervisor that is waiting for its first request.
RawProcess capture_test_child() {
  auto [parent_channel, child_channel] = os::Channel::make_pair();
  const std::string supervisor_path = os::get_installation_directory() + "/hangtrap-keeper";
  const auto child =
      os::spawn({supervisor_path, {supervisor_path}}, {.streams = {child_channel.get_descriptor(), -1, -1}});
  if (!child) throw std::system_error(child.error(), "cannot start " + supervisor_path);
  RawProcess raw_process = ProcessCapturer().capture_process({*child}).raw;
  ::kill(*child, SIGKILL);
  return raw_process;
}

EvidenceAccess make_evidence_access(const char* evidence, bool available, std::string advice) {
  return {evidence, available, SystemText(available ? "" : std::move(advice))};
}

bool has_driver(const SystemState& state, std::initializer_list<std::string_view> drivers) {
  return std::ranges::any_of(state.devices, [&](const Device& device) {
    return std::ranges::count(drivers, std::string_view(device.driver)) != 0;
  });
}

}  // namespace

std::vector<EvidenceAccess> check_access(const SystemState& state, const std::string& sysroot,
                                         const std::optional<MissingEvidence>& kernel_log_error) {
  const RawProcess child = capture_test_child();
  const bool can_read_children = child.access == MemoryAccess::readable;
  const bool is_root = ::geteuid() == 0;
  const auto yama = os::read_file(sysroot + "/proc/sys/kernel/yama/ptrace_scope", 16);
  const bool can_read_other_processes =
      can_read_children && (is_root || !yama || os::trim_whitespace(*yama) == "0");
  const bool can_read_kernel_stacks = os::read_file("/proc/thread-self/stack").has_value();

  std::vector<EvidenceAccess> access{
      make_evidence_access("stacks of runs", can_read_children, describe_permission_error(child)),
      make_evidence_access("stacks of processes that are already running", can_read_other_processes,
                           "needs root, or sysctl kernel.yama.ptrace_scope=0"),
      make_evidence_access("kernel stacks", can_read_kernel_stacks, "needs root, with CAP_SYS_ADMIN"),
      make_evidence_access("kernel log", !kernel_log_error,
                           kernel_log_error ? std::string(kernel_log_error->reason) : ""),
      make_evidence_access("driver state", !state.devices.empty(),
                           "no AMD, Intel or NVIDIA GPU is visible; a container needs its /sys and devices")};
  if (has_driver(state, {"amdgpu", "i915", "xe"})) {
    const bool has_debugfs = ::access((sysroot + "/sys/kernel/debug/dri").c_str(), X_OK) == 0;
    access.push_back(make_evidence_access("fences, engines and firmware", has_debugfs,
                                          "needs root, and: mount -t debugfs none /sys/kernel/debug"));
    access.push_back(make_evidence_access("driver dumps", is_root, "needs root"));
  }
  if (has_driver(state, {"nvidia"})) {
    const auto is_working_nvml = [](const Runtime& runtime) {
      return runtime.name == "NVML" && !runtime.devices.empty();
    };
    access.push_back(make_evidence_access("NVIDIA memory, load and clocks",
                                          std::ranges::any_of(state.runtimes, is_working_nvml),
                                          "put the driver's libnvidia-ml.so.1 on the library path"));
  }
  if (!state.devices.empty()) {
    access.push_back(
        make_evidence_access("all processes that use a GPU", is_root,
                             "needs root; without it, your own processes and those that KFD or NVML list"));
  }
  access.push_back(make_evidence_access("vendor tool output", !state.tool_outputs.empty(),
                                        "install pciutils, and rocminfo or nvidia-smi"));
  access.push_back(
      make_evidence_access("debug files from debuginfod",
                           os::find_executable("debuginfod-find", os::get_current_environment()).has_value(),
                           "install debuginfod, and pass --debuginfod"));
  return access;
}

}  // namespace hangtrap::capture
