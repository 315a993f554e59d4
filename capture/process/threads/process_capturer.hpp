#pragma once

#include <map>

#include "capture/process/threads/transfer_detector.hpp"
#include "os/concurrency/deadline.hpp"

namespace hangtrap::capture {

class ThreadReader;

/// Only a tracer that outlives its target can complete a system call that a ptrace stop has truncated
/// (os::PartialTransfer).
enum class TracerLifetime { may_exit_first, outlives_target };

/// Captures the raw state of processes, with a timeout on every read. With Yama ptrace_scope 1 it must run in
/// an ancestor of those processes.
class ProcessCapturer {
 public:
  explicit ProcessCapturer(TracerLifetime lifetime = TracerLifetime::may_exit_first) : lifetime_(lifetime) {}

  CapturedProcess capture_process(const CaptureRequest& request);

 private:
  struct ProcessCache {
    uint64_t start_ticks = 0;
    MemoryInfo memory_info;
    /// Not expired while an abandoned read is still blocked, so that such reads do not accumulate.
    std::weak_ptr<void> blocked_read;
    TransferDetector transfer_detector;
    bool has_sockets = false;
  };
  void prune_exited_processes();
  static void read_memory_info(CapturedProcess& process, ProcessCache& cache);
  void read_threads(RawProcess& process, const CaptureRequest& request, ProcessCache& cache) const;
  std::vector<RawThread> stop_threads(const std::shared_ptr<ThreadReader>& reader,
                                      std::vector<RawThread> threads, ProcessCache& cache) const;

  TracerLifetime lifetime_;
  std::map<pid_t, ProcessCache> caches_;
  size_t prune_threshold_ = 0;
};

}  // namespace hangtrap::capture
