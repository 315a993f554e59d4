#include "capture/process/raw_process_parser.hpp"

#include <sys/syscall.h>

#include <csignal>
#include <map>

#include "capture/device/ioctl_names.hpp"
#include "capture/process/threads/blocking_calls.hpp"
#include "evidence/gpu_names.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

BlockingCall describe_call(const os::SystemCall& call, const std::string& target) {
  return {
      SystemText(os::get_system_call_name(call.number)),
      SystemText(call.number == SYS_ioctl ? get_ioctl_name(call.arguments[1], target, get_drm_driver(target))
                                          : std::string(get_futex_operation(call))),
      target, has_call_timeout(call)};
}

/// Parses /proc/PID/limits, which has fixed-width columns.
std::vector<Setting> parse_resource_limits(std::string_view table) {
  std::vector<Setting> limits;
  for (os::take_until(table, '\n'); !table.empty();) {
    const std::string_view row = os::take_until(table, '\n');
    if (row.size() < 68) continue;
    limits.push_back({os::trim_whitespace(row.substr(0, 26)),
                      fmt::format("{} / {}", os::trim_whitespace(row.substr(26, 21)),
                                  os::trim_whitespace(row.substr(47, 21)))});
  }
  return limits;
}

}  // namespace

Process parse_raw_process(const RawProcess& raw) {
  Process process{.pid = raw.pid,
                  .parent = raw.stat.parent,
                  .name = raw.stat.name,
                  .executable = raw.memory_info.executable,
                  .environment = filter_gpu_variables(os::split_at_nul(raw.memory_info.environment)),
                  .limits = parse_resource_limits(raw.limits),
                  .forked_without_exec = raw.stat.forked_without_exec,
                  .kill_pending = os::is_signal_in_mask(raw.status, "ShdPnd", SIGKILL),
                  .bytes_written = os::parse_field_integer<uint64_t>(raw.io, "wchar").value_or(0)};
  if (raw.live_thread != 0) process.age = os::get_time_since_boot() - raw.stat.get_start_time_since_boot();
  if (std::string_view path = process.executable; os::remove_deleted_suffix(path))
    process.executable.resize(path.size());
  for (std::string& argument : os::split_at_nul(raw.memory_info.command_line))
    process.arguments.emplace_back(std::move(argument));
  for (const std::string& file : raw.device_files) {
    if (is_gpu_device(file)) process.gpu_files.emplace_back(file);
  }

  std::map<pid_t, pid_t> outer_ids;
  for (const RawThread& thread : raw.threads) outer_ids[thread.inner_tid] = thread.tid;
  process.threads.reserve(raw.threads.size());
  for (const RawThread& raw_thread : raw.threads) {
    Thread& thread = process.threads.emplace_back(
        Thread{.tid = raw_thread.tid,
               .name = raw_thread.name,
               .state = SystemText(std::string(1, raw_thread.state)),
               .wchan = SystemText(raw_thread.wchan == "0" ? "" : raw_thread.wchan),
               .held_in_kernel = raw_thread.capture_error == ThreadCaptureError::held_in_kernel,
               .is_transferring = raw_thread.is_transferring,
               .cpu_time = raw_thread.cpu_time,
               .run_queue_time = raw_thread.run_queue_time,
               .wakeup_count = raw_thread.wakeup_count,
               .state_hash = raw_thread.state_hash});
    if (raw_thread.call) thread.call = describe_call(*raw_thread.call, raw_thread.call_target);
    if (const auto& lock = raw_thread.lock) {
      const pid_t owner = outer_ids.contains(lock->owner) ? outer_ids[lock->owner] : lock->owner;
      thread.lock = {
          lock->is_join ? WaitKind::join : WaitKind::mutex, Address{lock->address}, owner, {}, lock->shared};
    }
    for (std::string& name : os::parse_kernel_stack(raw_thread.kernel_stack))
      thread.kernel_frames.emplace_back(std::move(name));
  }
  return process;
}

}  // namespace hangtrap::capture
