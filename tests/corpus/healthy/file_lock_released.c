// A child waits for a file lock that its parent releases after a sleep.
#include "../corpus.h"

int main(void) {
  const int database = open("database", O_CREAT | O_RDWR, 0600);
  if (lockf(database, F_LOCK, 0) != 0) return 1;
  if (fork() == 0) return lockf(database, F_LOCK, 0) != 0;
  sleep(get_healthy_seconds());
  close(database);
  wait(NULL);
}
