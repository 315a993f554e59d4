#pragma once

#include "analysis/redaction/private_values.hpp"
#include "capture/process/buffered_output_reader.hpp"
#include "capture/process/capture_target.hpp"
#include "capture/process/mpi/mpi_progress_poller.hpp"
#include "watchdog/progress/process_poll_result.hpp"

namespace hangtrap::capture {

class ProcessPoller {
 public:
  ProcessPoller(CaptureTarget target, symbolizer::Symbolizer& symbolizer)
      : target_(std::move(target)), output_reader_(symbolizer), mpi_poller_(symbolizer) {}

  /// Caches the memory maps, which may be unreadable once a process hangs.
  void cache_memory_maps(analysis::PrivateValues& private_values);
  watchdog::ProcessPollResult poll_processes();
  std::string read_unflushed_output() {
    return output_reader_.read_output(target_.list_processes()).unflushed;
  }

 private:
  struct Counters {
    uint64_t read = 0;
    uint64_t written = 0;
    uint64_t write_count = 0;
    uint64_t faults_of_children = 0;
    std::chrono::nanoseconds cpu_time_of_children{};
    /// These two are set only for a thread.
    uint64_t wakeup_count = 0;
    std::chrono::nanoseconds cpu_time{};
  };

  static Counters parse_io_counters(std::string_view text);
  /// Adds the threads of `raw` to `result`, and their current counters to `thread_counters`.
  void poll_threads(const RawProcess& raw, watchdog::ProcessPollResult& result,
                    std::map<pid_t, Counters>& thread_counters) const;

  CaptureTarget target_;
  BufferedOutputReader output_reader_;
  MpiProgressPoller mpi_poller_;
  std::map<pid_t, Counters> counters_;
  std::map<pid_t, Counters> thread_counters_;
  Clock::time_point last_poll_time_;
};

}  // namespace hangtrap::capture
