#include "recorder/mpi/forwarding.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "recorder/layers/chaos_wrappers.hpp"

namespace hangtrap::mpi {
namespace {

/// A Binding in one word, or 0 if it has not been resolved.
using PackedBinding = std::atomic<Word>;
constexpr Word recorded_bit = Word{1} << 63;

struct BindingTable {
  PackedBinding bindings[function_count][2];
};

/// The bindings of one library. A library that was opened with RTLD_LOCAL, such as a Python module, has its
/// own dependencies: one can use a real MPI while another uses serial stubs.
struct CallerScope {
  Word start;
  Word end;
  CallerScope* next;
  BindingTable table;
};

BindingTable global_bindings;
std::atomic<CallerScope*> caller_scopes;

struct LoadedObject {
  Word start;
  Word end;
  char path[PATH_MAX];
};

/// Finds the first loaded object for which `predicate(index, object)` is true.
template <class Predicate>
bool find_loaded_object(LoadedObject& object, Predicate predicate) {
  struct Search {
    LoadedObject& object;
    Predicate& predicate;
    size_t index;
  } search{object, predicate, 0};
  const auto visit = [](dl_phdr_info* info, size_t, void* data) {
    auto& [found, matches, index] = *static_cast<Search*>(data);
    found.start = UINT64_MAX;
    found.end = 0;
    for (const auto* segment = info->dlpi_phdr; segment != info->dlpi_phdr + info->dlpi_phnum; ++segment) {
      if (segment->p_type != PT_LOAD) continue;
      found.start = std::min(found.start, info->dlpi_addr + segment->p_vaddr);
      found.end = std::max(found.end, info->dlpi_addr + segment->p_vaddr + segment->p_memsz);
    }
    std::snprintf(found.path, sizeof found.path, "%s", info->dlpi_name);
    return matches(index++, found) ? 1 : 0;
  };
  return dl_iterate_phdr(visit, &search) != 0;
}

/// The handle is never closed, so that cached addresses remain valid. Returns null for the executable.
void* open_loaded_object(const char* path) {
  return *path != '\0' ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
}

Word resolve_in_scope(void* scope, const char* name) {
  void* target = scope != nullptr ? dlsym(scope, name) : nullptr;
  if (target == nullptr || probes::is_chaos_wrapper(target)) return 0;
  if (Dl_info file{}; dladdr(target, &file) != 0) open_loaded_object(file.dli_fname);
  return reinterpret_cast<Word>(target) | (select_library(scope) ? recorded_bit : 0);
}

/// After a tail call, the return address is not in the library that refers to the function.
Word resolve_in_any_object(const char* name) {
  LoadedObject object;
  for (size_t next = 0; find_loaded_object(object, [&](size_t index, auto&) { return index == next; });
       ++next) {
    void* scope = open_loaded_object(object.path);
    if (const Word binding = resolve_in_scope(scope, name); binding != 0) return binding;
    if (scope != nullptr) dlclose(scope);
  }
  return 0;
}

CallerScope* find_caller_scope(Word caller) {
  CallerScope* scope = caller_scopes;
  while (scope != nullptr && (caller < scope->start || caller >= scope->end)) scope = scope->next;
  return scope;
}

CallerScope* add_caller_scope(const LoadedObject& object) {
  auto* scope = static_cast<CallerScope*>(std::calloc(1, sizeof(CallerScope)));
  if (scope == nullptr) return nullptr;
  scope->start = object.start;
  scope->end = object.end;
  scope->next = caller_scopes;
  while (!caller_scopes.compare_exchange_weak(scope->next, scope)) {
  }
  return scope;
}

/// Takes no lock, since a library's constructor can call MPI while it holds the dynamic loader's.
[[gnu::noinline]] Word resolve_binding(size_t function, size_t entry_point, Word caller) {
  const char* name = entry_point == static_cast<size_t>(EntryPoint::profiling)
                         ? functions[function].profiling_name
                         : functions[function].get_name();
  Word binding = resolve_in_scope(RTLD_NEXT, name);
  if (binding != 0) {
    global_bindings.bindings[function][entry_point] = binding;
  } else {
    LoadedObject object;
    const auto has_caller = [&](size_t, auto& loaded) {
      return loaded.start <= caller && caller < loaded.end;
    };
    // Generated code is in no object.
    if (!find_loaded_object(object, has_caller)) object = {caller, caller + 1};
    binding = resolve_in_scope(open_loaded_object(object.path), name);
    if (binding == 0) binding = resolve_in_any_object(name);
    CallerScope* scope = find_caller_scope(caller);
    if (scope == nullptr) scope = add_caller_scope(object);
    // Also caches a failure, as a binding without a target.
    if (scope != nullptr)
      scope->table.bindings[function][entry_point] = binding != 0 ? binding : recorded_bit;
  }
  // The program must not see the errors of these lookups.
  dlerror();
  return binding;
}

}  // namespace

Binding find_binding(FunctionId id, EntryPoint entry_point, void* caller) {
  const auto function = static_cast<size_t>(id);
  const auto entry = static_cast<size_t>(entry_point);
  Word binding = global_bindings.bindings[function][entry];
  if (binding == 0) {
    if (const CallerScope* scope = find_caller_scope(reinterpret_cast<Word>(caller)))
      binding = scope->table.bindings[function][entry];
    if (binding == 0) binding = resolve_binding(function, entry, reinterpret_cast<Word>(caller));
  }
  return {reinterpret_cast<Target*>(binding & ~recorded_bit), (binding & recorded_bit) != 0};
}

}  // namespace hangtrap::mpi
