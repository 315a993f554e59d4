// A child fills a pipe that its parent reads only after the child has exited.
#include "../corpus.h"

int main(void) {
  static char payload[1 << 21];
  int pipe_fds[2];
  if (pipe(pipe_fds) != 0) return 1;
  mark_root_cause();
  if (fork() == 0) {
    close(pipe_fds[0]);
    return write(pipe_fds[1], payload, sizeof payload) < 0;  // root cause
  }
  close(pipe_fds[1]);
  wait(NULL);  // root cause
  return read(pipe_fds[0], payload, sizeof payload) < 0;
}
