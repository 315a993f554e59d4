#include "cli/terminal.hpp"

#include <unistd.h>

#include "evidence/quoting.hpp"
#include "os/files/standard_streams.hpp"

namespace hangtrap::cli {
namespace {

constexpr Duration stream_timeout = 10s;

}  // namespace

bool is_terminal(int stream) {
  const char* terminal_type = std::getenv("TERM");
  return ::isatty(stream) != 0 && (terminal_type == nullptr || std::string_view(terminal_type) != "dumb");
}

reports::TextWriter make_stdout_writer() {
  const char* no_color = std::getenv("NO_COLOR");
  const bool use_color = is_terminal(STDOUT_FILENO) && (no_color == nullptr || *no_color == '\0');
  return reports::TextWriter(use_color ? reports::ColorMode::colored : reports::ColorMode::plain);
}

void print_result(std::string_view text) {
  const std::error_code error =
      os::write_to_stream(STDOUT_FILENO, text, stream_timeout, os::SlowReaderPolicy::wait);
  // EIO is a terminal that has hung up.
  if (error && error != std::errc::broken_pipe && error != std::errc::io_error)
    throw std::system_error(error, "cannot write the result");
}

void log_message(std::string_view line) {
  os::write_to_stream(STDERR_FILENO, escape_unprintable(line) + '\n', stream_timeout);
}

std::string quote_path_argument(const std::string& path) {
  return quote_for_shell(path.starts_with('-') ? "./" + path : path);
}

}  // namespace hangtrap::cli
