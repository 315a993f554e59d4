// A GPU runtime that is built without a symbol table: a helper thread, and the exported call WAIT_FUNCTION,
// which never returns.
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

static void (*helper_callback)(void);
static sem_t pending_work;
static volatile int is_gpu_idle;

static void* run_helper(void* name) {
  pthread_setname_np(pthread_self(), name);
  if (helper_callback != NULL) helper_callback();
  sem_wait(&pending_work);
  return NULL;
}

/// The thread calls `callback`, unless it is null, and then waits for work.
void start_helper_thread(char* name, void (*callback)(void)) {
  helper_callback = callback;
  sem_init(&pending_work, 0, 0);
  pthread_t thread;
  pthread_create(&thread, NULL, run_helper, name);
}

static void poll_gpu(void) {
  while (!is_gpu_idle) continue;
}

void WAIT_FUNCTION(void) {
  puts("ready");
  fflush(stdout);
  poll_gpu();
}
