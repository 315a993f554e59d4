#include "harness/storage/command_log.hpp"

#include "evidence/units.hpp"
#include "os/files/file_io.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness {
namespace {

constexpr size_t max_command_log_size = 8 * os::MiB;
constexpr size_t max_section_tail_size = 500;

}  // namespace

CommandLog::CommandLog(std::string path) : path_(std::move(path)) {
  ::fcntl(pipe_.reader.get(), F_SETFL, O_NONBLOCK);
  reader_ = std::jthread([this](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (!os::wait_for_event(pipe_.reader.get(), POLLIN, make_deadline(100ms))) continue;
      const std::lock_guard lock(mutex_);
      drain_pipe();
    }
  });
}

CommandLog::~CommandLog() {
  reader_.request_stop();
  flush();
}

void CommandLog::append_to_file(std::string_view text) {
  if (submitted_size_ >= max_command_log_size) return;
  submitted_size_ += text.size();
  file_writer_.submit([path = path_, copy = std::string(text)] {
    const os::FileDescriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
    // Earlier sessions of the campaign count too.
    const size_t size = std::min(static_cast<size_t>(::lseek(file.get(), 0, SEEK_END)), max_command_log_size);
    std::ignore = ::write(file.get(), copy.data(), std::min(copy.size(), max_command_log_size - size));
  });
}

void CommandLog::drain_pipe() {
  // One read takes all that a pipe of the default capacity holds.
  char chunk[64 * os::KiB];
  const ssize_t size = ::read(pipe_.reader.get(), chunk, sizeof chunk);
  if (size <= 0) return;
  const std::string_view text(chunk, static_cast<size_t>(size));
  append_to_file(text);
  section_tail_ += text;
  section_tail_.erase(0, section_tail_.size() - std::min(section_tail_.size(), max_section_tail_size));
}

void CommandLog::start_section(std::string_view title) {
  const std::lock_guard lock(mutex_);
  drain_pipe();
  section_tail_.clear();
  append_to_file(fmt::format("== {}, {}\n", title, format_timestamp(get_current_timestamp())));
}

void CommandLog::flush() {
  {
    const std::lock_guard lock(mutex_);
    drain_pipe();
  }
  file_writer_.wait_until_idle();
}

std::string CommandLog::get_last_line() {
  const std::lock_guard lock(mutex_);
  const std::string_view text = os::trim_whitespace(section_tail_);
  return std::string(text.substr(text.rfind('\n') + 1));
}

}  // namespace hangtrap::harness
