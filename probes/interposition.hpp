#pragma once

#include <dlfcn.h>

#define HANGTRAP_EXPORT extern "C" __attribute__((visibility("default")))

namespace hangtrap::probes {

/// Returns the definition of `name` that the crash hook interposes. Async-signal-safe once `cached_function`
/// is set.
template <class Function>
Function* resolve_next_symbol(Function*& cached_function, const char* name) {
  if (cached_function == nullptr) cached_function = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
  return cached_function;
}

}  // namespace hangtrap::probes
