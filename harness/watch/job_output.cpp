#include "harness/watch/job_output.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>

#include <thread>

#include "analysis/regex.hpp"
#include "evidence/decision_log.hpp"
#include "harness/supervisor/watch_protocol.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/process/procfs.hpp"
#include "os/process/spawn.hpp"

namespace hangtrap::harness {
namespace {

constexpr Duration file_read_interval = 50ms;
constexpr Duration stream_status_timeout = 2s;
/// Bounds the cost of a job that writes faster than this per interval: the older part is skipped.
constexpr off_t max_file_read_size = 4 * os::MiB;

os::FileDescriptor duplicate_descriptor(int descriptor) {
  return os::FileDescriptor(::fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

void remove_watch_messages(std::string& text) {
  static const analysis::Regex decision_line(R"(\[ *\d+\.\d{3}\] [a-z]+: .*\n)");
  if (is_decision_log_enabled()) text = decision_line.replace_all(text, "");
  for (size_t start = 0; (start = text.find(watch_message_prefix, start)) != std::string::npos;)
    text.erase(start, std::min(text.find('\n', start), text.size()) + 1 - start);
}

/// Copies what has been appended since `offset`, and advances `offset`.
void copy_appended_text(int file, off_t& offset, int destination) {
  struct stat status {};
  if (::fstat(file, &status) != 0 || status.st_size == offset) return;
  offset = std::max(status.st_size < offset ? 0 : offset, status.st_size - max_file_read_size);
  auto text = os::read_at(file, static_cast<uint64_t>(offset), static_cast<size_t>(status.st_size - offset));
  if (!text) return;
  offset += std::ssize(*text);
  remove_watch_messages(*text);
  // A relay has made the pipe non-blocking.
  for (std::string_view rest = *text;
       !rest.empty() && os::wait_for_event(destination, POLLOUT, make_deadline(1min));) {
    const ssize_t size = ::write(destination, rest.data(), rest.size());
    if (size < 0 && errno != EAGAIN) return;
    rest.remove_prefix(static_cast<size_t>(std::max<ssize_t>(size, 0)));
  }
}

/// Returns a pseudoterminal that has the settings of `terminal` but leaves output processing to it.
os::Pipe open_pseudoterminal(int terminal) {
  os::Pipe ends{os::FileDescriptor(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC))};
  if (ends.reader && ::unlockpt(ends.reader.get()) == 0)
    ends.writer = os::FileDescriptor(::ioctl(ends.reader.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
  if (!ends.writer) throw std::system_error(os::get_last_error(), "--progress: cannot open a pseudoterminal");
  if (termios settings{}; ::tcgetattr(terminal, &settings) == 0) {
    settings.c_oflag &= ~static_cast<tcflag_t>(OPOST);
    ::tcsetattr(ends.writer.get(), TCSANOW, &settings);
  }
  if (winsize size{}; ::ioctl(terminal, TIOCGWINSZ, &size) == 0)
    ::ioctl(ends.writer.get(), TIOCSWINSZ, &size);
  return ends;
}

}  // namespace

JobOutput::JobOutput(bool uses_relays) {
  std::string previous_key;
  bool has_relay = false;
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    const auto read_status = [stream] {
      struct stat result {};
      ::fstat(stream, &result);
      return result;
    };
    const auto status = os::run_with_timeout(stream_status_timeout, read_status);
    const std::string key = status ? fmt::format("{}:{}", status->st_dev, status->st_ino) : "";
    // Streams that share a destination share a relay, which preserves the order of their writes.
    const bool is_duplicate = std::exchange(previous_key, key) == key && status;
    const bool needs_relay = status && !S_ISREG(status->st_mode) && uses_relays;
    job_streams_.push_back(!needs_relay   ? duplicate_descriptor(stream)
                           : is_duplicate ? duplicate_descriptor(job_streams_.front().get())
                                          : start_relay(stream));
    has_relay = has_relay || needs_relay;
    if (is_duplicate || needs_relay) continue;
    if (status && S_ISREG(status->st_mode) && follow_file(stream, status->st_size)) {
      file_keys_.insert(key);
    } else {
      has_unread_stream_ = true;
    }
  }
  if (!has_relay) job_streams_.clear();
  copy_.close_writer();
}

bool JobOutput::follow_file(int stream, off_t offset) {
  auto file = os::run_with_timeout(
      stream_status_timeout, [stream] { return os::open_regular_file(os::get_descriptor_path(stream)); });
  if (!file || !*file) return false;
  // Detached, because the file system can stall.
  std::thread([source = std::move(**file), offset, destination = duplicate_descriptor(copy_.get_writer()),
               is_finishing = is_finishing_]() mutable {
    for (; !*is_finishing; std::this_thread::sleep_for(file_read_interval))
      copy_appended_text(source.get(), offset, destination.get());
    copy_appended_text(source.get(), offset, destination.get());
  }).detach();
  return true;
}

os::FileDescriptor JobOutput::start_relay(int stream) {
  os::Pipe ends = ::isatty(stream) != 0 ? open_pseudoterminal(stream) : os::make_pipe();
  const os::FileDescriptor destination = duplicate_descriptor(stream);
  const std::string program = os::get_installation_directory() + "/hangtrap-keeper";
  const auto child = os::spawn(
      {program, {std::string(output_relay_name)}, {}},
      {.streams = {ends.reader.get(), destination.get(), copy_.get_writer()}, .dies_with_parent = false});
  if (!child) throw std::system_error(child.error(), "cannot start " + program);
  return std::move(ends.writer);
}

bool JobOutput::is_complete() const {
  pollfd event{copy_.get_reader(), POLLIN, 0};
  return ::poll(&event, 1, 0) == 1 && event.revents == POLLHUP;
}

}  // namespace hangtrap::harness
