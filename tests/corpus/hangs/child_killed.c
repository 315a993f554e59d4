// A child is killed before it posts the shared semaphore on which its parent waits.
#include <signal.h>
#include <sys/mman.h>

#include "../corpus.h"

int main(void) {
  sem_t* result_ready = mmap(NULL, sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  sem_init(result_ready, 1, 0);
  if (fork() == 0) {
    raise(SIGKILL);
    return sem_post(result_ready);
  }
  mark_root_cause();
  sem_wait(result_ready);  // root cause
}
