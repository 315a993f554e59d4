// It writes a large file slowly, and prints nothing.
#include "../corpus.h"

int main(void) {
  static char block[1 << 20];
  const int file = open("checkpoint", O_CREAT | O_WRONLY, 0600);
  while (is_before_deadline() && pwrite(file, block, sizeof block, 0) > 0) usleep(100000);
}
