// After steady output, it waits silently for a child's reply on a socket.
#include <sys/socket.h>

#include "../corpus.h"

int main(void) {
  int sockets[2];
  char reply = 0;
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) != 0) return 1;
  for (int step = 0; step < 5; ++step, usleep(50000)) dprintf(STDOUT_FILENO, "step %d\n", step);
  if (fork() == 0) {
    sleep(get_healthy_seconds());
    return write(sockets[1], &reply, 1) != 1;
  }
  close(sockets[1]);
  return read(sockets[0], &reply, 1) != 1 || wait(NULL) < 0;
}
