#pragma once

#include <dlfcn.h>

// The recorder interposes dlsym, through which programs and loaders find the functions that it wraps.
namespace hangtrap::probes {

using DlsymFunction = void*(void*, const char*);

DlsymFunction* get_real_dlsym();

/// Returns whether `library` has the function. A failure leaves no message for dlerror.
template <class Function>
bool load_function(Function*& function, void* library, const char* name) {
  function = reinterpret_cast<Function*>(get_real_dlsym()(library, name));
  if (function == nullptr) dlerror();
  return function != nullptr;
}

bool is_in_recorder_library(void* function);

/// Returns the rest of `name` after `prefix`, or null if it does not start with it. Avoids strcmp, which a
/// sanitizer intercepts and may not have resolved yet.
inline const char* skip_prefix(const char* name, const char* prefix) {
  while (*prefix != '\0' && *name == *prefix) ++name, ++prefix;
  return *prefix == '\0' ? name : nullptr;
}

inline bool is_equal_name(const char* name, const char* expected) {
  const char* rest = skip_prefix(name, expected);
  return rest != nullptr && *rest == '\0';
}

/// Without `is_handled`, the lookup is left to the real dlsym.
struct LookupResult {
  bool is_handled = false;
  void* address = nullptr;
};

/// Each handles dlsym(library, name) for the names of its APIs. `library` is not RTLD_NEXT.
LookupResult look_up_level_zero_symbol(void* library, const char* name);
LookupResult look_up_stream_api_symbol(void* library, const char* name);

}  // namespace hangtrap::probes
