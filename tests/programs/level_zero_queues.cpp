// Executes 300 kernels that each signal an event. With "unset-event", the second waits for an event that
// nothing signals.
#include <level_zero/ze_api.h>

#include <cstdlib>
#include <string_view>

#include "scenarios/level_zero/spirv_kernel.hpp"

#define CHECK(call) \
  if ((call) != ZE_RESULT_SUCCESS) std::exit(3)

int main(int argc, char** argv) {
  const bool has_unset_event = argc > 1 && std::string_view(argv[1]) == "unset-event";
  constexpr uint32_t kernel_count = 300;
  const std::vector<uint32_t> code = ze::assemble_spirv_kernel(1);
  const ze_context_desc_t context_desc{ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  const ze_module_desc_t module_desc{ZE_STRUCTURE_TYPE_MODULE_DESC, nullptr, ZE_MODULE_FORMAT_IL_SPIRV,
                                     code.size() * 4, reinterpret_cast<const uint8_t*>(code.data())};
  const ze_kernel_desc_t kernel_desc{ZE_STRUCTURE_TYPE_KERNEL_DESC, nullptr, 0, "add"};
  const ze_command_queue_desc_t queue_desc{ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, nullptr, 1};
  const ze_command_list_desc_t list_desc{ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC, nullptr, 1};
  const ze_device_mem_alloc_desc_t memory_desc{ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
  const ze_event_pool_desc_t pool_desc{ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, nullptr,
                                       ZE_EVENT_POOL_FLAG_HOST_VISIBLE, kernel_count + 1};
  ze_event_desc_t event_desc{ZE_STRUCTURE_TYPE_EVENT_DESC, nullptr, kernel_count};
  const ze_group_count_t groups{2, 1, 1};
  uint32_t count = 1;
  ze_driver_handle_t driver = nullptr;
  ze_device_handle_t device = nullptr;
  ze_context_handle_t context = nullptr;
  ze_module_handle_t module = nullptr;
  ze_kernel_handle_t kernel = nullptr;
  ze_command_queue_handle_t queue = nullptr;
  ze_command_list_handle_t list = nullptr;
  ze_event_pool_handle_t pool = nullptr;
  ze_event_handle_t gate = nullptr;
  void* memory = nullptr;
  CHECK(zeInit(0));
  CHECK(zeDriverGet(&count, &driver));
  CHECK(zeDeviceGet(driver, &count, &device));
  CHECK(zeContextCreate(driver, &context_desc, &context));
  CHECK(zeModuleCreate(context, device, &module_desc, &module, nullptr));
  CHECK(zeKernelCreate(module, &kernel_desc, &kernel));
  CHECK(zeCommandQueueCreate(context, device, &queue_desc, &queue));
  CHECK(zeCommandListCreate(context, device, &list_desc, &list));
  CHECK(zeMemAllocDevice(context, &memory_desc, 4096, 64, device, &memory));
  CHECK(zeKernelSetGroupSize(kernel, 4, 1, 1));
  CHECK(zeKernelSetArgumentValue(kernel, 0, sizeof memory, &memory));
  CHECK(zeEventPoolCreate(context, &pool_desc, 0, nullptr, &pool));
  CHECK(zeEventCreate(pool, &event_desc, &gate));  // unset event
  for (event_desc.index = 0; event_desc.index < kernel_count; ++event_desc.index) {
    ze_event_handle_t signal = nullptr;
    const uint32_t wait_count = has_unset_event && event_desc.index == 1 ? 1 : 0;
    CHECK(zeEventCreate(pool, &event_desc, &signal));
    CHECK(zeCommandListAppendLaunchKernel(list, kernel, &groups, signal, wait_count, &gate));
  }
  CHECK(zeCommandListClose(list));
  CHECK(zeCommandQueueExecuteCommandLists(queue, 1, &list, nullptr));
  CHECK(zeCommandQueueSynchronize(queue, UINT64_MAX));
}
