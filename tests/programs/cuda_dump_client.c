// Waits for the kernel of the test double in cuda_dumps.cpp, and handles its error.

#include <stdio.h>

int cuInit(unsigned flags);
int cuCtxSynchronize(void);

int main(void) {
  if (cuInit(0) != 0) {
    puts("CUDA error: cudaErrorDevicesUnavailable");
    return 2;
  }
  puts("ready");
  fflush(stdout);
  if (cuCtxSynchronize() == 0) return 0;
  puts("CUDA error: device-side assert triggered");
  return 3;
}
