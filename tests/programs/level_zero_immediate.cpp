// Uses an immediate command list as SYCL does, through functions that only a recent loader has. It completes
// three kernels and then waits for more, in the way that its argument names. The kernels from the fourth on
// do not return.
#include <dlfcn.h>
#include <level_zero/ze_api.h>

#include <cstdlib>
#include <string_view>

#include "scenarios/level_zero/spirv_kernel.hpp"

#define CHECK(call) \
  if ((call) != ZE_RESULT_SUCCESS) std::exit(3)

namespace {

template <class... Arguments>
ze_result_t call_by_name(const char* name, Arguments... arguments) {
  return reinterpret_cast<ze_result_t (*)(Arguments...)>(::dlsym(RTLD_DEFAULT, name))(arguments...);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  constexpr uint32_t in_order_flag = 2;
  const std::vector<uint32_t> code = ze::assemble_spirv_kernel(1);
  const ze_context_desc_t context_desc{ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  const ze_module_desc_t module_desc{ZE_STRUCTURE_TYPE_MODULE_DESC, nullptr, ZE_MODULE_FORMAT_IL_SPIRV,
                                     code.size() * 4, reinterpret_cast<const uint8_t*>(code.data())};
  const ze_kernel_desc_t kernel_desc{ZE_STRUCTURE_TYPE_KERNEL_DESC, nullptr, 0, "add"};
  const ze_command_queue_desc_t queue_desc{ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, nullptr, 1, 0,
                                           in_order_flag};
  const ze_command_list_desc_t list_desc{ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC, nullptr, 1};
  const ze_device_mem_alloc_desc_t memory_desc{ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
  const ze_event_pool_desc_t pool_desc{ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, nullptr,
                                       ZE_EVENT_POOL_FLAG_HOST_VISIBLE, 1};
  const ze_event_desc_t event_desc{ZE_STRUCTURE_TYPE_EVENT_DESC};
  uint32_t count = 1;
  ze_driver_handle_t driver = nullptr;
  ze_device_handle_t device = nullptr;
  ze_context_handle_t context = nullptr;
  ze_module_handle_t module = nullptr;
  ze_kernel_handle_t kernel = nullptr;
  ze_command_list_handle_t immediate_list = nullptr;
  void* memory = nullptr;
  void* arguments[] = {&memory};
  CHECK(zeInit(0));
  CHECK(zeDriverGet(&count, &driver));
  CHECK(zeDeviceGet(driver, &count, &device));
  CHECK(zeContextCreate(driver, &context_desc, &context));
  CHECK(zeModuleCreate(context, device, &module_desc, &module, nullptr));
  CHECK(zeKernelCreate(module, &kernel_desc, &kernel));
  CHECK(zeCommandListCreateImmediate(context, device, &queue_desc, &immediate_list));
  CHECK(zeMemAllocDevice(context, &memory_desc, 4096, 64, device, &memory));

  const auto launch_kernel = [&](ze_command_list_handle_t list, uint32_t group_count) {
    // A group size has the layout of a group count.
    CHECK(call_by_name("zeCommandListAppendLaunchKernelWithArguments", list, kernel,
                       ze_group_count_t{group_count, 1, 1}, ze_group_count_t{4, 2, 1}, &arguments[0], nullptr,
                       nullptr, 0U, nullptr));
  };
  const auto wait_for_kernels = [&] {
    CHECK(mode == "device" ? call_by_name("zeDeviceSynchronize", device)
                           : call_by_name("zeCommandListHostSynchronize", immediate_list, UINT64_MAX));
  };
  for (int index = 0; index < 3; ++index) launch_kernel(immediate_list, 1);
  wait_for_kernels();
  ::setenv("DOUBLE_KERNEL_MILLISECONDS", "600000", 1);

  if (mode == "capture") {
    void* graph = nullptr;
    CHECK(call_by_name("zeCommandListBeginGraphCaptureExt", immediate_list, nullptr));
    launch_kernel(immediate_list, 9);
    CHECK(call_by_name("zeCommandListEndGraphCaptureExt", immediate_list, nullptr, &graph));
  }
  if (mode == "regular-list") {
    ze_command_list_handle_t list = nullptr;
    ze_event_pool_handle_t pool = nullptr;
    ze_event_handle_t gate = nullptr;
    CHECK(zeEventPoolCreate(context, &pool_desc, 0, nullptr, &pool));
    CHECK(zeEventCreate(pool, &event_desc, &gate));
    CHECK(zeCommandListCreate(context, device, &list_desc, &list));
    launch_kernel(list, 5);
    CHECK(zeCommandListClose(list));
    CHECK(call_by_name("zeCommandListImmediateAppendCommandListsExp", immediate_list, 1U, &list, nullptr, 1U,
                       &gate));
  } else {
    launch_kernel(immediate_list, 5);
  }
  wait_for_kernels();
}
