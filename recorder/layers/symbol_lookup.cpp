#include "recorder/layers/symbol_lookup.hpp"

#include "recorder/layers/call_recorder.hpp"

namespace hangtrap::probes {

DlsymFunction* get_real_dlsym() {
  static DlsymFunction* found = nullptr;
  if (found == nullptr) found = reinterpret_cast<DlsymFunction*>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"));
  return found;
}

bool is_in_recorder_library(void* function) {
  Dl_info function_info{};
  Dl_info recorder_info{};
  return dladdr(function, &function_info) != 0 &&
         dladdr(reinterpret_cast<void*>(is_in_recorder_library), &recorder_info) != 0 &&
         function_info.dli_fbase == recorder_info.dli_fbase;
}

}  // namespace hangtrap::probes

/// Other lookups return through a tail call, since the results of RTLD_NEXT and RTLD_DEFAULT depend on the
/// caller.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
HANGTRAP_EXPORT void* dlsym(void* library, const char* name) noexcept {
  using namespace hangtrap::probes;
  if (library != RTLD_NEXT) {
#ifdef HANGTRAP_RECORDS_LEVEL_ZERO
    if (const LookupResult result = look_up_level_zero_symbol(library, name); result.is_handled)
      return result.address;
#endif
    if (const LookupResult result = look_up_stream_api_symbol(library, name); result.is_handled)
      return result.address;
  }
  return get_real_dlsym()(library, name);
}
