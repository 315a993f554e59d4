#include "capture/process/threads/process_capturer.hpp"

#include <future>
#include <thread>

#include "capture/process/threads/thread_reader.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"
#include "os/process/process_tree.hpp"

namespace hangtrap::capture {
namespace {

constexpr Duration proc_read_timeout = 600ms;
constexpr size_t threads_per_reader = 64;
constexpr size_t max_examined_descriptor_count = 4096;

void read_open_files(RawProcess& process) {
  std::vector<int> descriptors = os::list_numeric_entries(os::make_proc_path(process.live_thread, "fd"));
  descriptors.resize(std::min(descriptors.size(), max_examined_descriptor_count));
  for (const int descriptor : descriptors) {
    const auto target = os::read_descriptor_target(process.live_thread, descriptor);
    if (!target) continue;
    process.has_sockets = process.has_sockets || target->starts_with("socket:");
    if (target->starts_with("/dev/") && std::ranges::count(process.device_files, *target) == 0)
      process.device_files.push_back(*target);
  }
}

/// Moves the threads that a perf_event sample completes from `pending` to `completed`.
void sample_threads(const std::shared_ptr<ThreadReader>& reader, os::SampleMode mode,
                    std::vector<RawThread>& pending, std::vector<RawThread>& completed) {
  if (std::ranges::none_of(pending, &RawThread::is_running)) return;
  const auto sample = [reader, mode, pending] { return reader->complete_by_sampling(pending, mode); };
  for (RawThread& thread :
       os::run_with_timeout(proc_read_timeout, sample).value_or(std::vector<RawThread>())) {
    std::erase_if(pending, [&](const RawThread& candidate) { return candidate.tid == thread.tid; });
    completed.push_back(std::move(thread));
  }
}

/// Reads the /proc files that block only while the process is stuck in exec.
RawProcess read_process_status(const CaptureRequest& request) {
  RawProcess process{.pid = request.pid};
  const auto stat = os::read_stat(request.pid);
  if (!stat) return process;
  process.stat = *stat;
  process.live_thread = os::find_live_thread(request.pid);
  process.status = os::read_proc_entry(process.live_thread, "status");
  if (!request.only_threads.empty()) return process;
  process.io = os::read_proc_entry(request.pid, "io");
  if (request.depth != CaptureDepth::stacks) return process;
  process.limits = os::read_proc_entry(process.live_thread, "limits");
  read_open_files(process);
  return process;
}

/// Filled in incrementally, so that the values read before a step blocks are not lost.
struct PartialMemoryInfo {
  std::mutex mutex;
  MemoryInfo memory_info;
  MemoryAccess access = MemoryAccess::blocked;
  std::shared_ptr<os::ProcfsProcessMemory> memory;

  template <class T>
  void set_field(T& field, T value) {
    const std::lock_guard lock(mutex);
    field = std::move(value);
  }

