// Signal race: SIGCHLD arrives after the child_exited check and before select(), which then blocks with no
// timeout. https://github.com/QubesOS/qubes-issues/issues/241
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>
#include <csignal>
#include <cstdio>
#include <string>

static volatile std::sig_atomic_t child_exited = 0;

static void handle_sigchld(int) {
  child_exited = 1;
}

static int run_command(int output_descriptor) {
  if (write(output_descriptor, "started\n", 8) != 8) return 1;
  std::string report;
  for (int row = 0; row < 10000; ++row) report += std::to_string(row * 0.125);
  return report.empty() ? 1 : 0;
}

int main() {
  struct sigaction action {};
  action.sa_handler = handle_sigchld;
  action.sa_flags = SA_RESTART | SA_NOCLDSTOP;
  // The agent keeps both ends of the channel open for subsequent commands.
  int channel[2];
  if (sigaction(SIGCHLD, &action, nullptr) != 0 || pipe(channel) != 0) {
    std::perror("sigaction or pipe");
    return 1;
  }
  const pid_t child_pid = fork();
  if (child_pid < 0) return 1;
  if (child_pid == 0) _exit(run_command(channel[1]));

  std::string output;
  while (!child_exited) {
    fd_set read_set;
    FD_ZERO(&read_set);
    FD_SET(channel[0], &read_set);
    if (select(channel[0] + 1, &read_set, nullptr, nullptr, nullptr) <= 0) continue;
    char buffer[256];
    const ssize_t byte_count = read(channel[0], buffer, sizeof buffer);
    if (byte_count > 0) output.append(buffer, static_cast<std::size_t>(byte_count));
  }
  int exit_status = 0;
  return waitpid(child_pid, &exit_status, 0) == child_pid && exit_status == 0 ? 0 : 1;
}
