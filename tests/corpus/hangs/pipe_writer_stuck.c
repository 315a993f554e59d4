// A parent reads a pipe whose writer, a child, locks a mutex twice.
#include "../corpus.h"

static pthread_mutex_t output_mutex = PTHREAD_MUTEX_INITIALIZER;

int main(void) {
  int pipe_fds[2];
  char result = 0;
  if (pipe(pipe_fds) != 0) return 1;
  if (fork() == 0) {
    mark_root_cause();
    pthread_mutex_lock(&output_mutex);
    pthread_mutex_lock(&output_mutex);  // root cause
    return write(pipe_fds[1], &result, 1) != 1;
  }
  close(pipe_fds[1]);
  return read(pipe_fds[0], &result, 1) != 1;
}
