// A parent and its child each wait for the other to send first.
#include <sys/socket.h>

#include "../corpus.h"

int main(void) {
  int sockets[2];
  char message;
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) != 0) return 1;
  mark_root_cause();
  if (fork() == 0) {
    close(sockets[0]);
    return read(sockets[1], &message, 1) != 1;  // root cause
  }
  close(sockets[1]);
  return recv(sockets[0], &message, 1, 0) != 1;  // root cause
}
