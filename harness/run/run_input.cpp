#include "harness/run/run_input.hpp"

#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"
#include "os/files/stalled_file_system.hpp"

namespace hangtrap::harness {
namespace {

constexpr Duration input_open_timeout = 10s;

}  // namespace

os::Result<os::FileDescriptor> open_run_input(const std::string& path) {
  if (path.empty() || path == "/dev/null") return os::open_for_reading("/dev/null");
  // While the file system is not responding, at most one thread is left blocked on it.
  static std::weak_ptr<int> blocked_open_token;
  static std::mutex open_mutex;
  const std::lock_guard lock(open_mutex);
  if (blocked_open_token.expired()) {
    const auto token = std::make_shared<int>();
    if (auto file =
            os::run_with_timeout(input_open_timeout, [path, token] { return os::open_regular_file(path); }))
      return std::move(*file);
    blocked_open_token = token;
  }
  return os::make_stalled_file_system_error();
}

}  // namespace hangtrap::harness
