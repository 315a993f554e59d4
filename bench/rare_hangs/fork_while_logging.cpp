// The process forks while another thread may hold the log's mutex, and the child logs.
#include <sys/wait.h>
#include <unistd.h>

#include <mutex>
#include <thread>

namespace {

std::mutex log_mutex;
long line_count = 0;

void log_line() {
  const std::lock_guard lock(log_mutex);
  ++line_count;
}

}  // namespace

int main() {
  const std::jthread monitor([] {
    for (int sample = 0; sample < 10; ++sample) {
      log_line();
      usleep(200);
    }
  });
  usleep(1000);
  const pid_t child = fork();
  if (child == 0) {
    log_line();
    _exit(0);
  }
  return waitpid(child, nullptr, 0) == child ? 0 : 1;
}
