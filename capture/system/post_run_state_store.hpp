#pragma once

#include <deque>
#include <mutex>

#include "capture/system/library_info_cache.hpp"
#include "evidence/output_directory.hpp"
#include "os/concurrency/serial_worker.hpp"

namespace hangtrap::capture {

/// Maintains a campaign's PostRunState (libraries, leaks, dumps) in its output directory. Shared by all jobs;
/// thread-safe.
class PostRunStateStore {
 public:
  explicit PostRunStateStore(const OutputDirectory& output_directory)
      : path_(output_directory.get_post_run_state_path()) {}

  void restore_state(PostRunState stored) { state_ = std::move(stored); }
  /// `paths` are the libraries that the run's processes reported as loaded.
  void record_libraries(const std::vector<std::string>& paths, const Snapshot* snapshot, size_t configuration,
                        std::vector<MissingEvidence>& missing_evidence);
  void record_unresponsive_gpu(const UnresponsiveGpuEvent& event);
  /// Records `pid`, so that memory which a driver still charges to it counts as leaked, and not as another
  /// program's.
  void record_run_process(pid_t pid);
  /// Returns the GPU memory that is in use in `state` but not in `baseline`, and that has not been recorded
  /// yet.
  std::vector<GpuMemoryLeak> find_new_memory_leaks(const SystemState& baseline, SystemState state,
                                                   uint64_t after_run);
  void record_gpu_check(const std::vector<DriverDump>& dumps, const std::vector<GpuMemoryLeak>& memory_leaks);

 private:
  void save_state();

  std::string path_;
  os::SerialWorker writer_;
  std::mutex mutex_;
  PostRunState state_;
  LibraryInfoCache libraries_;
  std::deque<pid_t> recent_processes_;
};

}  // namespace hangtrap::capture
