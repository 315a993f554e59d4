#include "os/files/stall_guard.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "os/concurrency/deadline.hpp"
#include "os/files/stalled_file_system.hpp"
#include "os/files/standard_streams.hpp"
#include "os/process/front_process.hpp"

namespace hangtrap::os {
namespace {

/// Counts checks instead of elapsed time, because the process can be stopped between checks.
constexpr int max_idle_check_count = 15;
constexpr Duration stall_check_interval = 1s;

void exit_on_stall(const std::stop_token& stop, clockid_t clock, std::string path) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  timespec previous{};
  for (int idle_check_count = 0; idle_check_count < max_idle_check_count;) {
    if (stopped.wait_for(lock, stop, stall_check_interval, [&] { return stop.stop_requested(); })) return;
    timespec cpu_time{};
    ::clock_gettime(clock, &cpu_time);
    idle_check_count =
        cpu_time.tv_sec == previous.tv_sec && cpu_time.tv_nsec == previous.tv_nsec ? idle_check_count + 1 : 0;
    previous = cpu_time;
  }
  std::ranges::replace_if(
      path, [](char character) { return character < ' ' || character > '~'; }, '?');
  write_to_stream(STDERR_FILENO,
                  "hangtrap: " + path + ": " + make_stalled_file_system_error().message() + '\n', 1s);
  exit_without_waiting(2);
}

}  // namespace

StallGuard::StallGuard(const std::string& path) {
  clockid_t clock{};
  ::pthread_getcpuclockid(::pthread_self(), &clock);
  try {
    thread_ = std::jthread(exit_on_stall, clock, path.empty() ? "." : path);
  } catch (const std::system_error&) {
    // An exhausted process limit must not prevent the evidence from being stored.
  }
}

}  // namespace hangtrap::os
