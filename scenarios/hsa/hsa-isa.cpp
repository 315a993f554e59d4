// Prints each GPU's real architecture and the one that the runtime reports, which HSA_OVERRIDE_GFX_VERSION
// changes, and tries to load each of a library's code objects on it.
//
//   c++ -std=c++17 -g -pthread hsa-isa.cpp -I/opt/rocm/include -L/opt/rocm/lib -lhsa-runtime64 -ldl

#include "hsa.hpp"
#include "offload_bundles.hpp"

namespace {

const scenario::Description description{
    "hsa-isa",
    hsa::runtime,
    "prints each GPU's real and reported architecture, and which of a library's code objects load on it",
    120,
    {{"library", "", scenario::file_type, "a HIP library or program"}}};

/// The override acts in user space, so the kernel's topology has the real architecture. Old kernels do not
/// report it.
std::string get_real_architecture(hsa_agent_t gpu) {
  const auto node = hsa::get_info<uint32_t>(gpu, HSA_AMD_AGENT_INFO_DRIVER_NODE_ID);
  std::istringstream lines(scenario::read_file(
      scenario::concatenate("/sys/devices/virtual/kfd/kfd/topology/nodes/", node, "/properties")));
  std::string key;
  for (uint64_t value = 0; lines >> key >> value;) {
    if (key == "gfx_target_version" && value != 0)
      return scenario::concatenate("gfx", value / 10000, std::hex, value / 100 % 100, value % 100);
  }
  return "of an unknown architecture";
}

struct LoadResult {
  size_t attempt_count = 0;
  size_t success_count = 0;
  hsa_status_t error = HSA_STATUS_SUCCESS;
};

/// Fails unless all of the code objects for some target load.
std::string load_library_code_objects(hsa_agent_t gpu, const std::string& gpu_description,
                                      const std::string& library) {
  std::map<std::string, LoadResult> results;
  size_t count = 0;
  hsa::for_each_code_object(library, [&](const std::string& target, std::string_view code) {
    scenario::send_heartbeat("load", ++count);
    const hsa_status_t status = hsa::Executable().load(gpu, code);
    LoadResult& result = results[target];
    ++result.attempt_count;
    if (status == HSA_STATUS_SUCCESS) ++result.success_count;
    if (status != HSA_STATUS_SUCCESS) result.error = status;
  });
  if (results.empty()) scenario::skip("the library has no bundled code objects");
  std::string all_targets;
  std::string loadable_targets;
  for (const auto& [target, result] : results) {
    scenario::print_line(
        "  ", target, ": ", result.success_count, " of ", result.attempt_count, " load",
        result.success_count < result.attempt_count ? "; " + hsa::get_status_name(result.error) : "");
    all_targets += (all_targets.empty() ? "" : ", ") + target;
    if (result.success_count == result.attempt_count)
      loadable_targets += (loadable_targets.empty() ? "" : ", ") + target;
  }
  if (loadable_targets.empty()) {
    scenario::fail(gpu_description, "; the library has code for ", all_targets,
                   ", and hsa_executable_load_agent_code_object returned ",
                   hsa::get_status_name(results.begin()->second.error));
  }
  return ", and loads the library's code for " + loadable_targets;
}

}  // namespace

int main(int argc, char** argv) {
  const scenario::Settings settings(description, argc, argv);
  scenario::send_heartbeat("start", 0);
  const hsa::Session session;
  const std::vector<hsa_agent_t>& gpus = session.require_gpus();
  settings.exit_if_check_only();
  const std::string library = settings.read_file_parameter("library");
  std::vector<std::string> agents;
  for (const hsa_agent_t gpu : gpus) {
    agents.push_back(scenario::concatenate("GPU ", agents.size(), " is ", get_real_architecture(gpu),
                                           ", reported as ", hsa::get_isa_target(gpu)));
    scenario::print_line(agents.back());
  }
  std::string conclusion;
  for (size_t index = 0; index < gpus.size(); ++index)
    conclusion += (index == 0 ? "" : "; ") + agents[index] +
                  (library.empty() ? "" : load_library_code_objects(gpus[index], agents[index], library));
  scenario::print_pass(conclusion);
  scenario::send_heartbeat("shut down", 1);
}
