// The program marks a transfer as pending only after it has registered the callback that clears the mark.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <condition_variable>
#include <mutex>
#include <vector>

namespace {

std::mutex mutex;
std::condition_variable transfer_finished;
bool is_pending = false;

void finish_transfer(cl_event, cl_int, void*) {
  const std::lock_guard lock(mutex);
  is_pending = false;
  transfer_finished.notify_all();
}

}  // namespace

int main() {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  if (clGetPlatformIDs(1, &platform, nullptr) != CL_SUCCESS ||
      clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr) != CL_SUCCESS)
    return 77;
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
  const std::vector<char> data(32 << 20);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, data.size(), nullptr, nullptr);
  cl_event event = nullptr;
  clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, data.size(), data.data(), 0, nullptr, &event);
  clSetEventCallback(event, CL_COMPLETE, finish_transfer, nullptr);
  clFlush(queue);
  std::unique_lock lock(mutex);
  is_pending = true;
  transfer_finished.wait(lock, [] { return !is_pending; });
  lock.unlock();
  return clFinish(queue);
}
