// A worker reads a pipe that nobody writes, and the main thread waits for the worker's semaphore.
#include "../corpus.h"

static sem_t received;

static void* receive_message(void* unused) {
  int pipe_fds[2];
  char message;
  mark_root_cause();
  if (pipe(pipe_fds) != 0 || read(pipe_fds[0], &message, 1) != 1) exit(1);  // root cause
  sem_post(&received);
  return unused;
}

int main(void) {
  sem_init(&received, 0, 0);
  start_thread(receive_message, NULL);
  sem_wait(&received);
}
