#include <level_zero/zes_api.h>

#include <cstdlib>

#include "capture/device/runtimes/runtime_query.hpp"

// Sysman can also reset a device and run diagnostics, which kill the processes that use it. Call only getters
// here.
namespace hangtrap::runtimes {
namespace {

/// Like `check_status`, but a feature that the device lacks is no gap.
bool check_supported_status(std::string_view function, long status) {
  return status != ZE_RESULT_ERROR_UNSUPPORTED_FEATURE && check_status(function, status);
}

#define TRY_ZE(library, function, ...) \
  check_supported_status(#function, CALL_API(library, function, __VA_ARGS__))

/// `enumerate` returns whether it succeeded.
template <class Item, class Enumerate>
std::vector<Item> enumerate_items(Enumerate enumerate, const Item& initial_value = {}) {
  uint32_t count = 0;
  if (!enumerate(&count, static_cast<Item*>(nullptr))) return {};
  std::vector<Item> items(count, initial_value);
  if (count != 0 && !enumerate(&count, items.data())) return {};
  items.resize(std::min<size_t>(count, items.size()));
  return items;
}

std::vector<ze_driver_handle_t> initialize_core_drivers(const RuntimeLibrary& ze) {
  const long status = CALL_API(ze, zeInit, 0U);
  if (status == ZE_RESULT_ERROR_UNINITIALIZED)
    exit_with_error("zeInit returned ZE_RESULT_ERROR_UNINITIALIZED: no driver or no device");
  if (status != 0) exit_with_error(fmt::format("zeInit returned {:#x}", status));
  return enumerate_items<ze_driver_handle_t>(
      [&](auto... outputs) { return TRY_API(ze, zeDriverGet, outputs...); });
}

std::vector<ze_device_handle_t> list_core_devices(const RuntimeLibrary& ze, ze_driver_handle_t driver) {
  return enumerate_items<ze_device_handle_t>(
      [&](auto... outputs) { return TRY_API(ze, zeDeviceGet, driver, outputs...); });
}

void print_sysman_device(const RuntimeLibrary& ze, zes_device_handle_t device) {
  zes_pci_properties_t pci{ZES_STRUCTURE_TYPE_PCI_PROPERTIES};
  // Without its address, the state cannot be assigned to a GPU.
  if (!TRY_API(ze, zesDevicePciGetProperties, device, &pci)) return;
  zes_device_properties_t properties{ZES_STRUCTURE_TYPE_DEVICE_PROPERTIES};
  properties.core.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES;
  TRY_ZE(ze, zesDeviceGetProperties, device, &properties);
  print_property("device", properties.core.name);
  print_property("pci", fmt::format("{:04x}:{:02x}:{:02x}.{}", pci.address.domain, pci.address.bus,
                                    pci.address.device, pci.address.function));
  if (zes_device_state_t state{ZES_STRUCTURE_TYPE_DEVICE_STATE};
      TRY_ZE(ze, zesDeviceGetState, device, &state))
    print_property("wedged", (state.reset & ZES_RESET_REASON_FLAG_WEDGED) != 0 ? "yes" : "no");
  uint64_t total = 0;
  uint64_t free = 0;
  for (zes_mem_handle_t memory : enumerate_items<zes_mem_handle_t>(
           [&](auto... outputs) { return TRY_ZE(ze, zesDeviceEnumMemoryModules, device, outputs...); })) {
    if (zes_mem_state_t state{ZES_STRUCTURE_TYPE_MEM_STATE}; TRY_ZE(ze, zesMemoryGetState, memory, &state)) {
      total += state.size;
      free += state.free;
    }
  }
  if (total != 0) {
    print_property("memory total", total);
    print_property("memory used", total - std::min(total, free));
  }
  const auto list_processes = [&](auto... outputs) {
    return TRY_ZE(ze, zesDeviceProcessesGetState, device, outputs...);
  };
  for (const zes_process_state_t& process :
       enumerate_items(list_processes, zes_process_state_t{ZES_STRUCTURE_TYPE_PROCESS_STATE})) {
    if (static_cast<pid_t>(process.processId) != ::getpid())
      print_property("holder", fmt::format("{} {}", process.processId, process.memSize));
  }
}

/// Returns false if the loader or the driver predates zesInit. Headers before 1.5 of the specification do
/// not declare these functions.
bool query_standalone_sysman(const RuntimeLibrary& ze) {
  if (ze.call_function<ze_result_t(uint32_t)>("zesInit", 0U) != 0) return false;
  const auto list_drivers = [&](auto... outputs) {
    return check_status("zesDriverGet", ze.call_function<decltype(zeDriverGet)>("zesDriverGet", outputs...));
  };
  for (zes_driver_handle_t driver : enumerate_items<zes_driver_handle_t>(list_drivers)) {
    const auto list_devices = [&](auto... outputs) {
      return check_status("zesDeviceGet",
                          ze.call_function<decltype(zeDeviceGet)>("zesDeviceGet", driver, outputs...));
    };
    for (zes_device_handle_t device : enumerate_items<zes_device_handle_t>(list_devices))
      print_sysman_device(ze, device);
  }
  return true;
}

}  // namespace

void query_level_zero() {
  const RuntimeLibrary ze("libze_loader.so.1");
  for (ze_driver_handle_t driver : initialize_core_drivers(ze)) {
    ze_driver_properties_t driver_properties{ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES};
    TRY_ZE(ze, zeDriverGetProperties, driver, &driver_properties);
    for (ze_device_handle_t device : list_core_devices(ze, driver)) {
      ze_device_properties_t properties{ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
      TRY_ZE(ze, zeDeviceGetProperties, device, &properties);
      print_property("device", properties.name);
      print_property("driver version", fmt::format("{:#x}", driver_properties.driverVersion));
      print_property("largest allocation", properties.maxMemAllocSize);
    }
  }
}

void query_sysman() {
  // The variable selects the older initialization, which works only on i915 and excludes zesInit.
  ::unsetenv("ZES_ENABLE_SYSMAN");
  const RuntimeLibrary ze("libze_loader.so.1");
  if (query_standalone_sysman(ze)) return;
  ::setenv("ZES_ENABLE_SYSMAN", "1", 1);
  // A flat hierarchy has a handle for each tile, and those are not Sysman handles.
  ::setenv("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE", 1);
  for (ze_driver_handle_t driver : initialize_core_drivers(ze)) {
    for (ze_device_handle_t device : list_core_devices(ze, driver)) print_sysman_device(ze, device);
  }
}

}  // namespace hangtrap::runtimes
