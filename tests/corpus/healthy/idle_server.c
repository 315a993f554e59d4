// A server waits in accept() for its first client.
#include "../corpus.h"
#include "../loopback.h"

int main(void) {
  const int listener = listen_on_loopback();
  struct sockaddr_in address;
  socklen_t address_size = sizeof address;
  getsockname(listener, (struct sockaddr*)&address, &address_size);
  if (fork() == 0) {
    close(listener);
    sleep(get_healthy_seconds());
    return connect(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr*)&address, address_size) != 0;
  }
  return accept(listener, NULL, NULL) < 0 || wait(NULL) < 0;
}
