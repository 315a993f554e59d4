// Its progress stays in a stdio buffer.
#include "../corpus.h"

int main(void) {
  for (int step = 0; is_before_deadline(); ++step, usleep(200000)) printf("step %d\n", step);
}
