#pragma once

#include <set>

#include "harness/storage/output_log_file.hpp"
#include "harness/storage/run_store.hpp"
#include "os/concurrency/serial_worker.hpp"
#include "recorder/reader/call_log.hpp"

namespace hangtrap::harness {

/// The files and journal lines of one run. Each item is stored as soon as it is available, because the
/// machine can crash. `worker` does all writing, so no call blocks for longer than its stall timeout.
/// Evidence that cannot be stored in that time goes to a temporary directory.
class RunEvidenceWriter {
 public:
  /// Until a run is this old, it exists only in memory and in the page cache, which keeps short runs cheap.
  static constexpr Duration first_flush_delay = 30ms;

  struct Callbacks {
    /// Calls its argument while reading the run's output.
    std::function<void(const std::function<void()>&)> run_while_draining;
    /// Called repeatedly while the write of the run's first journal line is stalled. Throws to abort the
    /// wait.
    std::function<void(Duration stall_duration)> check_stall;
    /// `directory` is the temporary directory, or empty. `snapshot` can be null.
    std::function<void(const Snapshot* snapshot, std::error_code error, const std::string& directory)>
        report_unstored;
  };

  /// `calls` is null without --record. Throws if the run cannot be journaled, in which case it must not
  /// start.
  RunEvidenceWriter(std::shared_ptr<RunStore> run_store, os::SerialWorker& worker, Run& run,
                    std::shared_ptr<recorder::CallLog> calls, Callbacks callbacks);
  RunEvidenceWriter(const RunEvidenceWriter&) = delete;
  ~RunEvidenceWriter();

  OutputLog& get_log() { return log_; }
  /// Call at least once per tick, once the run is `first_flush_delay` old. Never blocks.
  void flush();

  void record_stall(const Snapshot& snapshot, size_t index, std::vector<Stall> stalls);
  /// Journals the state of a run that has not ended.
  void append_provisional_entry(Run run);
  void record_crash(const Snapshot& snapshot);
  /// Call before terminating the run. Drops an earlier stall snapshot of the same hang.
  void record_watchdog_result(const Snapshot& snapshot, std::optional<size_t> current_stall_index);
  /// Returns true if `snapshot` was stored in the output directory.
  bool record_interruption(const Snapshot& snapshot) {
    return store_snapshot(run_store_->get_output_directory().get_snapshot_path(run_), snapshot);
  }
  /// The last journal line of a passing run can still be queued in `worker` when this returns.
  void finish(const std::optional<Snapshot>& snapshot);

 private:
  /// Returns the error of `write`, or the stalled file system error, in which case `write` is still queued.
  std::error_code submit_write(std::function<void()> write);
  /// Returns true if `snapshot` was stored in the output directory.
  bool store_snapshot(const std::string& file, const Snapshot& snapshot);
  void store_in_fallback_directory(const Snapshot* snapshot, std::error_code error);
  void store_calls(const Snapshot* snapshot);
  std::vector<std::string> list_discarded_files(bool is_stored_in_full,
                                                const std::optional<Snapshot>& snapshot) const;

  std::shared_ptr<RunStore> run_store_;
  os::SerialWorker& worker_;
  Run& run_;
  std::shared_ptr<recorder::CallLog> call_log_;
  Callbacks callbacks_;
  OutputLog log_;
  /// Used only by the worker.
  std::shared_ptr<OutputLogFile> log_file_;
  std::set<std::string> unstored_files_;
  bool has_synced_journal_ = false;
  /// The calls of a hung run are stored as they were before termination.
  bool has_final_calls_ = false;
  bool has_crash_file_ = false;
};

}  // namespace hangtrap::harness
