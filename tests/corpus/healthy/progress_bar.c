// Its progress overwrites one line, and names an error that is only a metric.
#include "../corpus.h"

int main(void) {
  for (int step = 1; is_before_deadline(); ++step, usleep(100000))
    fprintf(stderr, "\rstep %d error %f", step, 1.0 / step);
}
