// A child holds a POSIX record lock while it polls forever, and its parent waits for that lock.
#include "../corpus.h"

int main(void) {
  int pipe_fds[2];
  char message = 0;
  const int database = open("database", O_CREAT | O_RDWR, 0600);
  if (pipe(pipe_fds) != 0) return 1;
  if (fork() == 0) {
    mark_root_cause();
    if (lockf(database, F_LOCK, 0) != 0 || write(pipe_fds[1], &message, 1) != 1) return 1;
    while (access("commit", F_OK) != 0) usleep(50000);  // root cause
    return 0;
  }
  return read(pipe_fds[0], &message, 1) != 1 || lockf(database, F_LOCK, 0) != 0;
}
