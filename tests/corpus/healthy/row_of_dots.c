// Its progress has no line ends.
#include "../corpus.h"

int main(void) {
  for (; is_before_deadline(); usleep(200000)) fputc('.', stderr);
}
