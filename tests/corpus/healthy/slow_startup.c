// It loads its input silently, and then prints its steps in quick succession.
#include "../corpus.h"

int main(void) {
  static char block[4 << 20];
  const int input = open("/dev/zero", O_RDONLY);
  while (is_before_deadline() && read(input, block, sizeof block) > 0) usleep(50000);
  for (int step = 0; step < 5; ++step) printf("step %d\n", step);
}
