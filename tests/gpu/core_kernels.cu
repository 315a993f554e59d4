// Kernels for check_cores.py. Usage: core_kernels MODE [FIRST_RUN]. Runs before FIRST_RUN (by HANGTRAP_RUN)
// use the mode "pass". Every kernel ends by itself. The comments that start with "mark:" identify lines.
#include <unistd.h>

#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <string>

constexpr unsigned long long stuck_duration_ns = 25'000'000'000;

__device__ __forceinline__ bool has_expired(unsigned long long& start, unsigned long long duration_ns) {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  if (start == 0) start = now;
  return now - start >= duration_ns;
}

__device__ __noinline__ void poll_mailbox(const volatile int* mailbox, unsigned long long duration_ns) {
  unsigned long long start = 0;
  while (*mailbox == 0 && !has_expired(start, duration_ns)) continue;  // mark: poll
}

/// One warp of block 5 polls, and the other warps of that block wait for it.
__global__ void gather_rows(int* mailbox, unsigned long long duration_ns) {
  if (blockIdx.x == 5 && threadIdx.x < 32) poll_mailbox(mailbox, duration_ns);
  __syncthreads();  // mark: barrier
  atomicAdd(mailbox + 1, 1);
}

/// One thread of every block polls, on every multiprocessor.
template <class Value>
__global__ void fill_device(Value* mailbox, unsigned long long duration_ns) {
  if (threadIdx.x == 0) poll_mailbox(mailbox, duration_ns);
  __syncthreads();
  atomicAdd(mailbox + 1, 1);
}

__device__ __forceinline__ void check_index(unsigned index, unsigned limit) {
  assert(index < limit);  // mark: assert
}

__global__ void validate_rows(int* mailbox, unsigned limit) {
  check_index(blockIdx.x * blockDim.x + threadIdx.x, limit);
  atomicAdd(mailbox + 1, 1);
}

__global__ void trap_in_block(int* mailbox, unsigned block) {
  if (blockIdx.x == block) __trap();  // mark: trap
  atomicAdd(mailbox + 1, 1);
}

int main(int argument_count, char** arguments) {
  const char* run = std::getenv("HANGTRAP_RUN");
  const bool is_early_run = argument_count > 2 && run != nullptr && std::atoi(run) < std::atoi(arguments[2]);
  const std::string mode = argument_count < 2 || is_early_run ? "pass" : arguments[1];
  int* mailbox = nullptr;
  cudaMalloc(&mailbox, 2 * sizeof(int));
  cudaMemset(mailbox, 0, 2 * sizeof(int));
  gather_rows<<<12, 128>>>(mailbox, mode == "stuck" ? stuck_duration_ns : 1000);
  if (mode == "full") fill_device<<<4096, 256>>>(mailbox, stuck_duration_ns);
  if (mode == "assert") validate_rows<<<4, 64>>>(mailbox, 255);
  if (mode == "trap") trap_in_block<<<4, 64>>>(mailbox, 2);
  std::puts("launched");
  std::fflush(stdout);
  const cudaError_t status = cudaDeviceSynchronize();
  if (mode == "idle") sleep(25);
  int count = 0;
  cudaMemcpy(&count, mailbox + 1, sizeof count, cudaMemcpyDeviceToHost);
  std::printf("%s, count %d\n", cudaGetErrorName(status), count);
  return status == cudaSuccess ? 0 : 3;
}
