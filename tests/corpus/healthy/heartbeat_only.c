// It prints nothing, and gives a heartbeat.
#include "../corpus.h"

int main(void) {
  FILE* heartbeat_file = fopen(getenv("HANGTRAP_HEARTBEAT"), "w");
  for (; is_before_deadline(); usleep(200000)) dprintf(fileno(heartbeat_file), "solve\n");
}
