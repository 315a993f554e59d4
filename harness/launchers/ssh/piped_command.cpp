#include "harness/launchers/ssh/piped_command.hpp"

#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>

#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"

namespace hangtrap::harness::ssh {
namespace {

constexpr size_t max_error_size = 16 * os::KiB;
/// A proxy or a connection master can keep standard error open after ssh has exited.
constexpr Duration error_drain_timeout = 1s;

os::FileDescriptor create_input_file(std::string_view content) {
  os::FileDescriptor file(::memfd_create("hangtrap-request", MFD_CLOEXEC));
  if (!file) throw std::system_error(os::get_last_error(), "cannot create the request");
  os::write_all(file.get(), content, "the request");
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

/// Closes `reader` at end of file.
void append_available_bytes(os::FileDescriptor& reader, std::string& text) {
  char chunk[64 * os::KiB];
  const ssize_t count = ::read(reader.get(), chunk, sizeof chunk);
  if (count > 0) text.append(chunk, static_cast<size_t>(count));
  if (count == 0 || (count < 0 && errno != EINTR)) reader = {};
}

}  // namespace

PipedOutput run_piped_command(const os::Command& command, std::string_view input, Deadline deadline,
                              size_t output_limit) {
  os::Pipe output_pipe = os::make_pipe();
  os::Pipe error_pipe = os::make_pipe();
  const auto child = os::spawn(command, {.streams = {create_input_file(input).get(), output_pipe.writer.get(),
                                                     error_pipe.writer.get()},
                                         .deadline = deadline});
  if (!child) throw std::system_error(child.error(), "cannot run " + command.executable);
  output_pipe.writer = {};
  error_pipe.writer = {};

  PipedOutput output;
  while ((output_pipe.reader || error_pipe.reader) && output.text.size() < output_limit) {
    if (!output_pipe.reader) deadline = std::min(deadline, make_deadline(error_drain_timeout));
    pollfd events[] = {{output_pipe.reader.get(), POLLIN, 0}, {error_pipe.reader.get(), POLLIN, 0}};
    if (Clock::now() >= deadline || !os::wait_for_any_event(events, deadline)) {
      output.timed_out = static_cast<bool>(output_pipe.reader);
      break;
    }
    if (events[0].revents != 0) append_available_bytes(output_pipe.reader, output.text);
    if (events[1].revents != 0) append_available_bytes(error_pipe.reader, output.errors);
    output.errors.erase(0, output.errors.size() - std::min(output.errors.size(), max_error_size));
  }
  ::kill(-*child, SIGKILL);
  os::run_with_timeout(1s, [pid = *child] { return ::waitpid(pid, nullptr, 0); });
  return output;
}

}  // namespace hangtrap::harness::ssh
