#pragma once

#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>

/// Returns a TCP socket that listens on an ephemeral loopback port.
static inline int listen_on_loopback(void) {
  const struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (bind(listener, (const struct sockaddr*)&address, sizeof address) != 0 || listen(listener, 1) != 0)
    abort();
  return listener;
}
