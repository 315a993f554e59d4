// Loads the Level Zero loader with dlopen, and on two threads runs a private kernel in a 24 MiB pool with
// relaxed limits. With an argument, the allocation's pNext chain continues with an unknown structure and then
// an invalid pointer.
#include <dlfcn.h>
#include <level_zero/ze_api.h>

#include <cstring>
#include <thread>

#include "../../scenarios/level_zero/spirv_kernel.hpp"

void* const loader = ::dlopen("libze_loader.so.1", RTLD_NOW);
#define ZE(name, ...)                                                                                \
  if (reinterpret_cast<decltype(&(name))>(::dlsym(loader, #name))(__VA_ARGS__) != ZE_RESULT_SUCCESS) \
  std::exit(3)

void zanzibar_solve(ze_context_handle_t context, ze_device_handle_t device, void* pool) {
  const std::vector<uint32_t> code = ze::assemble_spirv_kernel(0x5a4e5a42);
  const ze_module_desc_t module_desc{ZE_STRUCTURE_TYPE_MODULE_DESC,
                                     nullptr,
                                     ZE_MODULE_FORMAT_IL_SPIRV,
                                     code.size() * 4,
                                     reinterpret_cast<const uint8_t*>(code.data()),
                                     "-DZANZIBAR=1 -ze-opt-greater-than-4GB-buffer-required"};
  const ze_kernel_desc_t kernel_desc{ZE_STRUCTURE_TYPE_KERNEL_DESC, nullptr, 0, "add"};
  const ze_command_queue_desc_t queue_desc{ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, nullptr, 1};
  const ze_command_list_desc_t list_desc{ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC, nullptr, 1};
  const ze_group_count_t groups{2, 1, 1};
  ze_module_handle_t module = nullptr;
  ze_kernel_handle_t kernel = nullptr;
  ze_command_queue_handle_t queue = nullptr;
  ze_command_list_handle_t list = nullptr;
  ZE(zeModuleCreate, context, device, &module_desc, &module, nullptr);
  ZE(zeKernelCreate, module, &kernel_desc, &kernel);
  ZE(zeCommandQueueCreate, context, device, &queue_desc, &queue);
  ZE(zeCommandListCreate, context, device, &list_desc, &list);
  ZE(zeKernelSetGroupSize, kernel, 8, 1, 1);
  ZE(zeKernelSetArgumentValue, kernel, 0, sizeof pool, &pool);
  for (size_t block = 0; block < 24; ++block)
    ZE(zeCommandListAppendMemoryFill, list, static_cast<char*>(pool) + (block << 20), "zanzibar", 4, 1 << 20,
       nullptr, 0, nullptr);
  ZE(zeCommandListAppendLaunchKernel, list, kernel, &groups, nullptr, 0, nullptr);
  ZE(zeCommandListClose, list);
  for (int round = 0; round < 10; ++round) {
    ZE(zeCommandQueueExecuteCommandLists, queue, 1, &list, nullptr);
    ZE(zeCommandQueueSynchronize, queue, UINT64_MAX);
  }
}

int main(int argc, char**) {
  uint32_t one = 1;
  ze_driver_handle_t driver = nullptr;
  ze_device_handle_t device = nullptr;
  ze_context_handle_t context = nullptr;
  void* pool = nullptr;
  const ze_context_desc_t context_desc{ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  const ze_base_desc_t unknown{static_cast<ze_structure_type_t>(0x7777), reinterpret_cast<void*>(16)};
  const ze_relaxed_allocation_limits_exp_desc_t relaxed{ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC,
                                                        argc > 1 ? &unknown : nullptr,
                                                        ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE};
  const ze_device_mem_alloc_desc_t pool_desc{ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC, &relaxed};
  ZE(zeInit, ZE_INIT_FLAG_GPU_ONLY);
  ZE(zeDriverGet, &one, &driver);
  ZE(zeDeviceGet, driver, &one, &device);
  ZE(zeContextCreate, driver, &context_desc, &context);
  ZE(zeMemAllocDevice, context, &pool_desc, 24 << 20, 64, device, &pool);
  std::thread(zanzibar_solve, context, device, pool).join();
  ZE(zeMemFree, context, pool);
}
