// Allocates one large pool, fills all of it, and reads all of it back. OpenCL limits the size of one buffer,
// so a large pool can take more allocations than were asked for.
//
//   c++ -std=c++17 -g -pthread opencl-pool.cpp -lOpenCL

#include "../pool.hpp"
#include "opencl.hpp"

namespace {

const scenario::Description description{"opencl-pool", opencl::runtime,
                                        "allocates one large pool, and fills and verifies all of it", 120,
                                        scenario::pool_parameters};

struct Pool {
  cl_context context;
  cl_command_queue queue;
  std::vector<cl_mem> chunks;
  std::vector<uint32_t> host_buffer;

  void allocate(uint64_t size) { chunks.push_back(opencl::make_buffer(context, size)); }
  void free(size_t chunk) const { CL_CHECKED(clReleaseMemObject, chunks[chunk]); }

  /// Not with clEnqueueFillBuffer, which made NVIDIA's driver 580 fault the GPU at an offset of 8 GiB.
  void fill(const scenario::Block& block) {
    host_buffer.assign(block.size / 4, block.word);
    CL_CHECKED(clEnqueueWriteBuffer, queue, chunks[block.chunk], CL_TRUE, block.offset, block.size,
               host_buffer.data(), 0, nullptr, nullptr);
  }

  const uint32_t* read(const scenario::Block& block) {
    host_buffer.resize(block.size / 4);
    CL_CHECKED(clEnqueueReadBuffer, queue, chunks[block.chunk], CL_TRUE, block.offset, block.size,
               host_buffer.data(), 0, nullptr, nullptr);
    return host_buffer.data();
  }
};

}  // namespace

int main(int argc, char** argv) {
  const scenario::Settings settings(description, argc, argv);
  scenario::send_heartbeat("start", 1);
  cl_device_id device = opencl::find_devices().front();
  scenario::print_line("device: ", opencl::get_device_name(device));
  cl_context context = CL_CREATE(clCreateContext, nullptr, 1U, &device, nullptr, nullptr);
  Pool pool{context, opencl::make_queue(context, device), {}, {}};
  scenario::exercise_pool(
      settings,
      {opencl::get_info<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE), opencl::uses_host_memory(device)},
      opencl::get_info<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE), pool);
  CL_CHECKED(clReleaseCommandQueue, pool.queue);
  CL_CHECKED(clReleaseContext, context);
  scenario::send_heartbeat("exit", 1);
}
