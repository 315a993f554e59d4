// It fails if a large read or write ever comes back short, as one does when its thread is stopped.
#include "../corpus.h"

static char block[8 << 20];
static int pipe_fds[2];

static void* read_urandom(void* unused) {
  const int source = open("/dev/urandom", O_RDONLY);
  while (read(source, block, sizeof block) == sizeof block) continue;
  exit(1);
  return unused;
}

static void* drain_pipe(void* unused) {
  for (char part[1 << 16]; read(pipe_fds[0], part, sizeof part) > 0;) continue;
  return unused;
}

int main(void) {
  if (pipe(pipe_fds) != 0) return 1;
  start_thread(read_urandom, NULL);
  start_thread(drain_pipe, NULL);
  while (is_before_deadline()) {
    if (write(pipe_fds[1], block, sizeof block) != sizeof block) return 1;
  }
}
