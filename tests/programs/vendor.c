// Emulates a vendor library: an exported function that waits in a function that is not exported.
#include <unistd.h>

static volatile int turns;

void vendor_neighbour(void) {
  turns = 0;
}

__attribute__((noinline)) static void vendor_internal(void (*callback)(void)) {
  callback();
  ++turns;
}

void vendor_wait(void (*callback)(void)) {
  vendor_internal(callback);
  ++turns;
}
