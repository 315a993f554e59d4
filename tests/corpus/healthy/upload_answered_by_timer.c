// The main thread waits without a timeout for a thread that sleeps until a known time.
#include "../corpus.h"

static sem_t uploaded;

static void* acknowledge_upload(void* unused) {
  sleep(get_healthy_seconds());
  sem_post(&uploaded);
  return unused;
}

int main(void) {
  sem_init(&uploaded, 0, 0);
  start_thread(acknowledge_upload, NULL);
  sem_wait(&uploaded);
}
