#include "capture/core/core_process.hpp"

#include <sys/syscall.h>

#include <boost/algorithm/string/replace.hpp>

#include "capture/core/initial_stack.hpp"
#include "capture/device/ioctl_names.hpp"
#include "capture/process/threads/blocking_calls.hpp"
#include "os/process/signals.hpp"

namespace hangtrap::capture {
namespace {

/// The inverse of os::parse_maps.
std::string format_core_maps(const std::vector<os::Mapping>& maps) {
  std::string text;
  for (const os::Mapping& mapping : maps) {
    text += fmt::format("{:x}-{:x} {}-{}p {:x} 00:00 {} {}{}\n", mapping.start, mapping.end,
                        mapping.readable ? 'r' : '-', mapping.executable ? 'x' : '-', mapping.file_offset,
                        mapping.inode, boost::replace_all_copy(mapping.path, "\n", "\\012"),
                        mapping.deleted ? " (deleted)" : "");
  }
  return text;
}

std::vector<std::string> list_mapped_devices(const std::vector<os::Mapping>& maps) {
  std::vector<std::string> paths;
  for (const os::Mapping& mapping : maps) {
    if (mapping.is_device() && std::ranges::count(paths, mapping.path) == 0) paths.push_back(mapping.path);
  }
  return paths;
}

/// A core has no descriptor table, but the request of an ioctl can identify a driver that the process has
/// mapped. The requests of DRM drivers are ambiguous.
std::string infer_ioctl_target(const os::SystemCall& call, const std::vector<std::string>& devices) {
  for (const char* device : {"/dev/kfd", "/dev/nvidiactl"}) {
    if (call.number == SYS_ioctl && std::ranges::count(devices, device) != 0 &&
        !get_ioctl_name(call.arguments[1], device, "").starts_with("0x"))
      return device;
  }
  return {};
}

RawThread make_core_raw_thread(const symbolizer::CoreThread& thread, const RawProcess& process,
                               const os::ProcessMemory& memory) {
  RawThread raw{.tid = thread.tid,
                .inner_tid = thread.tid,
                .name = thread.name.empty() && thread.tid == process.pid ? process.stat.name : thread.name,
                .state = thread.state,
                .is_running = thread.state == 'R',
                .wchan = thread.wchan,
                .kernel_stack = thread.kernel_stack,
                .call = thread.call,
                .call_target = thread.call_target,
                .registers = thread.registers};
  if (raw.call && raw.call_target.empty())
    raw.call_target = infer_ioctl_target(*raw.call, process.device_files);
  if (raw.call && !raw.is_running) raw.lock = find_awaited_lock(memory, *raw.call);
  return raw;
}

std::optional<Crash> find_core_crash(const symbolizer::CoreContents& contents) {
  constexpr int crash_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};
  if (!contents.signal || std::ranges::count(crash_signals, contents.signal->si_signo) == 0)
    return std::nullopt;
  const siginfo_t& signal = *contents.signal;
  const bool is_from_kernel = signal.si_code > 0;
  if (!is_from_kernel && signal.si_pid != contents.pid) return std::nullopt;
  Crash crash{contents.pid, contents.threads.front().tid, SystemText(os::get_signal_name(signal.si_signo))};
  if (is_from_kernel && signal.si_code != SI_KERNEL)
    crash.address = Address{reinterpret_cast<uint64_t>(signal.si_addr)};
  return crash;
}

}  // namespace

CoreProcess read_core_process(std::shared_ptr<const symbolizer::CoreMemory> memory) {
  const symbolizer::CoreContents& contents = memory->get_contents();
  const std::vector<os::Mapping>& maps = memory->get_maps();
  CoreProcess process{.raw = {.pid = contents.pid,
                              .stat = {.name = contents.name,
                                       .parent = contents.parent,
                                       .forked_without_exec = contents.forked_without_exec},
                              .status = contents.user ? fmt::format("Uid:\t{}\n", *contents.user) : "",
                              .access = MemoryAccess::readable,
                              .memory_info = {.maps = format_core_maps(maps)},
                              .device_files = list_mapped_devices(maps)},
                      .crash = find_core_crash(contents)};
  RawProcess& raw = process.raw;
  if (const os::Mapping* executable = os::find_mapping(maps, contents.get_auxiliary_value(AT_ENTRY)))
    raw.memory_info.executable = executable->path;
  if (auto strings = read_initial_strings(*memory)) {
    raw.memory_info.command_line = std::move(strings->command_line);
    raw.memory_info.environment = std::move(strings->environment);
  } else {
    process.missing_evidence.push_back(
        {"the arguments, variables and rank", "the core lacks the top of the main thread's stack"});
  }
  if (contents.is_truncated)
    process.missing_evidence.push_back(
        {"some memory", "the core file is truncated, for example by ulimit -c or a full disk"});
  if (std::ranges::none_of(maps, [](const os::Mapping& mapping) { return mapping.path.starts_with('/'); }))
    process.missing_evidence.push_back({"function names", "the core does not list the mapped files"});

  raw.threads.reserve(contents.threads.size());
  for (const symbolizer::CoreThread& thread : contents.threads)
    raw.threads.push_back(make_core_raw_thread(thread, raw, *memory));
  std::ranges::sort(raw.threads, {},
                    [&](const RawThread& thread) { return thread.tid == raw.pid ? 0 : thread.tid; });
  process.memory = std::move(memory);
  return process;
}

}  // namespace hangtrap::capture
