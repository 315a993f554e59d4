#pragma once

// Start-up, agents and memory for the HSA scenarios.

#include <optional>

#include "status.hpp"

namespace hsa {

constexpr scenario::Runtime runtime{
    "HSA", "libhsa-runtime64.so.1",
    "-I${ROCM_PATH:-/opt/rocm}/include -L${ROCM_PATH:-/opt/rocm}/lib -lhsa-runtime64 -ldl"};

/// Collects the items of an HSA iteration function, which invokes a callback for each item.
template <class Item, class Function, class... Owner>
std::vector<Item> list_items(const char* name, Function function, Owner... owner) {
  std::vector<Item> items;
  const auto add = [](Item item, void* output) {
    static_cast<std::vector<Item>*>(output)->push_back(item);
    return HSA_STATUS_SUCCESS;
  };
  check_status(function(owner..., add, &items), name);
  return items;
}

template <class Value, class Attribute>
Value get_info(hsa_agent_t agent, Attribute attribute) {
  Value value{};
  HSA_CHECKED(hsa_agent_get_info, agent, static_cast<hsa_agent_info_t>(attribute), &value);
  return value;
}

template <class Value>
Value get_info(hsa_amd_memory_pool_t pool, hsa_amd_memory_pool_info_t attribute) {
  Value value{};
  HSA_CHECKED(hsa_amd_memory_pool_get_info, pool, attribute, &value);
  return value;
}

inline std::string get_agent_name(hsa_agent_t agent) {
  char name[65] = "";
  HSA_CHECKED(hsa_agent_get_info, agent, HSA_AGENT_INFO_NAME, name);
  return name;
}

/// Returns the target as the runtime reports it, such as "gfx90a:xnack-".
inline std::string get_isa_target(hsa_agent_t gpu) {
  const auto isas = list_items<hsa_isa_t>("hsa_agent_iterate_isas", hsa_agent_iterate_isas, gpu);
  if (isas.empty()) scenario::fail("hsa_agent_iterate_isas found no ISA for a GPU");
  uint32_t length = 0;
  HSA_CHECKED(hsa_isa_get_info_alt, isas[0], HSA_ISA_INFO_NAME_LENGTH, &length);
  std::vector<char> text(length + 1);
  HSA_CHECKED(hsa_isa_get_info_alt, isas[0], HSA_ISA_INFO_NAME, text.data());
  const std::string name = text.data();
  return name.substr(std::min(name.find("gfx"), name.size()));
}

/// Keeps the runtime initialized for the lifetime of the object.
struct Session {
  std::vector<hsa_agent_t> cpus;
  std::vector<hsa_agent_t> gpus;

  Session() {
    const hsa_status_t status = hsa_init();
    if (status == HSA_STATUS_ERROR_OUT_OF_RESOURCES && !scenario::has_amd_gpu())
      scenario::skip("there is no /dev/kfd, so no AMD GPU");
    check_status(status, "hsa_init");
    for (const hsa_agent_t agent : list_items<hsa_agent_t>("hsa_iterate_agents", hsa_iterate_agents)) {
      const auto type = get_info<hsa_device_type_t>(agent, HSA_AGENT_INFO_DEVICE);
      if (type == HSA_DEVICE_TYPE_CPU) cpus.push_back(agent);
      if (type == HSA_DEVICE_TYPE_GPU) gpus.push_back(agent);
    }
    if (cpus.empty()) scenario::fail("hsa_iterate_agents found no CPU agent");
  }
  Session(const Session&) = delete;
  ~Session() { check_status(hsa_shut_down(), "hsa_shut_down"); }

  const std::vector<hsa_agent_t>& require_gpus() const {
    if (gpus.empty()) scenario::skip("the HSA runtime has no GPU agent");
    return gpus;
  }
};

/// Returns a global pool of `agent` that allows allocation, preferring one that has any of `flags`.
inline hsa_amd_memory_pool_t find_memory_pool(hsa_agent_t agent, uint32_t flags) {
  std::optional<hsa_amd_memory_pool_t> found;
  for (const auto pool : list_items<hsa_amd_memory_pool_t>("hsa_amd_agent_iterate_memory_pools",
                                                           hsa_amd_agent_iterate_memory_pools, agent)) {
    if (get_info<hsa_amd_segment_t>(pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT) != HSA_AMD_SEGMENT_GLOBAL ||
        !get_info<bool>(pool, HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED))
      continue;
    if ((get_info<uint32_t>(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS) & flags) != 0) return pool;
    if (!found) found = pool;
  }
  if (!found) scenario::skip("an agent has no memory pool to allocate from");
  return *found;
}

inline hsa_amd_memory_pool_t find_local_pool(hsa_agent_t agent) {
  return find_memory_pool(agent, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED);
}

inline uint32_t* allocate(hsa_amd_memory_pool_t pool, size_t size) {
  void* memory = nullptr;
  HSA_CHECKED(hsa_amd_memory_pool_allocate, pool, size, 0, &memory);
  return static_cast<uint32_t*>(memory);
}

/// ROCr 5.2 fills host memory with the lowest byte of `word`, so host memory is filled with std::fill_n.
inline void fill_memory(hsa_agent_t owner, uint32_t* memory, uint32_t word, size_t count) {
  if (get_info<hsa_device_type_t>(owner, HSA_AGENT_INFO_DEVICE) == HSA_DEVICE_TYPE_CPU) {
    std::fill_n(memory, count, word);
  } else {
    HSA_CHECKED(hsa_amd_memory_fill, memory, word, count);
  }
}

/// Allocates host memory that `agent` can access and that can hold kernel arguments.
inline uint32_t* allocate_shared(const Session& session, hsa_agent_t agent, size_t size) {
  uint32_t* memory =
      allocate(find_memory_pool(session.cpus[0], HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT), size);
  if (agent.handle != session.cpus[0].handle)
    HSA_CHECKED(hsa_amd_agents_allow_access, 1, &agent, nullptr, memory);
  return memory;
}

inline hsa_queue_t* make_queue(hsa_agent_t gpu) {
  const auto on_error = [](hsa_status_t status, hsa_queue_t*, void*) { check_status(status, "a queue"); };
  hsa_queue_t* queue = nullptr;
  HSA_CHECKED(hsa_queue_create, gpu, get_info<uint32_t>(gpu, HSA_AGENT_INFO_QUEUE_MIN_SIZE),
              HSA_QUEUE_TYPE_SINGLE, on_error, nullptr, UINT32_MAX, UINT32_MAX, &queue);
  return queue;
}

/// The code passed to load() must outlive this object.
class Executable {
 public:
  Executable() {
    HSA_CHECKED(hsa_executable_create_alt, HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, nullptr,
                &handle_);
  }
  Executable(const Executable&) = delete;

  ~Executable() {
    HSA_CHECKED(hsa_executable_destroy, handle_);
    for (const hsa_code_object_reader_t reader : readers_)
      HSA_CHECKED(hsa_code_object_reader_destroy, reader);
  }

  hsa_executable_t get_handle() const { return handle_; }

  hsa_status_t load(hsa_agent_t gpu, std::string_view code) {
    HSA_CHECKED(hsa_code_object_reader_create_from_memory, code.data(), code.size(),
                &readers_.emplace_back());
    return hsa_executable_load_agent_code_object(handle_, gpu, readers_.back(), nullptr, nullptr);
  }

 private:
  hsa_executable_t handle_{};
  std::vector<hsa_code_object_reader_t> readers_;
};

}  // namespace hsa
