#pragma once

#include <mutex>
#include <string>
#include <thread>

#include "os/concurrency/serial_worker.hpp"
#include "os/files/file_descriptor.hpp"

namespace hangtrap::harness {

/// A pipe for the output of a plan's commands, and the file that it is copied to. A thread reads the pipe
/// continuously, so that neither a stalled output directory nor a run blocks a background command.
class CommandLog {
 public:
  explicit CommandLog(std::string path);
  CommandLog(const CommandLog&) = delete;
  ~CommandLog();

  int get_writer() const { return pipe_.writer.get(); }
  void start_section(std::string_view title);
  /// Returns when all output so far is in the file, or the file is stalled.
  void flush();
  /// The last line of the current section, as of the last flush.
  std::string get_last_line();

 private:
  /// These two require `mutex_` to be held.
  void drain_pipe();
  void append_to_file(std::string_view text);

  const std::string path_;
  os::Pipe pipe_ = os::make_pipe();
  os::SerialWorker file_writer_;
  std::mutex mutex_;
  size_t submitted_size_ = 0;
  std::string section_tail_;
  std::jthread reader_;
};

}  // namespace hangtrap::harness
