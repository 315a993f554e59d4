#pragma once

// Opens several devices, builds and runs kernels from several threads, and releases everything, in a loop.

#include "api.hpp"

namespace gpu {

inline scenario::Description describe_build_scenario(
    const char* name, const scenario::Runtime& runtime,
    const std::vector<scenario::Parameter>& vendor_parameters) {
  std::vector<scenario::Parameter> parameters{
      {"devices", "all", scenario::all_or_count_type, "number of devices to use"},
      {"threads", "2", scenario::count_type, "number of building threads, distributed over the devices"},
      {"iterations", "2", scenario::repetition_type, "number of iterations per run"}};
  parameters.insert(parameters.end(), vendor_parameters.begin(), vendor_parameters.end());
  parameters.push_back({"cache", "off", scenario::on_off_type, "the runtime's compiler cache"});
  return {name, runtime, "builds, runs and releases kernels on several devices concurrently", 120,
          parameters};
}

struct Module {
  Handle handle = nullptr;
  /// The code object, for a runtime that may read it until the module is unloaded.
  std::vector<char> image;
};

inline void run_and_verify_kernel(const Api& api, Handle module, uint32_t offset, size_t device_index) {
  constexpr unsigned block_size = 256;
  std::vector<uint32_t> results(scenario::work_item_count);
  const size_t size = results.size() * sizeof(uint32_t);
  Handle function = create_object(api.get_function, module, get_kernel_name(offset).c_str());
  Handle stream = make_stream(api);
  void* buffer = create_object(api.allocate_memory, size);
  void* arguments[] = {&buffer};
  api.launch_kernel(function, scenario::work_item_count / block_size, 1, 1, block_size, 1, 1, 0, stream,
                    arguments, nullptr);
  api.copy_to_host(results.data(), buffer, size, stream);
  api.synchronize_stream(stream);
  scenario::verify_results(results.data(), offset, device_index);
  api.free_memory(buffer);
  api.destroy_stream(stream);
}

/// `Builder` is constructed from the API and the settings. Its build_kernel(offset) and
/// build_user_kernel(file_content) return a module of the current context. Unless `shares_contexts` is set,
/// each job creates its own context.
template <class VendorApi, class Builder>
void run_build_scenario(const scenario::Settings& settings, bool shares_contexts = true) {
  if (settings["cache"] == "off") scenario::disable_compiler_caches();
  scenario::send_heartbeat("start", 0);
  const VendorApi api;
  const std::vector<int> devices = settings.select_devices(find_devices(api));
  print_device_names(api, devices);
  const Builder builder(api, settings);
  settings.exit_if_check_only();
  const std::string user_kernel = settings.read_file_parameter("kernel");
  // Every device gets a job, and so does every thread.
  const size_t job_count = std::max(settings.get_count("threads"), devices.size());

  for (size_t iteration = 1; iteration <= settings.get_count("iterations"); ++iteration) {
    scenario::send_heartbeat("create", iteration);
    std::vector<Context> contexts(shares_contexts ? devices.size() : job_count);
    for (size_t index = 0; index < contexts.size(); ++index)
      contexts[index] = api.open_context(devices[index % devices.size()], shares_contexts);
    scenario::run_in_parallel(settings.get_count("threads"), job_count, [&](size_t job) {
      api.make_current(contexts[job % contexts.size()]);
      scenario::send_heartbeat("build", iteration);
      if (!user_kernel.empty()) api.unload_module(builder.build_user_kernel(user_kernel).handle);
      // The offset is unique to each build, to prevent compiler cache hits.
      const auto offset = static_cast<uint32_t>(iteration * job_count + job);
      const Module module = builder.build_kernel(offset);
      scenario::send_heartbeat("run", iteration);
      run_and_verify_kernel(api, module.handle, offset, job % devices.size());
      api.unload_module(module.handle);
    });
    scenario::send_heartbeat("release", iteration);
    for (const Context& context : contexts) api.close_context(context);
  }
  scenario::send_heartbeat("exit", settings.get_count("iterations"));
}

}  // namespace gpu
