// A library whose constructor never returns.
#include <unistd.h>

__attribute__((constructor)) static void set_up(void) {
  for (;;) pause();
}
