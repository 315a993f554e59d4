// A child is stopped, and later continued.
#include <signal.h>

#include "../corpus.h"

int main(void) {
  const pid_t child = fork();
  if (child == 0) return raise(SIGSTOP);
  while (is_before_deadline()) usleep(100000);
  kill(child, SIGCONT);
  wait(NULL);
}
