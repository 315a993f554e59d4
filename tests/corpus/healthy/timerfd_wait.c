// The only thread reads a timerfd, without a timeout on the read.
#include <stdint.h>
#include <sys/timerfd.h>

#include "../corpus.h"

int main(void) {
  const int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  const struct itimerspec expiry = {.it_value = {get_healthy_seconds(), 0}};
  uint64_t expiration_count;
  timerfd_settime(timer, 0, &expiry, NULL);
  return read(timer, &expiration_count, sizeof expiration_count) < 0;
}
