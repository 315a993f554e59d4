// The only thread waits without a timeout for a semaphore that its SIGALRM handler posts.
#include <signal.h>

#include "../corpus.h"

static sem_t alarm_received;

static void handle_alarm(int signal_number) {
  (void)signal_number;
  sem_post(&alarm_received);  // NOLINT(bugprone-signal-handler): POSIX makes it async-signal-safe.
}

int main(void) {
  sem_init(&alarm_received, 0, 0);
  signal(SIGALRM, handle_alarm);
  alarm(get_healthy_seconds());
  while (sem_wait(&alarm_received) != 0) continue;
}
