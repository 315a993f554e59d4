#include "capture/process/threads/thread_reader.hpp"

#include <map>

#include <boost/container_hash/hash.hpp>

#include "capture/process/threads/blocking_calls.hpp"
#include "os/files/file_io.hpp"
#include "os/process/live_process_memory.hpp"
#include "os/process/thread_stop.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

/// The rest of a deeper stack is read later from the live process, since its outer frames do not change.
constexpr uint64_t max_stack_copy_size = 256 * os::KiB;
constexpr uint64_t hashed_locals_size = 256;
constexpr int max_attempts_before_stop = 3;
constexpr int max_attempts_without_stop = 50;
constexpr Duration thread_stop_timeout = 300ms;
constexpr Duration sample_timeout = 60ms;

struct SchedulerStatistics {
  std::chrono::nanoseconds cpu_time{};
  std::chrono::nanoseconds run_queue_time{};
  uint64_t wakeup_count = 0;
};

/// Returns zeros on a kernel without scheduler statistics.
SchedulerStatistics parse_schedstat(std::string_view text) {
  const auto next = [&] {
    return os::parse_integer<uint64_t>(os::trim_whitespace(os::take_until(text, ' '))).value_or(0);
  };
  const std::chrono::nanoseconds cpu_time(next());
  const std::chrono::nanoseconds run_queue_time(next());
  return {cpu_time, run_queue_time, next()};
}

std::string make_task_entry_path(pid_t tid, std::string_view entry) {
  return (std::to_string(tid) + '/').append(entry);
}

