// One sleep with a known end outlasts the hang timeout.
#include "../corpus.h"

int main(void) {
  sleep(get_healthy_seconds());
}
