// An HSA runtime with a CPU agent and two gfx1031 agents. It validates real code objects by their ELF header.
// It cannot execute them; hsa_queues.cpp emulates a few kernels. Like the ROCm releases
// that it emulates, it initializes, fails or aborts, depending on the directory that it is loaded from.
#include <dlfcn.h>
#include <elf.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <link.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <sstream>
#include <stdexcept>
#include <string>

#include "faults.hpp"
#include "hsa_queues.hpp"

#define RETURN_ERROR_IF(condition, error) \
  if (condition) return HSA_STATUS_ERROR_##error

/// The list of loaded code objects.
r_debug _amdgpu_r_debug;

namespace rocr::AMD {
struct AqlQueue {
  static void ExecutePM4();
};
[[gnu::noinline]] void AqlQueue::ExecutePM4() {
  doubles::submit_pm4_packet();
  for (;;) ::sched_yield();
}

void handleException();
[[gnu::noinline]] void handleException() {
  throw std::runtime_error("code object tracking needs intercept mode");
}
}  // namespace rocr::AMD

namespace {

constexpr hsa_status_t success = HSA_STATUS_SUCCESS;
constexpr uint64_t cpu_agent = 0;
constexpr uint64_t agent_count = 3;
std::atomic<int> init_count;

struct CodeObjectReader {
  std::string code;
  std::string uri;
};

struct Executable {
  CodeObjectReader reader;
  uint64_t agent = cpu_agent;
  bool frozen = false;
  link_map debug_entry{};
};

constexpr size_t loaded_size = size_t{1} << 30;
std::mutex loader_mutex;
std::map<uint64_t, std::string> kernel_symbols;

template <class Object, class Handle>
Object& get_object(Handle handle) {
  return *reinterpret_cast<Object*>(handle.handle);
}

template <class Handle, class Object>
hsa_status_t create_object(Handle* handle, Object object) {
  handle->handle = reinterpret_cast<uint64_t>(new Object(std::move(object)));
  return success;
}

template <class Object, class Handle>
hsa_status_t destroy_object(Handle handle) {
  delete &get_object<Object>(handle);
  return success;
}

template <class Value>
hsa_status_t write_result(void* destination, const Value& value) {
  std::memcpy(destination, &value, sizeof value);
  return success;
}

bool is_gfx_version_overridden() {
  const char* version = std::getenv("HSA_OVERRIDE_GFX_VERSION");
  return version != nullptr && std::string_view(version) == "10.3.0";
}

template <class Value>
Value read_code_value(const std::string& code, uint64_t offset) {
  Value value{};
  code.copy(reinterpret_cast<char*>(&value), sizeof value, offset);
  return value;
}

/// Returns the link-time address of the dynamic symbol `name`, or 0.
uint64_t find_code_symbol(const std::string& code, std::string_view name) {
  const auto header = read_code_value<Elf64_Ehdr>(code, 0);
  const auto get_section = [&](size_t index) {
    return read_code_value<Elf64_Shdr>(code, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  for (size_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr table = get_section(index);
    for (size_t offset = 0; table.sh_type == SHT_DYNSYM && offset < table.sh_size;
         offset += sizeof(Elf64_Sym)) {
      const auto symbol = read_code_value<Elf64_Sym>(code, table.sh_offset + offset);
      if (name == &code.at(get_section(table.sh_link).sh_offset + symbol.st_name)) return symbol.st_value;
    }
  }
  return 0;
}

/// Reserves the code object's addresses, which the host cannot read, and lists it for debuggers.
void register_code_object(Executable& executable) {
  const std::lock_guard lock(loader_mutex);
  executable.debug_entry = {.l_addr = reinterpret_cast<uint64_t>(
                                ::mmap(nullptr, loaded_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
                            .l_name = executable.reader.uri.data(),
                            .l_next = _amdgpu_r_debug.r_map};
  _amdgpu_r_debug.r_map = &executable.debug_entry;
}

void unregister_code_object(Executable& executable) {
  const std::lock_guard lock(loader_mutex);
  for (link_map** link = &_amdgpu_r_debug.r_map; *link != nullptr; link = &(*link)->l_next) {
    if (*link != &executable.debug_entry) continue;
    *link = executable.debug_entry.l_next;
    ::munmap(reinterpret_cast<void*>(executable.debug_entry.l_addr), loaded_size);
    return;
  }
}

}  // namespace

std::string doubles::get_kernel_symbol(uint64_t kernel_object) {
  const std::lock_guard lock(loader_mutex);
  return kernel_symbols[kernel_object];
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
hsa_status_t hsa_init() {
  Dl_info self{};
  ::dladdr(&init_count, &self);
  const std::string_view path = self.dli_fname;
  if (path.find("/rocm-4.1") != std::string_view::npos) return HSA_STATUS_ERROR;
  if (path.find("/rocm-4.3") != std::string_view::npos && std::getenv("ROCP_HSA_INTERCEPT") == nullptr)
    rocr::AMD::handleException();
  RETURN_ERROR_IF(doubles::has_fault("start"), OUT_OF_RESOURCES);
  return ++init_count, success;
}

hsa_status_t hsa_shut_down() {
  RETURN_ERROR_IF(init_count-- == 0, NOT_INITIALIZED);
  return success;
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void*), void* data) {
  RETURN_ERROR_IF(init_count == 0, NOT_INITIALIZED);
  for (uint64_t agent = 0; agent < agent_count; ++agent) visit({agent}, data);
  return success;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void* value) {
  RETURN_ERROR_IF(init_count == 0, NOT_INITIALIZED);
  switch (static_cast<int>(attribute)) {
    case HSA_AGENT_INFO_NAME:
      return write_result(value, agent.handle == cpu_agent     ? "the CPU"
                                 : is_gfx_version_overridden() ? "gfx1030"
                                                               : "gfx1031");
    case HSA_AGENT_INFO_DEVICE:
      return write_result(value, agent.handle == cpu_agent ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU);
    case HSA_AGENT_INFO_PROFILE:
      return write_result(value, agent.handle == cpu_agent ? HSA_PROFILE_FULL : HSA_PROFILE_BASE);
    // HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES. A current APU has the base profile, and a pool of its own size.
    case 0xA114:
      return write_result(value, uint64_t{doubles::has_fault("apu") && agent.handle != cpu_agent ? 2U : 0U});
    case HSA_AGENT_INFO_QUEUE_MIN_SIZE:
      return write_result(value, uint32_t{64});
    case HSA_AGENT_INFO_NODE:
    case HSA_AMD_AGENT_INFO_DRIVER_NODE_ID:
      return write_result(value, static_cast<uint32_t>(agent.handle));
    default:
      return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
}

hsa_status_t hsa_agent_iterate_isas(hsa_agent_t agent, hsa_status_t (*visit)(hsa_isa_t, void*), void* data) {
  return agent.handle == cpu_agent ? success : visit({1}, data);
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t, hsa_isa_info_t attribute, void* value) {
  const auto& name =
      is_gfx_version_overridden() ? "amdgcn-amd-amdhsa--gfx1030" : "amdgcn-amd-amdhsa--gfx1031";
  return attribute == HSA_ISA_INFO_NAME_LENGTH ? write_result(value, uint32_t{sizeof name})
                                               : write_result(value, name);
}

hsa_status_t hsa_amd_agent_iterate_memory_pools(hsa_agent_t agent,
                                                hsa_status_t (*visit)(hsa_amd_memory_pool_t, void*),
                                                void* data) {
  return visit({agent.handle}, data);
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t pool, hsa_amd_memory_pool_info_t attribute,
                                          void* value) {
  if (attribute == HSA_AMD_MEMORY_POOL_INFO_SEGMENT) return write_result(value, HSA_AMD_SEGMENT_GLOBAL);
  if (attribute == HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED) return write_result(value, true);
  if (attribute == HSA_AMD_MEMORY_POOL_INFO_SIZE)
    return write_result(value, size_t{pool.handle == cpu_agent ? 1024U : 256U} << 20);
  RETURN_ERROR_IF(attribute != HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, INVALID_ARGUMENT);
  return write_result(value, pool.handle == cpu_agent ? HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT
                                                      : HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED);
}

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t, size_t size, uint32_t flags, void** memory) {
  RETURN_ERROR_IF(size == 0 || flags != 0, INVALID_ARGUMENT);
  return write_result(memory, std::calloc(size, 1));
}

hsa_status_t hsa_amd_memory_pool_free(void* memory) {
  return std::free(memory), success;
}

hsa_status_t hsa_amd_agents_allow_access(uint32_t count, const hsa_agent_t*, const uint32_t* flags,
                                         const void*) {
  RETURN_ERROR_IF(count == 0 || flags != nullptr, INVALID_ARGUMENT);
  return success;
}

hsa_status_t hsa_amd_memory_fill(void* memory, uint32_t word, size_t count) {
  return std::fill_n(static_cast<uint32_t*>(memory), count, word), success;
}

hsa_status_t hsa_memory_copy(void* to, const void* from, size_t size) {
  return std::memcpy(to, from, size), success;
}

hsa_status_t hsa_code_object_reader_create_from_memory(const void* code, size_t size,
                                                       hsa_code_object_reader_t* reader) {
  std::ostringstream uri;
  uri << "memory://" << ::getpid() << "#offset=" << code << "&size=" << size;
  return create_object(reader, CodeObjectReader{{static_cast<const char*>(code), size}, uri.str()});
}

hsa_status_t hsa_code_object_reader_create_from_file(hsa_file_t descriptor,
                                                     hsa_code_object_reader_t* reader) {
  const std::string path = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor));
  std::ostringstream uri;
  uri << "file://" << std::hex << std::uppercase;
  for (const char character : path) {
    const int byte = static_cast<unsigned char>(character);
    std::isalnum(byte) != 0 || character == '/' ? uri << character : uri << '%' << byte;
  }
  std::ifstream file(path);
  return create_object(reader, CodeObjectReader{{std::istreambuf_iterator<char>(file), {}}, uri.str()});
}

hsa_status_t hsa_code_object_reader_destroy(hsa_code_object_reader_t reader) {
  return destroy_object<CodeObjectReader>(reader);
}

hsa_status_t hsa_executable_create_alt(hsa_profile_t, hsa_default_float_rounding_mode_t, const char*,
                                       hsa_executable_t* executable) {
  return create_object(executable, Executable());
}

hsa_status_t hsa_executable_destroy(hsa_executable_t executable) {
  unregister_code_object(get_object<Executable>(executable));
  return destroy_object<Executable>(executable);
}

hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t executable, hsa_agent_t agent,
                                                   hsa_code_object_reader_t reader, const char*,
                                                   hsa_loaded_code_object_t*) {
  constexpr uint32_t gfx1030 = 0x36;
  constexpr uint32_t gfx1031 = 0x37;
  const auto header = read_code_value<Elf64_Ehdr>(get_object<CodeObjectReader>(reader).code, 0);
  RETURN_ERROR_IF(get_object<Executable>(executable).frozen, FROZEN_EXECUTABLE);
  RETURN_ERROR_IF(header.e_machine != EM_AMDGPU || header.e_type != ET_DYN, INVALID_CODE_OBJECT);
  RETURN_ERROR_IF((header.e_flags & 0xff) != (is_gfx_version_overridden() ? gfx1030 : gfx1031),
                  INCOMPATIBLE_ARGUMENTS);
  if (doubles::should_spin(agent.handle - 1)) rocr::AMD::AqlQueue::ExecutePM4();
  unregister_code_object(get_object<Executable>(executable));
  get_object<Executable>(executable) = {get_object<CodeObjectReader>(reader), agent.handle};
  register_code_object(get_object<Executable>(executable));
  return success;
}

hsa_status_t hsa_executable_freeze(hsa_executable_t executable, const char*) {
  return get_object<Executable>(executable).frozen = true, success;
}

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t handle, const char* name,
                                               const hsa_agent_t* agent, hsa_executable_symbol_t* symbol) {
  const auto& executable = get_object<Executable>(handle);
  const uint64_t address = find_code_symbol(executable.reader.code, name);
  RETURN_ERROR_IF(agent == nullptr || agent->handle != executable.agent || address == 0, INVALID_SYMBOL_NAME);
  symbol->handle = executable.frozen ? executable.debug_entry.l_addr + address : 0;
  const std::lock_guard lock(loader_mutex);
  if (executable.frozen) kernel_symbols[symbol->handle] = name;
  return success;
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t symbol,
                                            hsa_executable_symbol_info_t attribute, void* value) {
  if (attribute == HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT) return write_result(value, symbol.handle);
  return write_result(value, attribute == HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE ? 12U : 0U);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
