// A libze_loader.so.1 with Sysman and one wedged GPU, since Debian's loader predates zesInit. By default it
// behaves like Intel's driver on xe, where ZES_ENABLE_SYSMAN gives no Sysman and excludes zesInit.
// DOUBLE_FAULT:
//   legacy-i915      there is no zesInit, and ZES_ENABLE_SYSMAN makes a core handle a Sysman handle
//   legacy-xe        there is no zesInit, and so no Sysman
//   device-lost      the memory query fails
#include <level_zero/zes_api.h>

#include <cstring>

#include "faults.hpp"

struct _ze_driver_handle_t {};
struct _ze_device_handle_t {
  bool has_sysman;
};

namespace {

_ze_driver_handle_t driver;
_ze_device_handle_t core_device;
_ze_device_handle_t sysman_device;

bool has_legacy_variable() {
  return doubles::get_environment_number("ZES_ENABLE_SYSMAN", 0) == 1;
}

template <class Item>
ze_result_t list_one_item(Item item, uint32_t* count, Item* items) {
  *count = 1;
  if (items != nullptr) *items = item;
  return ZE_RESULT_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the header has Hungarian names.
extern "C" {

ze_result_t zeInit(ze_init_flags_t) {
  core_device.has_sysman = doubles::has_fault("legacy-i915") && has_legacy_variable();
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDriverGet(uint32_t* count, ze_driver_handle_t* drivers) {
  return list_one_item(&driver, count, drivers);
}

ze_result_t zeDeviceGet(ze_driver_handle_t, uint32_t* count, ze_device_handle_t* devices) {
  return list_one_item(&core_device, count, devices);
}

ze_result_t zeDriverGetProperties(ze_driver_handle_t, ze_driver_properties_t* properties) {
  properties->driverVersion = 1;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetProperties(ze_device_handle_t, ze_device_properties_t* properties) {
  std::strcpy(properties->name, "Test Arc");
  return ZE_RESULT_SUCCESS;
}

ze_result_t zesInit(uint32_t) {
  if (doubles::has_fault("legacy-i915") || doubles::has_fault("legacy-xe"))
    return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
  sysman_device.has_sysman = !has_legacy_variable();
  return sysman_device.has_sysman ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
}

ze_result_t zesDriverGet(uint32_t* count, zes_driver_handle_t* drivers) {
  return list_one_item(&driver, count, drivers);
}

ze_result_t zesDeviceGet(zes_driver_handle_t, uint32_t* count, zes_device_handle_t* devices) {
  return list_one_item(&sysman_device, count, devices);
}

ze_result_t zesDevicePciGetProperties(zes_device_handle_t device, zes_pci_properties_t* properties) {
  properties->address = {0, 9, 0, 0};
  return device->has_sysman ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_UNINITIALIZED;
}

ze_result_t zesDeviceGetProperties(zes_device_handle_t device, zes_device_properties_t* properties) {
  return zeDeviceGetProperties(device, &properties->core);
}

ze_result_t zesDeviceGetState(zes_device_handle_t device, zes_device_state_t* state) {
  state->reset = ZES_RESET_REASON_FLAG_WEDGED;
  return device->has_sysman ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_UNINITIALIZED;
}

ze_result_t zesDeviceEnumMemoryModules(zes_device_handle_t, uint32_t* count, zes_mem_handle_t* modules) {
  return list_one_item<zes_mem_handle_t>(nullptr, count, modules);
}

ze_result_t zesMemoryGetState(zes_mem_handle_t, zes_mem_state_t* state) {
  state->size = 4096;
  state->free = 1024;
  return doubles::has_fault("device-lost") ? ZE_RESULT_ERROR_DEVICE_LOST : ZE_RESULT_SUCCESS;
}

ze_result_t zesDeviceProcessesGetState(zes_device_handle_t, uint32_t*, zes_process_state_t*) {
  return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
