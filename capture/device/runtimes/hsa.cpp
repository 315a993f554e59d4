#include <hsa/hsa.h>

#include "capture/device/runtimes/runtime_query.hpp"

namespace hangtrap::runtimes {
namespace {

hsa_status_t print_isa(hsa_isa_t isa, void* library) {
  char name[1024] = "";
  if (CALL_API(*static_cast<RuntimeLibrary*>(library), hsa_isa_get_info_alt, isa, HSA_ISA_INFO_NAME, name) ==
      0)
    print_property("reported ISA", name);
  return HSA_STATUS_INFO_BREAK;
}

hsa_status_t print_agent(hsa_agent_t agent, void* library) {
  const RuntimeLibrary& hsa = *static_cast<RuntimeLibrary*>(library);
  char name[65] = "";
  hsa_device_type_t type = HSA_DEVICE_TYPE_CPU;
  TRY_API(hsa, hsa_agent_get_info, agent, HSA_AGENT_INFO_NAME, name);
  TRY_API(hsa, hsa_agent_get_info, agent, HSA_AGENT_INFO_DEVICE, &type);
  print_property("device", name);
  print_property("type", type == HSA_DEVICE_TYPE_GPU ? "GPU" : type == HSA_DEVICE_TYPE_CPU ? "CPU" : "other");
  if (uint32_t node = 0; CALL_API(hsa, hsa_agent_get_info, agent, HSA_AGENT_INFO_NODE, &node) == 0)
    print_property("KFD node", node);
  CALL_API(hsa, hsa_agent_iterate_isas, agent, print_isa, library);
  return HSA_STATUS_SUCCESS;
}

}  // namespace

void query_hsa() {
  RuntimeLibrary hsa("libhsa-runtime64.so.1");
  const long status = hsa.call_function<decltype(hsa_init)>("hsa_init");
  if (status == HSA_STATUS_ERROR_OUT_OF_RESOURCES)
    exit_with_error(
        "hsa_init returned HSA_STATUS_ERROR_OUT_OF_RESOURCES, as it does without access to /dev/kfd");
  if (status != 0) exit_with_error(fmt::format("hsa_init returned {:#x}", status));
  TRY_API(hsa, hsa_iterate_agents, print_agent, static_cast<void*>(&hsa));
}

}  // namespace hangtrap::runtimes
