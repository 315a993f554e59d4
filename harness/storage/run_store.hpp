#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <set>

#include "harness/storage/journal.hpp"

namespace hangtrap::harness {

/// Stores the runs of a campaign and enforces their disk space limits. Thread-safe.
class RunStore {
 public:
  RunStore(const OutputDirectory& output_directory, unsigned session_number, const JournalHeader& header,
           unsigned job_count);

  const OutputDirectory& get_output_directory() const { return output_directory_; }
  Journal& get_journal() { return journal_; }

  /// Calls `write`, and returns the error that it throws, if any. If the disk is full, releases the reserved
  /// space and retries once.
  std::error_code try_write(const std::function<void()>& write);
  void record_failure(std::error_code error);
  /// Returns the first error in writing to the output directory. After an error, the campaign must stop.
  std::error_code get_failure() const;

  /// Counts `run`. Returns true if it is among the first runs of a finding in its configuration, or among the
  /// first passing runs, and so is stored in full.
  bool register_run_for_retention(const Run& run);
  /// Reserves `size` bytes for the output of a run that is not stored in full. Returns false if the quota is
  /// exhausted.
  bool try_reserve_output_space(uint64_t size);
  /// Returns true from the second call on, so that the journal reports discarded output only once.
  bool test_and_set_discard_reported() { return has_reported_discard_.exchange(true); }
  /// Remembers the --fail-on matches of `run`. Returns true if all of them are already in the journal.
  bool register_matches(const Run& run);

 private:
  void allocate_reserve();

  const OutputDirectory output_directory_;
  Journal journal_;
  std::atomic<bool> has_reported_discard_ = false;
  mutable std::mutex mutex_;
  std::error_code failure_;
  /// Unlinked files, so their space is freed even if this process is killed.
  std::vector<os::FileDescriptor> reserve_files_;
  std::map<std::string, uint64_t> run_count_by_kind_;
  std::set<size_t> match_hashes_;
  uint64_t used_output_size_ = 0;
};

}  // namespace hangtrap::harness
