#include "probes/chaos/symbol_resolver.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>

#include "probes/chaos/process_state.hpp"
#include "recorder/layers/chaos_wrappers.hpp"

namespace hangtrap::probes::chaos {
namespace {

constexpr size_t binding_table_size = 2048;
constexpr size_t max_binding_probe_count = 16;

/// The function for one call instruction. Two libraries that are loaded with RTLD_LOCAL can each have their
/// own copy of a runtime.
struct Binding {
  uint64_t key;
  void* function;
};

void* global_functions[call_count];
Binding bindings[binding_table_size];

bool has_two_versions(Call call) {
  return call >= Call::pthread_cond_wait && call <= Call::pthread_cond_broadcast;
}

void* find_global_function(Call call) {
  const char* name = get_call_info(call).name;
  if (call == Call::futex) name = "syscall";
  void* function = dlsym(RTLD_NEXT, name);
  if (!has_two_versions(call)) return function;
  // dlsym can return the obsolete version. A sanitizer's interceptor has no version, and must not be
  // bypassed.
  return function == resolve_obsolete_function(call) ? dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2") : function;
}

/// Searches the loaded library at `path` and its dependencies. The handle stays open, so that the function
/// stays loaded.
void* find_library_function(const char* path, const char* name) {
  const auto open_library = reinterpret_cast<decltype(&dlopen)>(resolve_function(Call::dlopen, nullptr));
  void* library = *path != '\0' ? open_library(path, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function != nullptr && !is_chaos_wrapper(function)) return function;
  if (library != nullptr) dlclose(library);
  return nullptr;
}

/// For a caller that does not name the runtime as its own dependency, or that has made a tail call.
void* find_any_function(const char* name) {
  struct Search {
    size_t remaining_count;
    char path[PATH_MAX];
  } search{};
  const auto copy_path = [](dl_phdr_info* library, size_t, void* data) {
    auto& [remaining_count, path] = *static_cast<Search*>(data);
    return remaining_count-- == 0 ? snprintf(path, sizeof path, "%s", library->dlpi_name), 1 : 0;
  };
  // dlopen must not be called from the callback, which holds one of the loader's locks.
  for (size_t index = 1; search.remaining_count = index, dl_iterate_phdr(copy_path, &search) != 0; ++index) {
    if (void* function = find_library_function(search.path, name)) return function;
  }
  return nullptr;
}

void* find_function_for_caller(Call call, void* caller) {
  const int saved_errno = errno;
  const char* name = get_call_info(call).name;
  void* function = find_global_function(call);
  if (function != nullptr && call < Call::omp_set_lock)
    store_relaxed(global_functions[static_cast<size_t>(call)], function);
  if (Dl_info library{}; function == nullptr && dladdr(caller, &library) != 0)
    function = find_library_function(library.dli_fname, name);
  if (function == nullptr) function = find_any_function(name);
  if (function == nullptr) {
    fprintf(stderr, "hangtrap: --chaos: the program called %s, which no loaded library defines\n", name);
    _exit(127);
  }
  errno = saved_errno;
  return function;
}

}  // namespace

void resolve_global_functions() {
  for (size_t index = 0; index < call_count; ++index)
    store_relaxed(global_functions[index], find_global_function(static_cast<Call>(index)));
}

void* resolve_function(Call call, void* caller) {
  if (void* function = load_relaxed(global_functions[static_cast<size_t>(call)])) return function;
  const uint64_t key = reinterpret_cast<uint64_t>(caller) << 8 | static_cast<uint64_t>(call);
  static_assert(call_count <= 256);
  for (size_t step = 0; step < max_binding_probe_count; ++step) {
    Binding& binding = bindings[((key * 0x9e3779b97f4a7c15 >> 40) + step) % binding_table_size];
    uint64_t found = load_relaxed(binding.key);
    if (!(found == 0 && compare_exchange(binding.key, found, key)) && found != key) continue;
    if (load_relaxed(binding.function) == nullptr)
      store_relaxed(binding.function, find_function_for_caller(call, caller));
    return load_relaxed(binding.function);
  }
  return find_function_for_caller(call, caller);
}

void* resolve_obsolete_function(Call call) {
  static void* obsolete_functions[call_count];
  void*& function = obsolete_functions[static_cast<size_t>(call)];
  if (load_relaxed(function) == nullptr)
    store_relaxed(function, dlvsym(RTLD_NEXT, get_call_info(call).name, "GLIBC_2.2.5"));
  return load_relaxed(function);
}

}  // namespace hangtrap::probes::chaos
