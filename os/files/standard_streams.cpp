#include "os/files/standard_streams.hpp"

#include <sys/stat.h>

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>

#include "os/files/bounded_write.hpp"
#include "os/files/file_io.hpp"
#include "os/files/stalled_file_system.hpp"
#include "os/process/signals.hpp"

namespace hangtrap::os {
namespace {

/// Shared with the thread that performs the write.
struct StreamWrite {
  int stream = -1;
  std::string text;
  std::atomic<bool> has_reader = false;

  void perform_write() {
    struct stat status {};
    has_reader = ::fstat(stream, &status) == 0 && !S_ISREG(status.st_mode);
    write_all(stream, text, "a standard stream");
  }
};

std::error_code write_chunk(int stream, std::string_view text, Duration timeout,
                            SlowReaderPolicy slow_reader) {
  static std::mutex mutex;
  static std::array<std::weak_ptr<StreamWrite>, STDERR_FILENO + 1> blocked_writes;
  std::weak_ptr<StreamWrite>& blocked_write = blocked_writes.at(static_cast<size_t>(stream));
  if (const std::lock_guard lock(mutex); !blocked_write.expired()) return make_stalled_file_system_error();

  const auto write = std::make_shared<StreamWrite>();
  write->stream = stream;
  write->text = text;
  const auto should_keep_waiting = [&] {
    return slow_reader == SlowReaderPolicy::wait && write->has_reader && !is_signal_pending(SIGINT) &&
           !is_signal_pending(SIGTERM);
  };
  try {
    if (write_with_timeout(
            timeout, [write] { write->perform_write(); }, should_keep_waiting))
      return {};
  } catch (const std::system_error& error) {
    return error.code();
  }
  const std::lock_guard lock(mutex);
  blocked_write = write;
  return make_stalled_file_system_error();
}

}  // namespace

std::error_code write_to_stream(int stream, std::string_view text, Duration timeout,
                                SlowReaderPolicy slow_reader) {
  for (size_t offset = 0; offset < text.size(); offset += MiB) {
    if (const auto error = write_chunk(stream, text.substr(offset, MiB), timeout, slow_reader)) return error;
  }
  return {};
}

}  // namespace hangtrap::os
