#pragma once

// Device discovery and a command queue for the Level Zero scenarios.

#include <dlfcn.h>

#include "status.hpp"

namespace ze {

constexpr scenario::Runtime runtime{"Level Zero", "libze_loader.so.1", "-lze_loader -ldl"};

/// Collects the items of a function that is called once for the count and once for the items.
template <class Item, class Function, class... Owner>
std::vector<Item> list_items(const char* name, Function function, Item initial_item, Owner... owner) {
  uint32_t count = 0;
  check_status(function(owner..., &count, nullptr), name);
  std::vector<Item> items(count, initial_item);
  if (count != 0) check_status(function(owner..., &count, items.data()), name);
  items.resize(count);
  return items;
}

#define ZE_LIST(function, ...) ze::list_items(#function, function, __VA_ARGS__)

struct Gpus {
  ze_driver_handle_t driver;
  std::vector<ze_device_handle_t> devices;
};

/// The loader gives the same status when there is no driver and when one fails to start.
inline bool is_gpu_expected() {
  return !scenario::get_environment_variable("ZE_ENABLE_ALT_DRIVERS").empty() ||
         (scenario::has_intel_gpu() && dlopen("libze_intel_gpu.so.1", RTLD_LAZY) != nullptr);
}

/// Returns the GPUs of the first driver that has any. `status` is the result of zeInit.
inline Gpus find_gpus(ze_result_t status = zeInit(ZE_INIT_FLAG_GPU_ONLY)) {
  if (status == ZE_RESULT_ERROR_UNINITIALIZED && !is_gpu_expected())
    scenario::skip("no Level Zero driver has a GPU");
  check_status(status, "zeInit");
  for (ze_driver_handle_t driver : ZE_LIST(zeDriverGet, ze_driver_handle_t{})) {
    if (auto devices = ZE_LIST(zeDeviceGet, ze_device_handle_t{}, driver); !devices.empty())
      return {driver, devices};
  }
  scenario::skip("no Level Zero driver has a GPU");
}

inline ze_device_properties_t get_device_properties(ze_device_handle_t device) {
  ze_device_properties_t properties{ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
  ZE_CHECKED(zeDeviceGetProperties, device, &properties);
  return properties;
}

inline ze_context_handle_t make_context(ze_driver_handle_t driver) {
  const ze_context_desc_t description{ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  ze_context_handle_t context = nullptr;
  ZE_CHECKED(zeContextCreate, driver, &description, &context);
  return context;
}

inline uint32_t* allocate_on_host(ze_context_handle_t context, size_t size) {
  const ze_host_mem_alloc_desc_t description{ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
  void* memory = nullptr;
  ZE_CHECKED(zeMemAllocHost, context, &description, size, 64, &memory);
  return static_cast<uint32_t*>(memory);
}

inline void* allocate_on_device(ze_context_handle_t context, ze_device_handle_t device, size_t size,
                                const void* extension = nullptr) {
  const ze_device_mem_alloc_desc_t description{ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC, extension};
  void* memory = nullptr;
  ZE_CHECKED(zeMemAllocDevice, context, &description, size, 64, device, &memory);
  return memory;
}

/// A compute queue with one command list.
class Queue {
 public:
  Queue(ze_context_handle_t context, ze_device_handle_t device) {
    const auto groups = ZE_LIST(
        zeDeviceGetCommandQueueGroupProperties,
        ze_command_queue_group_properties_t{ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES}, device);
    uint32_t ordinal = 0;
    while (ordinal < groups.size() &&
           (groups[ordinal].flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE) == 0)
      ++ordinal;
    if (ordinal == groups.size()) scenario::skip("the device has no compute queue");
    const ze_command_queue_desc_t queue_description{ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, nullptr, ordinal};
    const ze_command_list_desc_t list_description{ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC, nullptr, ordinal};
    ZE_CHECKED(zeCommandQueueCreate, context, device, &queue_description, &queue_);
    ZE_CHECKED(zeCommandListCreate, context, device, &list_description, &list_);
  }
  Queue(const Queue&) = delete;

  ~Queue() {
    ZE_CHECKED(zeCommandListDestroy, list_);
    ZE_CHECKED(zeCommandQueueDestroy, queue_);
  }

  void launch_kernel(ze_kernel_handle_t kernel, ze_group_count_t groups) {
    ZE_CHECKED(zeCommandListAppendLaunchKernel, list_, kernel, &groups, nullptr, 0, nullptr);
    execute_and_wait();
  }

  void fill_memory(void* memory, uint32_t word, size_t size) {
    ZE_CHECKED(zeCommandListAppendMemoryFill, list_, memory, &word, sizeof word, size, nullptr, 0, nullptr);
    execute_and_wait();
  }

  void copy_memory(void* destination, const void* source, size_t size) {
    ZE_CHECKED(zeCommandListAppendMemoryCopy, list_, destination, source, size, nullptr, 0, nullptr);
    execute_and_wait();
  }

 private:
  void execute_and_wait() {
    ZE_CHECKED(zeCommandListClose, list_);
    ZE_CHECKED(zeCommandQueueExecuteCommandLists, queue_, 1, &list_, nullptr);
    ZE_CHECKED(zeCommandQueueSynchronize, queue_, UINT64_MAX);
    ZE_CHECKED(zeCommandListReset, list_);
  }

  ze_command_queue_handle_t queue_ = nullptr;
  ze_command_list_handle_t list_ = nullptr;
};

}  // namespace ze
