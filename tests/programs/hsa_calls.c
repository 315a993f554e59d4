// Waits for a signal that nothing completes.
#include <hsa/hsa.h>

int main(void) {
  hsa_signal_t signal;
  if (hsa_init() != HSA_STATUS_SUCCESS || hsa_signal_create(1, 0, NULL, &signal) != HSA_STATUS_SUCCESS)
    return 1;
  while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, 1000000, HSA_WAIT_STATE_BLOCKED) != 0)
    continue;
  return 0;
}
