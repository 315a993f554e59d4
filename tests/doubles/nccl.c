// Gives a process NCCL's file name, its version line, and a GPU synchronization that never returns.
#include <unistd.h>

const char nccl_version_line[] = "NCCL version " NCCL_VERSION " compiled with CUDA 12.8";

void cudaStreamSynchronize(void) {
  for (;;) pause();
}
