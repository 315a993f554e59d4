// The recorder's entry point in a Level Zero program. It is preloaded, and interposes zeInit, which no layer
// can intercept completely, and handles the lookups with which the loader finds its tracing layer.
#include <dlfcn.h>
#include <level_zero/ze_api.h>

#include "recorder/layers/call_recorder.hpp"
#include "recorder/layers/level_zero_layer.hpp"
#include "recorder/layers/symbol_lookup.hpp"

namespace {

using namespace hangtrap::probes;

/// A loader that a plug-in has loaded is in no scope that RTLD_NEXT searches.
template <class Function>
Function* find_loader_symbol(const char* name) {
  void* loader = dlopen("libze_loader.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return reinterpret_cast<Function*>(get_real_dlsym()(loader != nullptr ? loader : RTLD_NEXT, name));
}

template <class... Arguments>
ze_result_t call_and_record_init(const char* name, ze_init_flags_t flags, Arguments... arguments) {
  auto* real = find_loader_symbol<ze_result_t(Arguments...)>(name);
  if (real == nullptr) return ZE_RESULT_ERROR_UNINITIALIZED;
  ActiveCall active_call;
  CallRecorder<CallId::zeInit>::record_start(active_call, flags);
  const ze_result_t status = real(arguments...);
  CallRecorder<CallId::zeInit>::record_end(active_call, status, 0);
  return status;
}

ze_result_t record_init(ze_init_flags_t flags) {
  return call_and_record_init("zeInit", flags, flags);
}

/// Recorded as the two older calls that zeInitDrivers replaces.
ze_result_t record_init_drivers(uint32_t* count, ze_driver_handle_t* drivers, void* description) {
  const ze_result_t status = call_and_record_init("zeInitDrivers", 0, count, drivers, description);
  ActiveCall active_call;
  CallRecorder<CallId::zeDriverGet>::record_start(active_call, count, drivers);
  CallRecorder<CallId::zeDriverGet>::record_end(active_call, status, 0);
  return status;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
HANGTRAP_EXPORT ze_result_t zeInit(ze_init_flags_t flags) {
  return record_init(flags);
}

HANGTRAP_EXPORT ze_result_t init_drivers(uint32_t* count, ze_driver_handle_t* drivers,
                                         void* description) __asm__("zeInitDrivers");
ze_result_t init_drivers(uint32_t* count, ze_driver_handle_t* drivers, void* description) {
  return record_init_drivers(count, drivers, description);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// Also covers a program that opens the loader itself.
hangtrap::probes::LookupResult hangtrap::probes::look_up_level_zero_symbol(void* library, const char* name) {
  const bool is_init = is_equal_name(name, "zeInit");
  if (is_init || is_equal_name(name, "zeInitDrivers")) {
    // A program looks these up to learn whether a sufficiently recent loader exists.
    void* loader_symbol = find_loader_symbol<void>(name);
    void* found = get_real_dlsym()(library, name);
    // Repeating the lookup sets the message for dlerror.
    if (loader_symbol == nullptr && is_in_recorder_library(found))
      return {true, find_loader_symbol<void>(name)};
    if (loader_symbol != nullptr && found == loader_symbol)
      return {true,
              is_init ? reinterpret_cast<void*>(record_init) : reinterpret_cast<void*>(record_init_drivers)};
  }
  if (skip_prefix(name, "zeGet") != nullptr && library != RTLD_DEFAULT)
    return {true, wrap_table_getter(library, name, get_real_dlsym()(library, name))};
  return {};
}
