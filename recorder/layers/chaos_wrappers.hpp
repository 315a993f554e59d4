#pragma once

#include <dlfcn.h>

#include <cstring>

namespace hangtrap::probes {

/// The chaos probe is preloaded before the recorder and calls it. A search for a runtime's own definition
/// must skip that probe's wrapper, or the two would call each other forever.
inline bool is_chaos_wrapper(const void* function) {
  Dl_info library{};
  return dladdr(function, &library) != 0 && std::strstr(library.dli_fname, "/libhangtrap-chaos") != nullptr;
}

}  // namespace hangtrap::probes
