#pragma once

// Initializes the runtime, opens each device, writes one word and reads it back, and closes the device.
// Repeats this from several threads. Neither API has a call that shuts the runtime down.

#include "../cycles.hpp"
#include "api.hpp"

namespace gpu {

inline scenario::Description describe_init_scenario(const char* name, const scenario::Runtime& runtime,
                                                    const char* tools_description) {
  return {name, runtime,
          "initializes the runtime, uses each device and releases it, repeatedly and concurrently", 60,
          scenario::make_init_parameters(tools_description)};
}

inline void round_trip_word(const Api& api) {
  constexpr uint32_t expected = 42;
  uint32_t actual = 0;
  Handle stream = make_stream(api);
  void* word = create_object(api.allocate_memory, sizeof expected);
  api.fill_words(word, expected, 1, stream);
  api.copy_to_host(&actual, word, sizeof actual, stream);
  api.synchronize_stream(stream);
  if (actual != expected) scenario::fail("read back ", actual, ", expected ", expected);
  api.free_memory(word);
  api.destroy_stream(stream);
}

template <class VendorApi>
class InitSession {
 public:
  InitSession() {
    static const pid_t initializing_pid = getpid();
    // CUDA does not support a child of an initialized process, so a prompt rejection is correct.
    if (getpid() != initializing_pid && api_.initialize.call_unchecked(0) == not_initialized_status) {
      scenario::print_pass("the runtime rejects a forked child");
      return;
    }
    devices_ = find_devices(api_);
  }

  void use(bool prints_devices) const {
    if (prints_devices) print_device_names(api_, devices_);
    bool has_used_device = false;
    for (const int device : devices_) {
      // As a health probe, this must not report another user's busy GPU as unresponsive.
      const std::optional<Context> context = api_.open_context_if_available(device);
      if (!context) continue;
      round_trip_word(api_);
      api_.close_context(*context);
      has_used_device = true;
    }
    if (!has_used_device && !devices_.empty()) scenario::fail("every device is unavailable or out of memory");
  }

 private:
  const VendorApi api_;
  std::vector<int> devices_;
};

/// `tools_variable` is the environment variable that makes the runtime load a tools library.
template <class VendorApi>
void run_init_scenario(const scenario::Settings& settings, const char* tools_variable) {
  if (!settings["tools"].empty()) setenv(tools_variable, settings["tools"].c_str(), 1);
  scenario::run_init_cycles<InitSession<VendorApi>>(settings);
}

}  // namespace gpu