/// One read returns the whole of a thread's small /proc files.
std::string read_from_start(const os::Result<os::FileDescriptor>& file) {
  char line[4 * os::KiB];
  const ssize_t size = file ? ::pread(file->get(), line, sizeof line, 0) : 0;
  return {line, static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

}  // namespace

ThreadReader::ThreadReader(const RawProcess& process, const CaptureRequest& request, bool use_memory)
    : tasks_(::open(os::make_proc_path(process.pid, "task").c_str(), O_PATH | O_CLOEXEC)),
      maps_(os::parse_maps(process.memory_info.maps)),
      request_(request),
      use_memory_(use_memory),
      is_in_other_pid_namespace_(os::parse_namespace_pid(process.status).value_or(process.live_thread) !=
                                 process.live_thread),
      traced_(os::parse_field_integer<pid_t>(process.status, "TracerPid").value_or(0) != 0) {}

std::string ThreadReader::read_entry(pid_t tid, std::string_view entry) const {
  return read_from_start(os::open_for_reading(make_task_entry_path(tid, entry), tasks_.get()));
}

void ThreadReader::read_kernel_stack(RawThread& thread) const {
  // The kernel is slow to symbolize its own functions, and all futex waits in state S sleep at the same
  // location, so that result is cached.
  const bool is_futex_wait =
      thread.state == 'S' && thread.call && get_futex_operation(*thread.call) == "FUTEX_WAIT";
  if (const std::lock_guard lock(mutex_); is_futex_wait && cached_futex_wait_) {
    std::tie(thread.wchan, thread.kernel_stack) = *cached_futex_wait_;
    return;
  }
  thread.wchan = read_entry(thread.tid, "wchan");
  if (!kernel_stacks_denied_) {
    auto stack = os::read_file(make_task_entry_path(thread.tid, "stack"), 64 * os::KiB, tasks_.get());
    if (!stack && os::is_permission_error(stack.error())) kernel_stacks_denied_ = true;
    if (stack) thread.kernel_stack = std::move(*stack);
  }
  const bool is_still_in_futex =
      thread.wchan.find("futex") != std::string::npos &&
      (kernel_stacks_denied_ || thread.kernel_stack.find(thread.wchan) != std::string::npos);
  if (const std::lock_guard lock(mutex_); is_futex_wait && is_still_in_futex)
    cached_futex_wait_ = {thread.wchan, thread.kernel_stack};
}

void ThreadReader::set_blocking_call(RawThread& thread, const std::optional<os::SystemCall>& call) const {
  thread.call = call;
  thread.call_target.clear();
  if (const auto descriptor = call ? get_call_descriptor(*call) : std::nullopt) {
    const auto target = os::read_descriptor_target(thread.tid, *descriptor);
    if (target) thread.call_target = *target;
  }
}

void ThreadReader::copy_stack(RawThread& thread) const {
  const uint64_t pointer = thread.registers[os::Register::sp].value_or(0);
  // After a stack overflow the stack pointer is in the guard region, below the stack.
  const auto mapping = std::ranges::find_if(std::ranges::upper_bound(maps_, pointer, {}, &os::Mapping::end),
                                            maps_.end(), &os::Mapping::readable);
  if (!use_memory_ || mapping == maps_.end() || mapping->is_device()) return;
  thread.stack_start = std::max(mapping->start, pointer - os::red_zone_size);
  thread.stack =
      os::DirectProcessMemory(thread.tid)
          .read_bytes(thread.stack_start, std::min(mapping->end - thread.stack_start, max_stack_copy_size));
}

/// Returns whether the thread has to be stopped instead.
bool ThreadReader::capture_without_stop(RawThread& thread) const {
  const auto schedstat_file =
      os::open_for_reading(make_task_entry_path(thread.tid, "schedstat"), tasks_.get());
  const auto syscall_file = os::open_for_reading(make_task_entry_path(thread.tid, "syscall"), tasks_.get());
  bool may_stop = thread.state != 'D';
  for (int attempt = 0; attempt < (may_stop ? max_attempts_before_stop : max_attempts_without_stop);
       ++attempt) {
    const SchedulerStatistics before = parse_schedstat(read_from_start(schedstat_file));
    thread.wakeup_count = before.wakeup_count;
    thread.run_queue_time = before.run_queue_time;
    thread.cpu_time = std::max(thread.cpu_time, before.cpu_time);
    errno = syscall_file ? 0 : syscall_file.error().value();
    const std::string line = read_from_start(syscall_file);
    if (line.empty() && os::is_permission_error(os::get_last_error())) {
      thread.capture_error = ThreadCaptureError::permission_denied;
      return false;
    }
    const auto blocked = os::parse_syscall(line);
    if (!blocked) continue;
    const bool is_kernel_thread = blocked->program_counter == 0 && blocked->stack_pointer == 0;
    if (is_kernel_thread) return false;
    set_blocking_call(thread, blocked->call);
    may_stop = may_stop && (!thread.call || restarts_transparently(*thread.call, thread.call_target));
    thread.registers = os::make_registers(*blocked);
    copy_stack(thread);
    if (use_memory_ && thread.call)
      thread.lock = find_awaited_lock(os::DirectProcessMemory(thread.tid), *thread.call);
    const bool stayed_blocked =
        before.wakeup_count != 0
            ? parse_schedstat(read_from_start(schedstat_file)).wakeup_count == before.wakeup_count
            : read_from_start(syscall_file) == line;
    if (stayed_blocked)
      return request_.needs_all_registers && may_stop && (thread.call || thread.state == 'T');
  }
  thread.lock.reset();
  thread.is_running = true;
  if (!may_stop) thread.capture_error = ThreadCaptureError::kept_running;
  return may_stop;
}

void ThreadReader::poll_thread(RawThread& thread) const {
  const SchedulerStatistics statistics = parse_schedstat(read_entry(thread.tid, "schedstat"));
  thread.cpu_time = statistics.cpu_time;
  thread.wakeup_count = statistics.wakeup_count;
  thread.io = read_entry(thread.tid, "io");
  const auto blocked = os::parse_syscall(read_entry(thread.tid, "syscall"));
  if (!blocked || !blocked->call) return;
  thread.call = blocked->call;
  if (use_memory_) thread.lock = find_awaited_lock(os::DirectProcessMemory(thread.tid), *thread.call);
}

ThreadReader::ReadResult ThreadReader::read_thread(pid_t tid) const {
  RawThread thread{.tid = tid, .inner_tid = tid};
  if (is_in_other_pid_namespace_)
    thread.inner_tid = os::parse_namespace_pid(read_entry(tid, "status")).value_or(tid);
  if (request_.depth == CaptureDepth::locks) {
    poll_thread(thread);
    return {std::move(thread)};
  }
  const auto stat = os::parse_stat(read_entry(tid, "stat"));
  if (!stat) return {{.tid = tid, .capture_error = ThreadCaptureError::exited}};
  thread.name = stat->name;
  thread.state = stat->state;
  thread.cpu_time = stat->cpu_time;
  thread.system_time = stat->system_time;
  if (stat->is_dead()) return {std::move(thread)};

  bool needs_stop = !stat->exiting && capture_without_stop(thread);
  if (stat->exiting) thread.capture_error = ThreadCaptureError::no_memory;
  if (needs_stop && traced_) {
    needs_stop = false;
    if (!thread.registers[os::Register::pc]) thread.capture_error = ThreadCaptureError::traced;
  }
  if (thread.state == 'R' && (needs_stop || !thread.call)) return {std::move(thread), needs_stop};
  if (thread.state == 'R') thread.state = 'S';
  read_kernel_stack(thread);
  return {std::move(thread), needs_stop};
}

std::vector<RawThread> ThreadReader::complete_by_sampling(const std::vector<RawThread>& threads,
                                                          os::SampleMode mode) const {
  std::vector<pid_t> ids;
  for (const RawThread& thread : threads) {
    if (thread.is_running) ids.push_back(thread.tid);
  }
  std::vector<RawThread> completed;
  for (auto& [tid, sample] : os::sample_running_threads(ids, mode, make_deadline(sample_timeout))) {
    RawThread& thread = completed.emplace_back(*std::ranges::find(threads, tid, &RawThread::tid));
    const uint64_t pointer = sample.registers[os::Register::sp].value_or(0);
    // A sample lacks the red zone, in which a leaf function keeps its locals.
    const std::string red_zone =
        use_memory_ ? os::DirectProcessMemory(tid).read_bytes(pointer - os::red_zone_size, os::red_zone_size)
                    : std::string();
    thread.stack = red_zone.size() == os::red_zone_size ? red_zone : "";
    thread.stack_start = pointer - thread.stack.size();
    thread.stack += sample.stack;
    thread.registers = sample.registers;
    thread.capture_error = ThreadCaptureError::none;
    if (thread.is_transferring) continue;
    sample.registers[os::Register::pc] = 0;
    size_t state = std::hash<std::string>()(thread.stack.substr(0, os::red_zone_size + hashed_locals_size));
    for (const std::optional<uint64_t>& value : sample.registers.values) boost::hash_combine(state, *value);
    thread.state_hash = state;
  }
  return completed;
}

void ThreadReader::complete_by_stopping(std::vector<RawThread>& threads,
                                        os::PartialTransfers* transfers) const {
  std::vector<pid_t> ids;
  std::map<pid_t, os::Result<os::StoppedThreadState>> states;
  std::map<pid_t, RawThread*> by_id;
  for (RawThread& thread : threads) {
    ids.push_back(thread.tid);
    by_id[thread.tid] = &thread;
  }
  os::visit_stopped_threads(
      ids, thread_stop_timeout,
      [&](pid_t tid, os::Result<os::StoppedThreadState> state) {
        if (state) {
          by_id[tid]->registers = state->registers;
          copy_stack(*by_id[tid]);
        }
        states.emplace(tid, std::move(state));
      },
      transfers);
  for (const auto& [tid, state] : states) {
    RawThread& thread = *by_id[tid];
    if (state) {
      // A restarted sleep no longer shows the original system call.
      if (thread.state == 'R' || !thread.call) set_blocking_call(thread, state->call);
      thread.was_restarted = state->was_restarted;
      const std::string locals = thread.stack.substr(0, os::red_zone_size + hashed_locals_size);
      if (!state->call_transferred_data)
        thread.state_hash = std::hash<std::string>()(state->register_state + locals);
    } else if (state.error() == std::errc::timed_out) {
      const bool has_used_cpu =
          parse_schedstat(read_entry(tid, "schedstat")).cpu_time - thread.cpu_time > thread_stop_timeout / 10;
      thread.capture_error =
          has_used_cpu ? ThreadCaptureError::held_in_kernel : ThreadCaptureError::not_scheduled;
    } else if (state.error() == std::errc::no_such_process || read_entry(tid, "stat").empty()) {
      thread.capture_error = ThreadCaptureError::exited;
    } else if (!thread.registers[os::Register::pc]) {
      const bool has_tracer =
          os::parse_field_integer<pid_t>(read_entry(tid, "status"), "TracerPid").value_or(0) != 0;
      thread.capture_error = has_tracer ? ThreadCaptureError::traced : ThreadCaptureError::permission_denied;
    }
  }
}

bool has_run_since_capture(const RawThread& thread) {
  return thread.wakeup_count != 0 &&
         parse_schedstat(os::read_proc_entry(thread.tid, "schedstat")).wakeup_count > thread.wakeup_count;
}

}  // namespace hangtrap::capture
