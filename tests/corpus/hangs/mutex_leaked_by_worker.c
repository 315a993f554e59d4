// A worker returns to its queue without releasing a mutex, and the next request blocks on that mutex.
#include "../corpus.h"

static pthread_mutex_t table_mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t request_queued[3];
static sem_t request_completed;

__attribute__((noinline)) static void handle_request(long worker_index) {
  if (worker_index == 1) mark_root_cause();
  pthread_mutex_lock(&table_mutex);  // root cause
  if (worker_index != 0) pthread_mutex_unlock(&table_mutex);
}

static void* serve_requests(void* queue) {
  while (sem_wait(queue) == 0) {
    handle_request((sem_t*)queue - request_queued);
    sem_post(&request_completed);
  }
  return NULL;
}

int main(void) {
  sem_init(&request_completed, 0, 0);
  for (int index = 0; index < 3; ++index) sem_init(&request_queued[index], 0, 0);
  for (int index = 0; index < 3; ++index) start_thread(serve_requests, &request_queued[index]);
  for (int index = 0; index < 3; ++index) {
    sem_post(&request_queued[index]);
    sem_wait(&request_completed);
  }
}
