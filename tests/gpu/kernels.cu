// CUDA C++ programs for scripts/check-nvidia-gpu. Every kernel ends by itself within 30 s.
//   kernels stuck|healthy|event|results|launches
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <string>
#include <thread>

#define CHECK(call)                                                                         \
  if (const cudaError_t status = (call); status != cudaSuccess) {                           \
    std::printf("line %d returned %s\n", __LINE__, cudaGetErrorName(status)), std::exit(1); \
  }

constexpr int64_t millisecond = 1'000'000;

__device__ int64_t read_nanoseconds() {
  int64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

__device__ __noinline__ bool wait_for_flag(const volatile int* flag, int64_t timeout) {
  for (const int64_t start = read_nanoseconds(); *flag == 0 && read_nanoseconds() - start < timeout;) {
  }
  return *flag != 0;
}

__global__ void exchange_halo(const int* flag, int64_t timeout) {
  if (threadIdx.x == 0) wait_for_flag(flag, timeout);
  __syncthreads();
}

__global__ void relax_cells(unsigned* cells) {
  cells[threadIdx.x] = cells[threadIdx.x] * 31 + threadIdx.x;
}

/// Stores in flags[1] whether the dependent launch started while this kernel was running.
__global__ void await_dependent(int* flags) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
  flags[1] = wait_for_flag(flags, 500 * millisecond);
#endif
}

__global__ void signal_primary(volatile int* flags) {
  flags[0] = 1;
}

__global__ void do_nothing() {}

namespace {

template <class Element>
Element* allocate_zeroed(size_t count) {
  Element* memory = nullptr;
  CHECK(cudaMalloc(&memory, count * sizeof(Element)));
  CHECK(cudaMemset(memory, 0, count * sizeof(Element)));
  return memory;
}

void print_checksum(const char* label, const unsigned* cells) {
  unsigned host_cells[128];
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpy(host_cells, cells, sizeof host_cells, cudaMemcpyDeviceToHost));
  unsigned checksum = 0;
  for (const unsigned cell : host_cells) checksum = checksum * 33 + cell;
  std::printf("result %s %u\n", label, checksum);
}

/// With the fill, 212 of 600 commands complete.
void run_stuck_queue(int* flag, unsigned* cells) {
  for (int index = 2; index < 600; ++index) {
    const int64_t timeout = index == 212 ? 25'000 * millisecond : millisecond;
    if (index % 2 == 0) exchange_halo<<<8, 128>>>(flag, timeout);  // stuck launch
    if (index % 2 == 1) relax_cells<<<1, 128>>>(cells);
  }
}

void run_blocked_stream(int* flag, unsigned* cells) {
  cudaStream_t producer, consumer;
  cudaEvent_t event;
  CHECK(cudaStreamCreate(&producer));
  CHECK(cudaStreamCreate(&consumer));
  CHECK(cudaEventCreate(&event));
  exchange_halo<<<8, 128, 0, producer>>>(flag, 25'000 * millisecond);
  CHECK(cudaEventRecord(event, producer));
  CHECK(cudaStreamWaitEvent(consumer, event));
  relax_cells<<<1, 128, 0, consumer>>>(cells);
  CHECK(cudaStreamSynchronize(consumer));
}

void print_capture_result(unsigned* cells) {
  cudaStream_t origin, branch;
  cudaEvent_t event;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaStreamCreate(&origin));
  CHECK(cudaStreamCreate(&branch));
  CHECK(cudaEventCreate(&event));
  relax_cells<<<1, 128, 0, branch>>>(cells);
  CHECK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
  relax_cells<<<1, 128, 0, origin>>>(cells);
  CHECK(cudaEventRecord(event, origin));
  CHECK(cudaStreamWaitEvent(branch, event));
  relax_cells<<<1, 64, 0, branch>>>(cells);
  CHECK(cudaEventRecord(event, branch));
  CHECK(cudaStreamWaitEvent(origin, event));
  CHECK(cudaStreamEndCapture(origin, &graph));
  size_t node_count = 0;
  CHECK(cudaGraphGetNodes(graph, nullptr, &node_count));
  std::printf("result graph-nodes %zu\n", node_count);
  CHECK(cudaGraphInstantiate(&executable, graph));
  CHECK(cudaStreamSynchronize(branch));
  for (int replay = 0; replay < 10; ++replay) CHECK(cudaGraphLaunch(executable, origin));
  print_checksum("graph", cells);
}

void print_dependent_launch_result() {
  int* flags = allocate_zeroed<int>(2);
  cudaStream_t stream;
  CHECK(cudaStreamCreate(&stream));
  cudaLaunchAttribute attribute{cudaLaunchAttributeProgrammaticStreamSerialization};
  attribute.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t configuration{1, 1, 0, stream, &attribute, 1};
  await_dependent<<<1, 1, 0, stream>>>(flags);
  CHECK(cudaLaunchKernelEx(&configuration, signal_primary, flags));
  int has_overlapped = 0;
  CHECK(cudaMemcpy(&has_overlapped, flags + 1, sizeof has_overlapped, cudaMemcpyDeviceToHost));
  std::printf("result dependent-launch-overlaps %d\n", has_overlapped);
}

void print_results(unsigned* cells) {
  print_capture_result(cells);
  print_dependent_launch_result();
  std::thread([cells] {
    void* arguments[] = {const_cast<unsigned**>(&cells)};
    for (int index = 0; index < 5000; ++index)
      CHECK(cudaLaunchCooperativeKernel(relax_cells, 1, 128, arguments, 0, cudaStreamPerThread));
    CHECK(cudaStreamSynchronize(cudaStreamPerThread));
    std::printf("result idle-stream %s\n", cudaGetErrorName(cudaStreamQuery(cudaStreamPerThread)));
  }).join();
  print_checksum("per-thread-stream", cells);
  relax_cells<<<1, 4096>>>(cells);
  std::printf("result invalid-launch %s\n", cudaGetErrorName(cudaGetLastError()));
}

/// For each line on stdin, prints the nanoseconds per launch.
void measure_launches() {
  constexpr int launch_count = 20'000;
  for (std::string line; std::getline(std::cin, line);) {
    for (int index = 0; index < launch_count / 4; ++index) do_nothing<<<1, 1>>>();
    CHECK(cudaDeviceSynchronize());
    const auto start = std::chrono::steady_clock::now();
    for (int index = 0; index < launch_count; ++index) do_nothing<<<1, 1>>>();
    CHECK(cudaDeviceSynchronize());
    const std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
    std::cout << elapsed.count() / launch_count << std::endl;
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  // Loading a kernel lazily would wait for the running ones.
  setenv("CUDA_MODULE_LOADING", "EAGER", 1);
  int* flag = allocate_zeroed<int>(1);
  unsigned* cells = allocate_zeroed<unsigned>(128);
  if (mode == "stuck") run_stuck_queue(flag, cells);
  if (mode == "event") run_blocked_stream(flag, cells);
  for (int index = 0; mode == "healthy" && index < 600; ++index)
    exchange_halo<<<8, 128>>>(flag, 25 * millisecond);
  if (mode == "results") print_results(cells);
  if (mode == "launches") measure_launches();
  CHECK(cudaDeviceSynchronize());
}
