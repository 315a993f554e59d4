// Creates contexts and queues on several GPUs, builds and runs modules from several threads, and destroys
// everything, in a loop.
//
//   c++ -std=c++17 -g -pthread ze-build.cpp -lze_loader -ldl

#include "level_zero.hpp"
#include "spirv_kernel.hpp"

namespace {

const scenario::Description description{
    "ze-build",
    ze::runtime,
    "builds, runs and destroys modules on several GPUs concurrently",
    120,
    {{"devices", "all", scenario::all_or_count_type, "number of GPUs to use"},
     {"threads", "2", scenario::count_type, "number of building threads, distributed over the GPUs"},
     {"iterations", "10", scenario::repetition_type, "number of iterations per run"},
     {"contexts",
      "shared",
      {"choice", "shared|separate", "shared or separate"},
      "one context for all GPUs, or one per GPU"},
     {"kernel", "", scenario::file_type, "an additional SPIR-V or native module; it is built but not run"},
     {"options", "", scenario::text_type, "additional build options"},
     {"cache", "off", scenario::on_off_type, "the driver's compiler cache"}}};

struct Job {
  ze_context_handle_t context;
  ze_device_handle_t device;
  size_t device_index;
  size_t iteration;
  /// Unique to each build, to prevent compiler cache hits.
  uint32_t salt;
};

ze_module_handle_t build_module(const Job& job, const std::string& code, const std::string& options) {
  scenario::send_heartbeat("build", job.iteration);
  const bool is_spirv = code.compare(0, 4, "\x03\x02\x23\x07") == 0;
  const ze_module_desc_t module_description{ZE_STRUCTURE_TYPE_MODULE_DESC,
                                            nullptr,
                                            is_spirv ? ZE_MODULE_FORMAT_IL_SPIRV : ZE_MODULE_FORMAT_NATIVE,
                                            code.size(),
                                            reinterpret_cast<const uint8_t*>(code.data()),
                                            options.c_str()};
  ze_module_handle_t module = nullptr;
  ze_module_build_log_handle_t log = nullptr;
  const ze_result_t status = zeModuleCreate(job.context, job.device, &module_description, &module, &log);
  if (size_t size = 0; status != ZE_RESULT_SUCCESS && log != nullptr &&
                       zeModuleBuildLogGetString(log, &size, nullptr) == ZE_RESULT_SUCCESS) {
    std::string text(size, '\0');
    ZE_CHECKED(zeModuleBuildLogGetString, log, &size, text.data());
    scenario::print_line(text.c_str());
  }
  ze::check_status(status, "zeModuleCreate");
  ZE_CHECKED(zeModuleBuildLogDestroy, log);
  return module;
}

void build_and_run(const scenario::Settings& settings, const Job& job) {
  ze::Queue queue(job.context, job.device);
  if (!settings["kernel"].empty())
    ZE_CHECKED(zeModuleDestroy,
               build_module(job, settings.read_file_parameter("kernel"), settings["options"]));
  const std::vector<uint32_t> words = ze::assemble_spirv_kernel(job.salt);
  ze_module_handle_t module =
      build_module(job, {reinterpret_cast<const char*>(words.data()), words.size() * 4}, settings["options"]);

  scenario::send_heartbeat("run", job.iteration);
  constexpr uint32_t group_size = 32;
  constexpr size_t size = scenario::work_item_count * sizeof(uint32_t);
  const ze_kernel_desc_t name{ZE_STRUCTURE_TYPE_KERNEL_DESC, nullptr, 0, "add"};
  ze_kernel_handle_t kernel = nullptr;
  void* buffer = ze::allocate_on_device(job.context, job.device, size);
  uint32_t* results = ze::allocate_on_host(job.context, size);
  ZE_CHECKED(zeKernelCreate, module, &name, &kernel);
  ZE_CHECKED(zeKernelSetGroupSize, kernel, group_size, 1, 1);
  ZE_CHECKED(zeKernelSetArgumentValue, kernel, 0, sizeof buffer, &buffer);
  queue.launch_kernel(kernel, {scenario::work_item_count / group_size, 1, 1});
  queue.copy_memory(results, buffer, size);
  scenario::verify_results(results, job.salt, job.device_index);

  ZE_CHECKED(zeMemFree, job.context, results);
  ZE_CHECKED(zeMemFree, job.context, buffer);
  ZE_CHECKED(zeKernelDestroy, kernel);
  ZE_CHECKED(zeModuleDestroy, module);
}

void run_iteration(const scenario::Settings& settings, const ze::Gpus& gpus, size_t iteration) {
  scenario::send_heartbeat("create", iteration);
  std::vector<ze_context_handle_t> contexts(settings["contexts"] == "shared" ? 1 : gpus.devices.size());
  for (ze_context_handle_t& context : contexts) context = ze::make_context(gpus.driver);
  // Every GPU gets a job, and so does every thread.
  const size_t job_count = std::max(settings.get_count("threads"), gpus.devices.size());
  scenario::run_in_parallel(settings.get_count("threads"), job_count, [&](size_t job) {
    const size_t device = job % gpus.devices.size();
    const auto salt = static_cast<uint32_t>(iteration * job_count + job);
    build_and_run(settings,
                  {contexts[device % contexts.size()], gpus.devices[device], device, iteration, salt});
  });
  scenario::send_heartbeat("release", iteration);
  for (ze_context_handle_t context : contexts) ZE_CHECKED(zeContextDestroy, context);
}

}  // namespace

int main(int argc, char** argv) {
  const scenario::Settings settings(description, argc, argv);
  if (settings["cache"] == "off") scenario::disable_compiler_caches();
  scenario::send_heartbeat("start", 0);
  ze::Gpus gpus = ze::find_gpus();
  gpus.devices = settings.select_devices(gpus.devices);
  for (ze_device_handle_t device : gpus.devices)
    scenario::print_line("device: ", ze::get_device_properties(device).name);
  settings.exit_if_check_only();
  for (size_t iteration = 1; iteration <= settings.get_count("iterations"); ++iteration)
    run_iteration(settings, gpus, iteration);
  scenario::send_heartbeat("exit", settings.get_count("iterations"));
}
