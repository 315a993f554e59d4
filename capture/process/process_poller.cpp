#include "capture/process/process_poller.hpp"

#include <sys/syscall.h>
#include <boost/container_hash/hash.hpp>

#include "analysis/diagnosis/wait_graph/lock_graph.hpp"
#include "capture/process/raw_process_parser.hpp"
#include "capture/process/threads/blocking_calls.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

/// Bounds a poll, so that a fork storm cannot delay the watchdog's verdict.
constexpr Duration process_poll_timeout = 2s;

}  // namespace

void ProcessPoller::cache_memory_maps(analysis::PrivateValues& private_values) {
  for (const Deadline deadline = make_deadline(process_poll_timeout);
       const pid_t pid : target_.list_processes()) {
    if (Clock::now() < deadline)
      private_values.add_environment(os::split_at_nul(
          target_.capture_process({pid, CaptureDepth::memory_map}).raw.memory_info.environment));
  }
}

ProcessPoller::Counters ProcessPoller::parse_io_counters(std::string_view text) {
  const auto get_counter = [&](std::string_view key) {
    return os::parse_field_integer<uint64_t>(text, key).value_or(0);
  };
  return {get_counter("rchar"), get_counter("wchar"), get_counter("syscw")};
}

void ProcessPoller::poll_threads(const RawProcess& raw, watchdog::ProcessPollResult& result,
                                 std::map<pid_t, Counters>& thread_counters) const {
  for (const RawThread& thread : raw.threads) {
    Counters& current = thread_counters[thread.tid] = parse_io_counters(thread.io);
    current.wakeup_count = thread.wakeup_count;
    current.cpu_time = thread.cpu_time;
    const bool is_known = thread_counters_.contains(thread.tid);
    const Counters previous = is_known ? thread_counters_.at(thread.tid) : Counters{};
    const bool is_timed = thread.call && has_call_timeout(*thread.call);
    const bool has_run = current.cpu_time != previous.cpu_time;
    if (has_run)
      result.active_threads.push_back(
          {thread.tid, thread.tid == raw.pid, is_timed, current.cpu_time - previous.cpu_time,
           current.wakeup_count - previous.wakeup_count, current.read - previous.read,
           current.written - previous.written, current.write_count - previous.write_count});
    if (!thread.call || is_timed || has_run) result.are_all_threads_blocked = false;
    if (thread.call && !is_timed &&
        std::ranges::count(std::array{SYS_futex, SYS_flock, SYS_fcntl}, thread.call->number) != 0)
      boost::hash_combine(result.lock_wait_hash, std::pair(thread.tid, thread.call->arguments[0]));
  }
}

watchdog::ProcessPollResult ProcessPoller::poll_processes() {
  watchdog::ProcessPollResult result{.have_all_exited = true, .are_all_threads_blocked = true};
  const std::vector<pid_t> ids = target_.list_processes();
  std::vector<Process> processes;
  std::map<pid_t, Counters> counters;
  std::map<pid_t, Counters> thread_counters;
  for (const Deadline deadline = make_deadline(process_poll_timeout); const pid_t pid : ids) {
    if (Clock::now() > deadline) break;
    const RawProcess raw = target_.capture_process({pid, CaptureDepth::locks}).raw;
    if (raw.live_thread == 0 && raw.is_responsive) continue;
    result.have_all_exited = false;
    result.is_stopped = result.is_stopped || raw.stat.is_stopped();
    if (output_reader_.needs_buffer_lookup(pid) || mpi_poller_.needs_state_lookup(pid)) {
      const CapturedProcess captured = target_.capture_process({pid, CaptureDepth::memory_map});
      if (output_reader_.needs_buffer_lookup(pid)) output_reader_.locate_buffers(captured);
      if (mpi_poller_.needs_state_lookup(pid)) mpi_poller_.locate_state(captured);
    }
    processes.push_back(parse_raw_process(raw));

    poll_threads(raw, result, thread_counters);
    Counters& current = counters[pid] = parse_io_counters(raw.io);
    current.faults_of_children = raw.stat.child_fault_count;
    current.cpu_time_of_children = raw.stat.child_cpu_time;
    const Counters previous = counters_.contains(pid) ? counters_[pid] : current;
    result.bytes_read += current.read - std::min(current.read, previous.read);
    result.bytes_written += current.written - std::min(current.written, previous.written);
    result.write_count += current.write_count - std::min(current.write_count, previous.write_count);
    // A child that started and exited between two polls still shows in its parent's counters.
    result.has_process_set_changed = result.has_process_set_changed ||
                                     current.faults_of_children != previous.faults_of_children ||
                                     (!counters_.empty() && !counters_.contains(pid));
    result.have_children_used_cpu =
        result.have_children_used_cpu ||
        (current.cpu_time_of_children - previous.cpu_time_of_children) * 4 > Clock::now() - last_poll_time_;
  }
  last_poll_time_ = Clock::now();
  counters_ = std::move(counters);
  thread_counters_ = std::move(thread_counters);
  result.process_count = processes.size();
  result.has_wait_cycle = analysis::LockGraph(processes).is_proven_deadlock();
  BufferedOutputReader::OutputUpdate output = output_reader_.read_output(ids);
  result.new_output = std::move(output.added);
  result.is_stdout_regular_file = output.stdout_is_a_file;
  result.output_file_growth = output.file_growth;
  result.mpi_calls = mpi_poller_.read_progress(ids);
  return result;
}

}  // namespace hangtrap::capture