  void read_proc_files(pid_t thread) {
    if (auto link = os::read_link(os::make_proc_path(thread, "exe")))
      set_field(memory_info.executable, std::move(*link));
    set_field(memory_info.maps, os::read_proc_entry(thread, "maps"));
    set_field(memory_info.command_line, os::read_proc_entry(thread, "cmdline"));
    set_field(memory_info.environment, os::read_proc_entry(thread, "environ"));
    auto file = os::open_for_reading(os::make_proc_path(thread, "mem"));
    const bool usable = file && !memory_info.maps.empty();
    if (usable) set_field(memory, std::make_shared<os::ProcfsProcessMemory>(std::move(*file)));
    set_field(access, usable                                  ? MemoryAccess::readable
                      : os::is_permission_error(file.error()) ? MemoryAccess::denied
                                                              : MemoryAccess::unavailable);
  }
};

}  // namespace

void ProcessCapturer::read_memory_info(CapturedProcess& process, ProcessCache& cache) {
  RawProcess& raw = process.raw;
  const auto partial = std::make_shared<PartialMemoryInfo>();
  const auto read = [partial, thread = raw.live_thread] { return partial->read_proc_files(thread), true; };
  if (cache.blocked_read.expired() && !os::run_with_timeout(proc_read_timeout, read))
    cache.blocked_read = partial;

  const std::lock_guard lock(partial->mutex);
  raw.access = partial->access;
  raw.is_memory_info_cached = partial->memory_info.maps.empty() && !cache.memory_info.maps.empty();
  if (raw.access == MemoryAccess::readable) process.memory = partial->memory;
  for (const auto field :
       {&MemoryInfo::executable, &MemoryInfo::maps, &MemoryInfo::command_line, &MemoryInfo::environment}) {
    if (!(partial->memory_info.*field).empty()) cache.memory_info.*field = partial->memory_info.*field;
  }
  raw.memory_info = cache.memory_info;
}

std::vector<RawThread> ProcessCapturer::stop_threads(const std::shared_ptr<ThreadReader>& reader,
                                                     std::vector<RawThread> threads,
                                                     ProcessCache& cache) const {
  if (threads.empty()) return threads;
  // The result is published early, since the tracing thread lives until any resumed transfer completes.
  const auto promise = std::make_shared<std::promise<std::vector<RawThread>>>();
  auto result = promise->get_future();
  os::run_with_timeout(proc_read_timeout + 1ms * threads.size(), [reader, threads, promise,
                                                                  lifetime = lifetime_]() mutable {
    os::PartialTransfers transfers;
    reader->complete_by_stopping(threads, lifetime == TracerLifetime::outlives_target ? &transfers : nullptr);
    promise->set_value(std::move(threads));
    os::finish_transfers(std::move(transfers));
    return true;
  });
  if (result.wait_for(0s) == std::future_status::ready) {
    threads = result.get();
    cache.transfer_detector.record_restarts(threads);
  } else {
    cache.blocked_read = reader;
    for (RawThread& thread : threads) thread.capture_error = ThreadCaptureError::memory_blocked;
  }
  return threads;
}

void ProcessCapturer::read_threads(RawProcess& process, const CaptureRequest& request,
                                   ProcessCache& cache) const {
  const std::vector<pid_t> ids = request.only_threads.empty()
                                     ? os::list_numeric_entries(os::make_proc_path(request.pid, "task"))
                                     : request.only_threads;
  const size_t cores =
      request.depth == CaptureDepth::stacks ? std::clamp(std::thread::hardware_concurrency(), 1U, 4U) : 1;
  const os::WorkerLimits limits{proc_read_timeout, std::min(cores, 1 + ids.size() / threads_per_reader), 1};
  const auto read_all = [&](const std::shared_ptr<ThreadReader>& reader) {
    return os::map_with_timeout(ids.size(), limits,
                                [reader, ids](size_t index) { return reader->read_thread(ids[index]); });
  };

  auto reader = std::make_shared<ThreadReader>(process, request, process.access == MemoryAccess::readable);
  auto results = read_all(reader);
  if (!std::ranges::all_of(results, [](const auto& result) { return result.has_value(); })) {
    cache.blocked_read = reader;
    process.access = MemoryAccess::blocked;
    reader = std::make_shared<ThreadReader>(process, request, false);
    auto without_memory = read_all(reader);
    for (size_t index = 0; index < ids.size(); ++index) {
      if (!results[index]) results[index] = std::move(without_memory[index]);
    }
  }
  process.kernel_stacks_denied = reader->are_kernel_stacks_denied();

  std::vector<RawThread> to_stop;
  process.threads.reserve(results.size());
  for (auto& result : results) {
    if (result) (result->needs_stop ? to_stop : process.threads).push_back(std::move(result->thread));
    if (!result) process.is_responsive = false;
  }
  cache.has_sockets = cache.has_sockets || process.has_sockets;
  if (!request.may_interrupt) {
    cache.transfer_detector.exclude_transferring_threads(process.pid, to_stop, process.threads);
    std::vector<RawThread> transferring;
    for (; !process.threads.empty() && process.threads.back().is_transferring; process.threads.pop_back())
      transferring.push_back(std::move(process.threads.back()));
    sample_threads(reader, os::SampleMode::user_or_kernel, transferring, process.threads);
    std::ranges::move(transferring, std::back_inserter(process.threads));
    // A running thread can start a large send at any time, and the kernel has no counters for those.
    if (lifetime_ == TracerLifetime::may_exit_first && cache.has_sockets)
      sample_threads(reader, os::SampleMode::user, to_stop, process.threads);
  }
  std::ranges::move(stop_threads(reader, std::move(to_stop), cache), std::back_inserter(process.threads));

  std::erase_if(process.threads,
                [](const RawThread& thread) { return thread.capture_error == ThreadCaptureError::exited; });
  const auto leader_first = [&](const RawThread& thread) {
    return thread.tid == process.pid ? 0 : thread.tid;
  };
  if (!std::ranges::is_sorted(process.threads, {}, leader_first))
    std::ranges::sort(process.threads, {}, leader_first);
}

CapturedProcess ProcessCapturer::capture_process(const CaptureRequest& request) {
  auto process_status =
      os::run_with_timeout(proc_read_timeout, [request] { return read_process_status(request); });
  if (!process_status) return {{.pid = request.pid, .is_responsive = false}};
  CapturedProcess process{std::move(*process_status)};
  if (process.raw.live_thread == 0) return process;

  if (!caches_.contains(request.pid) && caches_.size() >= prune_threshold_) prune_exited_processes();
  ProcessCache& cache = caches_[request.pid];
  if (cache.start_ticks != process.raw.stat.start_ticks) cache = {process.raw.stat.start_ticks};
  if (request.depth == CaptureDepth::locks) {
    process.raw.access = cache.blocked_read.expired() ? MemoryAccess::readable : MemoryAccess::blocked;
  } else {
    read_memory_info(process, cache);
  }
  if (request.depth != CaptureDepth::memory_map) read_threads(process.raw, request, cache);
  if (process.raw.access != MemoryAccess::readable) process.memory.reset();
  return process;
}

void ProcessCapturer::prune_exited_processes() {
  std::erase_if(caches_, [](const auto& entry) {
    return ::access(os::make_proc_path(entry.first, "").c_str(), F_OK) != 0;
  });
  prune_threshold_ = 2 * caches_.size() + 16;
}

}  // namespace hangtrap::capture
