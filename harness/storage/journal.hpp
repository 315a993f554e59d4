#pragma once

#include <condition_variable>
#include <memory>

#include "evidence/output_directory.hpp"
#include "os/files/file_descriptor.hpp"

namespace hangtrap::harness {

/// The append-only record of the runs of one session. Thread-safe. A background thread syncs new lines to
/// disk within one second, because a GPU hang can crash the machine.
class Journal {
 public:
  /// Throws if session `session_number` already has a journal.
  Journal(const OutputDirectory& output_directory, unsigned session_number, const JournalHeader& header,
          unsigned job_count);
  Journal(const Journal&) = delete;
  ~Journal();

  /// A line is written completely or not at all.
  void append(const Run& run);
  /// Appends the first line of a run. Throws unless there is also disk space for the final lines of all
  /// active runs.
  void append_start(const Run& run);
  /// Starts a sync immediately, without waiting for it.
  void request_sync();
  /// Stores `result`, and waits up to 5 s for the journal to be synced.
  void close(SessionResult result);

 private:
  struct File {
    os::FileDescriptor descriptor;
    std::mutex mutex;
    std::condition_variable changed;
    off_t size = 0;
    off_t synced_size = 0;
    off_t allocated_size = 0;
    uint64_t run_count = 0;
    bool is_sync_requested = false;
    bool is_closed = false;

    void run_sync_loop();
  };

  void write_line(std::string_view line);
  void preallocate_space();
  void truncate_to_size();

  const off_t preallocation_size_;
  std::string path_;
  std::string result_path_;
  std::shared_ptr<File> file_ = std::make_shared<File>();
};

}  // namespace hangtrap::harness
