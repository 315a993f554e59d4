// Initializes the runtime, lists the agents, copies one word to each and back, and shuts down. Repeats this
// from several threads.
//
//   c++ -std=c++17 -g -pthread hsa-init.cpp -I/opt/rocm/include -L/opt/rocm/lib -lhsa-runtime64

#include "../cycles.hpp"
#include "hsa.hpp"

namespace {

const scenario::Description description{
    "hsa-init", hsa::runtime,
    "initializes the runtime, uses each agent and shuts down, repeatedly and concurrently", 60,
    scenario::make_init_parameters("a library for HSA_TOOLS_LIB")};

struct Session : hsa::Session {
  void use(bool prints_devices) const {
    constexpr uint32_t expected = 42;
    for (const hsa_agent_t agent : gpus.empty() ? cpus : gpus) {
      if (prints_devices) scenario::print_line("agent: ", hsa::get_agent_name(agent));
      uint32_t* word = hsa::allocate(hsa::find_local_pool(agent), sizeof expected);
      uint32_t actual = 0;
      hsa::fill_memory(agent, word, expected, 1);
      HSA_CHECKED(hsa_memory_copy, &actual, word, sizeof expected);
      if (actual != expected) scenario::fail("read back ", actual, ", expected ", expected);
      HSA_CHECKED(hsa_amd_memory_pool_free, word);
    }
  }
};

}  // namespace

int main(int argc, char** argv) {
  const scenario::Settings settings(description, argc, argv);
  if (!settings["tools"].empty()) {
    setenv("HSA_TOOLS_LIB", settings["tools"].c_str(), 1);
    setenv("HSA_TOOLS_REPORT_LOAD_FAILURE", "1", 1);
  }
  scenario::run_init_cycles<Session>(settings);
}
