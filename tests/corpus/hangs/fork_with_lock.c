// A child is forked while another thread holds a mutex.
#include "../corpus.h"

static pthread_mutex_t runtime = PTHREAD_MUTEX_INITIALIZER;
static sem_t held;

static void* serve(void* unused) {
  pthread_mutex_lock(&runtime);
  sem_post(&held);
  BLOCK_FOREVER();
  return unused;
}

int main(void) {
  sem_init(&held, 0, 0);
  start_thread(serve, NULL);
  sem_wait(&held);
  if (fork() != 0) return wait(NULL) < 0;
  mark_root_cause();
  pthread_mutex_lock(&runtime);  // root cause
}
