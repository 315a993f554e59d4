#pragma once

#include <atomic>
#include <mutex>

#include "capture/process/threads/raw_process.hpp"
#include "os/arch/perf_sample.hpp"
#include "os/process/thread_stop.hpp"

namespace hangtrap::capture {

/// Reads the threads of one process. Any call can block for as long as the process's locks are held.
class ThreadReader {
 public:
  struct ReadResult {
    RawThread thread;
    /// Only a ptrace stop can provide the thread's stack or registers, and a stop is safe.
    bool needs_stop = false;
  };

  ThreadReader(const RawProcess& process, const CaptureRequest& request, bool use_memory);

  /// Reads from /proc and the process's memory, without stopping the thread.
  ReadResult read_thread(pid_t tid) const;
  /// Stops each of `threads` while it is captured. The calling thread must exit afterwards. `transfers` is as
  /// for os::visit_stopped_threads.
  void complete_by_stopping(std::vector<RawThread>& threads, os::PartialTransfers* transfers) const;

  /// Completes running threads from perf_event samples, and returns those that it has completed.
  std::vector<RawThread> complete_by_sampling(const std::vector<RawThread>& threads,
                                              os::SampleMode mode) const;

  bool are_kernel_stacks_denied() const { return kernel_stacks_denied_; }

 private:
  std::string read_entry(pid_t tid, std::string_view entry) const;
  void set_blocking_call(RawThread& thread, const std::optional<os::SystemCall>& call) const;
  void copy_stack(RawThread& thread) const;
  bool capture_without_stop(RawThread& thread) const;
  void read_kernel_stack(RawThread& thread) const;
  void poll_thread(RawThread& thread) const;

  os::FileDescriptor tasks_;
  std::vector<os::Mapping> maps_;
  CaptureRequest request_;
  bool use_memory_;
  bool is_in_other_pid_namespace_;
  bool traced_;
  mutable std::atomic<bool> kernel_stacks_denied_{false};
  mutable std::mutex mutex_;
  /// The cached wchan and kernel stack of a futex wait.
  mutable std::optional<std::pair<std::string, std::string>> cached_futex_wait_;
};

/// Whether `thread` has been scheduled since it was read. False if that is unknown.
bool has_run_since_capture(const RawThread& thread);

}  // namespace hangtrap::capture
