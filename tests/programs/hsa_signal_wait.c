// Waits for a signal that nothing sets. With an argument, a handler first blocks ROCr's event thread.
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

static sem_t handler_started;

static bool block_in_handler(hsa_signal_value_t value, void* argument) {
  (void)value;
  (void)argument;
  sem_post(&handler_started);
  pause();
  return false;
}

int main(int argument_count, char** arguments) {
  (void)arguments;
  hsa_signal_t signal;
  if (hsa_init() != HSA_STATUS_SUCCESS || hsa_signal_create(1, 0, NULL, &signal) != HSA_STATUS_SUCCESS)
    return 2;
  if (argument_count > 1) {
    sem_init(&handler_started, 0, 0);
    if (hsa_amd_signal_async_handler(signal, HSA_SIGNAL_CONDITION_EQ, 1, block_in_handler, NULL) !=
        HSA_STATUS_SUCCESS)
      return 2;
    sem_wait(&handler_started);
  }
  puts("ready");
  fflush(stdout);
  hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED);
  return 0;
}
