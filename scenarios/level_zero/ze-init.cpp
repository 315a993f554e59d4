// Initializes the driver, lists the GPUs, creates a context, copies one word to each GPU and back, and
// destroys the context. Repeats this from several threads. Level Zero has no call that shuts a driver down.
//
//   c++ -std=c++17 -g -pthread ze-init.cpp -lze_loader -ldl

#include "../cycles.hpp"
#include "level_zero.hpp"

namespace {

const scenario::Description description{
    "ze-init", ze::runtime,
    "initializes the driver, uses each GPU and releases it, repeatedly and concurrently", 60,
    scenario::make_init_parameters("a library to load first, with the tracing layer on")};

struct Session {
  ze::Gpus gpus = ze::find_gpus();
  ze_context_handle_t context = ze::make_context(gpus.driver);

  ~Session() { ZE_CHECKED(zeContextDestroy, context); }

  void use(bool prints_devices) const {
    constexpr uint32_t expected = 42;
    for (ze_device_handle_t device : gpus.devices) {
      if (prints_devices) scenario::print_line("device: ", ze::get_device_properties(device).name);
      ze::Queue queue(context, device);
      void* word = ze::allocate_on_device(context, device, sizeof expected);
      uint32_t* actual = ze::allocate_on_host(context, sizeof expected);
      *actual = 0;
      queue.fill_memory(word, expected, sizeof expected);
      queue.copy_memory(actual, word, sizeof expected);
      if (*actual != expected) scenario::fail("the word read back differs from the word written");
      ZE_CHECKED(zeMemFree, context, actual);
      ZE_CHECKED(zeMemFree, context, word);
    }
  }
};

}  // namespace

int main(int argc, char** argv) {
  const scenario::Settings settings(description, argc, argv);
  if (!settings["tools"].empty()) {
    setenv("ZE_ENABLE_TRACING_LAYER", "1", 1);
    if (dlopen(settings["tools"].c_str(), RTLD_NOW | RTLD_GLOBAL) == nullptr) {
      scenario::print_line(dlerror());
      scenario::fail("dlopen could not load the tools library");
    }
  }
  scenario::run_init_cycles<Session>(settings);
}
