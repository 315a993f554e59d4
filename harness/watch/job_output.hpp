#pragma once

#include <atomic>
#include <set>

#include "harness/run/run_pipe_reader.hpp"

namespace hangtrap::harness {

/// Starts each message of `watch` on standard error. Such lines are not part of the job's output.
constexpr std::string_view watch_message_prefix = "hangtrap watch: ";

/// A copy of what a watched job writes to this process's standard output and standard error. A regular file
/// is read as it grows. Any other stream can be read only by a relay process between it and the job.
class JobOutput {
 public:
  /// Call it before the job starts.
  explicit JobOutput(bool uses_relays);
  JobOutput(const JobOutput&) = delete;
  ~JobOutput() { finish_copying(); }

  /// Returns the job's standard output and standard error, or nothing if it inherits both. Call it once.
  std::vector<os::FileDescriptor> take_job_streams() { return std::move(job_streams_); }
  RunPipeReader& get_copy() { return copy_; }
  bool has_unread_stream() const { return has_unread_stream_; }
  /// The keys in ProcessPollResult::new_output of the files that are copied.
  const std::set<std::string>& get_file_keys() const { return file_keys_; }

  /// Stops reading each file once its end is reached.
  void finish_copying() { *is_finishing_ = true; }
  bool is_complete() const;

 private:
  /// Returns false if the file cannot be read.
  bool follow_file(int stream, off_t offset);
  /// Returns the stream for the job.
  os::FileDescriptor start_relay(int stream);

  RunPipeReader copy_;
  std::vector<os::FileDescriptor> job_streams_;
  std::set<std::string> file_keys_;
  bool has_unread_stream_ = false;
  std::shared_ptr<std::atomic<bool>> is_finishing_ = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace hangtrap::harness
