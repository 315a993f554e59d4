#pragma once

#include <condition_variable>
#include <thread>

#include "evidence/output_directory.hpp"
#include "os/files/file_descriptor.hpp"
#include "recorder/reader/queue_monitor.hpp"
#include "recorder/reader/trace_buffer_reader.hpp"

namespace hangtrap::recorder {

/// The trace buffer of one recorded run, and a thread that reads it continuously. Thread-safe.
class CallLog {
 public:
  /// Adds the durations of the run's kernels to `kernel_durations`.
  explicit CallLog(std::shared_ptr<KernelDurations> kernel_durations);
  CallLog(const CallLog&) = delete;

  /// Sets the variables that load the recorders, in addition to any layers and tools that `environment`
  /// names.
  void configure_environment(std::vector<std::string>& environment) const;
  int get_descriptor() const { return file_.get(); }

  /// Returns a counter that changes with every call that counts as progress, and when a queue completes a
  /// command.
  uint64_t get_progress_count() const;

  /// Call when the run has ended, with its last snapshot, if any, and the libraries of its exited processes.
  /// They show which recorders did not load.
  void set_final_state(const Snapshot* snapshot, const std::vector<std::string>& libraries);

  /// Thread ids from a container's PID namespace are translated to the ids in `snapshot`.
  Recording read_recording(const Snapshot* snapshot);
  /// Adds the queues of the processes in `snapshot` to it.
  void add_queues(Snapshot& snapshot, const SiteResolver& find_source_location) const;
  /// Stores the kernel code that `recording` references, so that a reproducer can use the real kernels.
  void store_code(const Recording& recording, const OutputDirectory& output_directory) const;

 private:
  struct Unmap {
    void operator()(probes::TraceBuffer* trace_buffer) const;
  };

  void add_recorder_gaps(Recording& recording, const Snapshot* snapshot) const;

  os::FileDescriptor file_;
  std::unique_ptr<probes::TraceBuffer, Unmap> trace_buffer_;
  uint64_t key_;
  std::mutex mutex_;
  std::condition_variable_any stop_condition_;
  TraceBufferReader reader_;
  QueueMonitor queue_monitor_;
  std::optional<Snapshot> final_snapshot_;
  std::vector<std::string> final_libraries_;
  std::jthread reader_thread_;
};

}  // namespace hangtrap::recorder
