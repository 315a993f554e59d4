// Passes a buffer down a chain of queues on several devices. Each copy waits for the event of the one before,
// on another queue, and nothing else orders them.
//
//   c++ -std=c++17 -g -pthread opencl-copy.cpp -lOpenCL

#include <numeric>

#include "../pool.hpp"
#include "opencl.hpp"

namespace {

const scenario::Description description{
    "opencl-copy",
    opencl::runtime,
    "chains transfers by events across queues and devices",
    120,
    {{"size", "auto", scenario::size_value_type, "size of each buffer; auto is at most 16m"},
     {"queues", "2", scenario::count_type, "number of queues per device"},
     {"devices", "all", scenario::all_or_count_type, "number of devices to use"},
     {"iterations", "10", scenario::repetition_type, "number of iterations per run"}}};

struct Link {
  cl_command_queue queue;
  cl_mem buffer;
};

void copy_through_chain(const std::vector<Link>& chain, size_t size, size_t iteration) {
  std::vector<cl_uint> expected(size / 4);
  std::vector<cl_uint> actual(size / 4);
  std::iota(expected.begin(), expected.end(), static_cast<cl_uint>(iteration) * 2654435761U);
  std::vector<cl_event> events(chain.size() + 1);

  scenario::send_heartbeat("enqueue", iteration);
  CL_CHECKED(clEnqueueWriteBuffer, chain[0].queue, chain[0].buffer, CL_FALSE, 0, size, expected.data(), 0,
             nullptr, events.data());
  for (size_t link = 1; link < chain.size(); ++link) {
    // A command can wait for one in another queue only once that queue has been flushed.
    CL_CHECKED(clFlush, chain[link - 1].queue);
    CL_CHECKED(clEnqueueCopyBuffer, chain[link].queue, chain[link - 1].buffer, chain[link].buffer, 0, 0, size,
               1, &events[link - 1], &events[link]);
  }
  CL_CHECKED(clFlush, chain.back().queue);
  CL_CHECKED(clEnqueueReadBuffer, chain[0].queue, chain.back().buffer, CL_FALSE, 0, size, actual.data(), 1,
             &events[chain.size() - 1], &events.back());

  scenario::send_heartbeat("wait", iteration);
  CL_CHECKED(clWaitForEvents, 1, &events.back());
  const auto mismatch = std::mismatch(expected.begin(), expected.end(), actual.begin()).first;
  if (mismatch != expected.end()) scenario::fail("wrong data at byte ", (mismatch - expected.begin()) * 4);
  for (cl_event event : events) CL_CHECKED(clReleaseEvent, event);
}

}  // namespace

int main(int argc, char** argv) {
  const scenario::Settings settings(description, argc, argv);
  scenario::send_heartbeat("start", 0);
  const std::vector<cl_device_id> devices = settings.select_devices(opencl::find_devices());
  for (cl_device_id device : devices) scenario::print_line("device: ", opencl::get_device_name(device));
  settings.exit_if_check_only();
  const size_t link_count = devices.size() * settings.get_count("queues");
  const size_t size =
      scenario::choose_buffer_size(settings,
                                   {opencl::get_info<cl_ulong>(devices[0], CL_DEVICE_GLOBAL_MEM_SIZE),
                                    opencl::uses_host_memory(devices[0])},
                                   16 * scenario::MiB, link_count + 2);
  const auto max_allocation_size = opencl::get_info<cl_ulong>(devices[0], CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  if (size > max_allocation_size)
    scenario::skip("the device allows buffers of up to ", max_allocation_size / scenario::MiB, " MiB");

  cl_context context = CL_CREATE(clCreateContext, nullptr, static_cast<cl_uint>(devices.size()),
                                 devices.data(), nullptr, nullptr);
  std::vector<Link> chain;
  for (size_t link = 0; link < link_count; ++link)
    chain.push_back(
        {opencl::make_queue(context, devices[link % devices.size()]), opencl::make_buffer(context, size)});
  for (size_t iteration = 1; iteration <= settings.get_count("iterations"); ++iteration)
    copy_through_chain(chain, size, iteration);

  scenario::send_heartbeat("release", settings.get_count("iterations"));
  for (const Link& link : chain) {
    CL_CHECKED(clFinish, link.queue);
    CL_CHECKED(clReleaseMemObject, link.buffer);
    CL_CHECKED(clReleaseCommandQueue, link.queue);
  }
  CL_CHECKED(clReleaseContext, context);
}
