// AddressSanitizer's shared runtime aborts the program unless it is the first library that dl_iterate_phdr
// lists, and preloaded libraries precede it. The option that disables this check can be overridden by the
// program and by any wrapper script. So hangtrap's libraries are left out of the list while ASan initializes.
#include <dlfcn.h>
#include <link.h>

#include <string_view>

extern "C" __attribute__((weak, visibility("default"))) void __asan_init();

namespace {

using LibraryCallback = int(dl_phdr_info*, size_t, void*);

struct Iteration {
  LibraryCallback* callback;
  void* data;
};

/// ASan initializes from the executable's .preinit_array, before any constructor.
bool has_run_constructors = false;

__attribute__((constructor)) void mark_constructors_run() {
  has_run_constructors = true;
  // Resolves the real function now, since _exit can call it from a signal handler.
  dl_iterate_phdr([](dl_phdr_info*, size_t, void*) { return 1; }, nullptr);
}

/// Avoids strstr, which ASan intercepts before it is initialized.
bool is_hangtrap_library(const char* path) {
  constexpr std::string_view prefix = "/libhangtrap-";
  size_t matched_length = 0;
  for (; *path != '\0' && matched_length < prefix.size(); ++path)
    matched_length = *path == prefix[matched_length] ? matched_length + 1 : *path == '/' ? 1 : 0;
  return matched_length == prefix.size();
}

int skip_hangtrap_libraries(dl_phdr_info* library, size_t size, void* data) {
  const auto* iteration = static_cast<const Iteration*>(data);
  return is_hangtrap_library(library->dlpi_name) ? 0 : iteration->callback(library, size, iteration->data);
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's names are reserved.
extern "C" __attribute__((visibility("default"))) int dl_iterate_phdr(LibraryCallback* callback, void* data) {
  static decltype(dl_iterate_phdr)* real = nullptr;
  if (real == nullptr) real = reinterpret_cast<decltype(real)>(dlsym(RTLD_NEXT, "dl_iterate_phdr"));
  if (has_run_constructors || __asan_init == nullptr) return real(callback, data);
  Iteration iteration{callback, data};
  return real(skip_hangtrap_libraries, &iteration);
}
