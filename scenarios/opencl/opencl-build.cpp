// Creates contexts and queues on several devices, builds and runs kernels from several threads, and releases
// everything, in a loop. Runtimes have hung in clBuildProgram under this load.
//
//   c++ -std=c++17 -g -pthread opencl-build.cpp -lOpenCL

#include "opencl.hpp"

namespace {

const scenario::Description description{
    "opencl-build",
    opencl::runtime,
    "builds, runs and releases kernels on several devices concurrently",
    120,
    {{"devices", "all", scenario::all_or_count_type, "number of devices to use"},
     {"threads", "2", scenario::count_type, "number of building threads, distributed over the devices"},
     {"iterations", "2", scenario::repetition_type, "number of iterations per run"},
     {"defines", "40", scenario::count_type, "-D options in each build"},
     {"contexts",
      "shared",
      {"choice", "shared|separate", "shared or separate"},
      "one context for all devices, or one per device"},
     {"kernel", "", scenario::file_type, "an additional OpenCL C file; it is built but not run"},
     {"options", "", scenario::text_type, "additional build options"},
     {"cache", "off", scenario::on_off_type, "the runtime's compiler cache"}}};

struct Job {
  cl_context context;
  cl_device_id device;
  size_t device_index;
  size_t iteration;
  /// Unique to each build, to prevent compiler cache hits.
  cl_uint salt;
};

cl_program build_program(const Job& job, const std::string& source, const std::string& options) {
  scenario::send_heartbeat("build", job.iteration);
  const char* text = source.c_str();
  cl_program program = CL_CREATE(clCreateProgramWithSource, job.context, 1U, &text, nullptr);
  const cl_int status = clBuildProgram(program, 1, &job.device, options.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    std::string log(1 << 20, '\0');
    clGetProgramBuildInfo(program, job.device, CL_PROGRAM_BUILD_LOG, log.size() - 1, log.data(), nullptr);
    scenario::print_line(log.c_str());
  }
  opencl::check_status(status, "clBuildProgram");
  return program;
}

void build_and_run(const scenario::Settings& settings, const Job& job) {
  std::string options = settings["options"];
  std::string source = "kernel void add_terms(global uint* out) { uint i = get_global_id(0); out[i] = i * 3u";
  cl_uint offset = 0;
  for (cl_uint index = 0; index < settings.get_count("defines"); ++index) {
    options += scenario::concatenate(" -DTERM_", index, '=', job.salt + index, 'u');
    source += scenario::concatenate(" + TERM_", index);
    offset += job.salt + index;
  }
  cl_command_queue queue = opencl::make_queue(job.context, job.device);
  if (!settings["kernel"].empty())
    CL_CHECKED(clReleaseProgram, build_program(job, settings.read_file_parameter("kernel"), options));
  cl_program program = build_program(job, source + "; }", options);

  scenario::send_heartbeat("run", job.iteration);
  const size_t global_size = scenario::work_item_count;
  std::vector<cl_uint> results(global_size);
  const size_t size = global_size * sizeof(cl_uint);
  cl_kernel kernel = CL_CREATE(clCreateKernel, program, "add_terms");
  cl_mem buffer = opencl::make_buffer(job.context, size);
  CL_CHECKED(clSetKernelArg, kernel, 0, sizeof(cl_mem), &buffer);
  CL_CHECKED(clEnqueueNDRangeKernel, queue, kernel, 1, nullptr, &global_size, nullptr, 0, nullptr, nullptr);
  CL_CHECKED(clEnqueueReadBuffer, queue, buffer, CL_TRUE, 0, size, results.data(), 0, nullptr, nullptr);
  CL_CHECKED(clFinish, queue);
  scenario::verify_results(results.data(), offset, job.device_index);

  CL_CHECKED(clReleaseMemObject, buffer);
  CL_CHECKED(clReleaseKernel, kernel);
  CL_CHECKED(clReleaseProgram, program);
  CL_CHECKED(clReleaseCommandQueue, queue);
}

void run_iteration(const scenario::Settings& settings, size_t iteration) {
  scenario::send_heartbeat("create", iteration);
  const std::vector<cl_device_id> devices = settings.select_devices(opencl::find_devices());
  const size_t devices_per_context = settings["contexts"] == "shared" ? devices.size() : 1;
  std::vector<cl_context> contexts;
  for (size_t first = 0; first < devices.size(); first += devices_per_context) {
    contexts.push_back(CL_CREATE(clCreateContext, nullptr, static_cast<cl_uint>(devices_per_context),
                                 &devices[first], nullptr, nullptr));
  }
  // Every device gets a job, and so does every thread.
  const size_t job_count = std::max(settings.get_count("threads"), devices.size());
  scenario::run_in_parallel(settings.get_count("threads"), job_count, [&](size_t job) {
    const size_t device = job % devices.size();
    const auto salt = static_cast<cl_uint>(iteration * job_count + job);
    build_and_run(settings,
                  {contexts[device / devices_per_context], devices[device], device, iteration, salt});
  });
  scenario::send_heartbeat("release", iteration);
  for (cl_context context : contexts) CL_CHECKED(clReleaseContext, context);
}

}  // namespace

int main(int argc, char** argv) {
  const scenario::Settings settings(description, argc, argv);
  if (settings["cache"] == "off") scenario::disable_compiler_caches();
  scenario::send_heartbeat("start", 0);
  for (cl_device_id device : settings.select_devices(opencl::find_devices()))
    scenario::print_line("device: ", opencl::get_device_name(device));
  settings.exit_if_check_only();
  for (size_t iteration = 1; iteration <= settings.get_count("iterations"); ++iteration)
    run_iteration(settings, iteration);
  scenario::send_heartbeat("exit", settings.get_count("iterations"));
}
