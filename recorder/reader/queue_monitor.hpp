#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>
#include <memory>

#include "evidence/gpu_queues.hpp"
#include "recorder/reader/entry_decoder.hpp"
#include "recorder/reader/kernel_durations.hpp"
#include "recorder/reader/queue_analysis.hpp"

namespace hangtrap::recorder {

/// Returns the program's innermost frame among `return_addresses`. `kernel` is the launched kernel, or empty.
using SiteResolver =
    std::function<std::optional<SourceLocation>(pid_t, WordSpan return_addresses, const std::string& kernel)>;

/// Connects recorded ids and addresses to the processes of a snapshot.
struct QueueContext {
  /// Returns the id that a recorded process or thread has in the snapshot, or nullopt if it has exited.
  std::function<std::optional<pid_t>(pid_t)> translate_id;
  SiteResolver find_source_location;
};

/// Samples the queue table to time commands and count completions. Thread-safe.
class QueueMonitor {
 public:
  QueueMonitor(const probes::TraceBuffer& trace_buffer, std::shared_ptr<KernelDurations> durations)
      : analyzer_(trace_buffer), durations_(std::move(durations)) {}

  /// The interval between calls is the resolution of all durations.
  void sample_queues();
  /// Returns a counter that changes whenever a queue has completed a command.
  uint64_t get_progress_count() const { return progress_count_; }
  /// Returns the queues of live processes to which a command has been submitted.
  std::vector<GpuQueue> read_queues(const QueueContext& context) const;

 private:
  /// Times are in ticks.
  struct QueueActivity {
    uint64_t id = 0;
    uint64_t completed = 0;
    uint64_t unordered_completion_count = 0;
    /// The last samples before `completed` changed, and before any command completed.
    uint64_t head_time = 0;
    uint64_t advance_time = 0;
    /// The commands before `executing_end` may have been executing since `execution_time`.
    uint64_t executing_end = 0;
    uint64_t execution_time = 0;
    /// The last sample in which the oldest incomplete command waited for an event.
    uint64_t blocked_time = 0;
  };

  void sample_queue(size_t slot_index, uint64_t now);
  void record_durations(size_t slot_index, uint64_t completed, uint64_t now);
  Duration get_elapsed_time(uint64_t from_ticks, uint64_t to_ticks) const;
  GpuQueue describe_queue(size_t slot_index, pid_t pid, const QueueContext& context) const;
  QueueCommand describe_command(size_t slot_index, const probes::CommandRecord& record, CommandState state,
                                pid_t pid, const QueueContext& context) const;
  std::optional<SourceLocation> describe_site(uint32_t site, const std::string& kernel, pid_t pid,
                                              const QueueContext& context) const;

  QueueAnalyzer analyzer_;
  TickClock clock_;
  std::shared_ptr<KernelDurations> durations_;
  std::atomic<uint64_t> progress_count_ = 0;
  /// Protects the remaining members.
  mutable std::mutex mutex_;
  uint64_t last_sample_time_ = probes::read_ticks();
  std::vector<QueueActivity> activities_;
  /// By the offset of the kernel's name, so that few durations need a lookup by name.
  boost::unordered_flat_map<uint32_t, uint64_t> longest_ticks_;
};

}  // namespace hangtrap::recorder
