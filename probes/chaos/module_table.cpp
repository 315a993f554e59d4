#include "probes/chaos/module_table.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>
#include <span>

#include "probes/chaos/process_state.hpp"
#include "probes/chaos/seed.hpp"

namespace hangtrap::probes::chaos {
namespace {

constexpr size_t max_build_id_size = 32;

/// glibc's struct dl_find_object, which older headers lack.
struct FoundObject {
  uint64_t flags;
  const Elf64_Ehdr* start;
  const void* end;
  const link_map* map;
  uint64_t remainder[8];
};

struct LoadedModule {
  const char* path = nullptr;
  uintptr_t bias = 0;
  std::span<const Elf64_Phdr> segments;
};

int (*find_object)(uintptr_t, FoundObject*) = nullptr;
char executable_path[PATH_MAX];
char start_directory[PATH_MAX];

LoadedModule find_module(uintptr_t address) {
  if (find_object != nullptr) {
    FoundObject found{};
    if (find_object(address, &found) != 0 || memcmp(found.start->e_ident, ELFMAG, SELFMAG) != 0) return {};
    // Only the first page is certain to be mapped.
    const bool has_segments = found.start->e_phoff + found.start->e_phnum * sizeof(Elf64_Phdr) <= 4096;
    const auto* segments =
        reinterpret_cast<const Elf64_Phdr*>(reinterpret_cast<uintptr_t>(found.start) + found.start->e_phoff);
    return {
        found.map->l_name, found.map->l_addr, {segments, has_segments ? found.start->e_phnum : size_t{0}}};
  }
  struct Search {
    uintptr_t address;
    LoadedModule module;
  } search{address, {}};
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* data) {
        auto& [target, module] = *static_cast<Search*>(data);
        const std::span segments(library->dlpi_phdr, library->dlpi_phnum);
        for (const Elf64_Phdr& segment : segments) {
          if (segment.p_type == PT_LOAD && target - library->dlpi_addr - segment.p_vaddr < segment.p_memsz)
            module = {library->dlpi_name, library->dlpi_addr, segments};
        }
        return module.path != nullptr ? 1 : 0;
      },
      &search);
  return search.module;
}

std::span<const unsigned char> find_build_id(const LoadedModule& module) {
  for (const Elf64_Phdr& segment : module.segments) {
    if (segment.p_type != PT_NOTE) continue;
    const auto align = [&](uintptr_t value) {
      return segment.p_align == 8 ? (value + 7) & ~7UL : (value + 3) & ~3UL;
    };
    const uintptr_t end = module.bias + segment.p_vaddr + segment.p_memsz;
    for (uintptr_t position = module.bias + segment.p_vaddr; position + sizeof(Elf64_Nhdr) <= end;) {
      const auto* note = reinterpret_cast<const Elf64_Nhdr*>(position);
      const uintptr_t description = align(position + sizeof *note + note->n_namesz);
      position = align(description + note->n_descsz);
      if (position <= end && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 &&
          memcmp(note + 1, "GNU", 4) == 0)
        return {reinterpret_cast<const unsigned char*>(description),
                std::min<size_t>(note->n_descsz, max_build_id_size)};
    }
  }
  return {};
}

bool is_system_library(std::string_view path) {
  constexpr std::string_view prefixes[] = {"libc.so",  "libc-2",   "libpthread",   "libstdc++", "libc++",
                                           "libgcc_s", "ld-linux", "libhangtrap-", "libasan",   "libtsan"};
  path.remove_prefix(path.rfind('/') + 1);
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return path.starts_with(prefix); });
}

/// Two threads can add the same module, which does not change the keys of its sites.
uint32_t add_module(std::string_view path, std::string_view build_id) {
  const uint64_t key = compute_module_key(build_id, path);
  const uint32_t count = std::min(load_relaxed(shared_state->module_count), max_module_count);
  for (uint32_t index = 0; index < count; ++index) {
    if (load_relaxed(shared_state->modules[index].key) == key) return index;
  }
  const uint32_t index = fetch_add(shared_state->module_count, 1);
  if (index >= max_module_count) return index;
  ModuleEntry& entry = shared_state->modules[index];
  entry.path = store_text(path, path.starts_with('/') ? "" : start_directory);
  entry.build_id = store_text(build_id);
  store_relaxed(entry.key, key);
  return index;
}

}  // namespace

void initialize_module_table() {
  find_object = reinterpret_cast<decltype(find_object)>(dlsym(RTLD_NEXT, "_dl_find_object"));
  make_system_call(SYS_readlink, reinterpret_cast<long>("/proc/self/exe"),
                   reinterpret_cast<long>(executable_path), sizeof executable_path - 1);
  const long size =
      make_system_call(SYS_getcwd, reinterpret_cast<long>(start_directory), sizeof start_directory - 1);
  if (size > 0) start_directory[size - 1] = '/';
}

std::optional<CodeAddress> resolve_code_address(uintptr_t address) {
  const LoadedModule module = find_module(address - 1);
  if (module.path == nullptr) return std::nullopt;
  const std::string_view path = *module.path != '\0' ? module.path : executable_path;
  if (is_system_library(path)) return CodeAddress{{}, true};
  char build_id[2 * max_build_id_size];
  size_t length = 0;
  for (const unsigned char byte : find_build_id(module)) {
    build_id[length++] = "0123456789abcdef"[byte >> 4];
    build_id[length++] = "0123456789abcdef"[byte & 15];
  }
  const uint32_t index = add_module(path, {build_id, length});
  if (index >= max_module_count) return std::nullopt;
  return CodeAddress{{index, static_cast<uint32_t>(address - module.bias)}, false};
}

}  // namespace hangtrap::probes::chaos
