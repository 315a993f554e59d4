// An HSA runtime that loads HSA_TOOLS_LIB as a ROCr with rocprofiler-register does, and calls through its
// tables. Its only signal is never set. DOUBLE_MAJOR_VERSION and DOUBLE_SLOT_COUNT describe its extension
// table.
#define AMD_INTERNAL_BUILD
#include <dlfcn.h>
#include <hsa/hsa_api_trace.h>

#include "faults.hpp"

namespace {

CoreApiTable core_table{};
struct {
  ApiTableVersion version;
  void* slots[128];
} extension_table{};

bool loads_legacy_tools() {
  return ::dlsym(RTLD_DEFAULT, "rocprofiler_configure") == nullptr ||
         doubles::get_environment_number("HSA_TOOLS_ROCPROFILER_V1_TOOLS", 0) != 0;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
hsa_status_t hsa_init() {
  core_table.version = {2, sizeof core_table};
  core_table.hsa_signal_wait_scacquire_fn = [](hsa_signal_t, hsa_signal_condition_t, hsa_signal_value_t,
                                               uint64_t, hsa_wait_state_t) -> hsa_signal_value_t {
    doubles::block_in_driver();
  };
  extension_table.version = {
      static_cast<uint32_t>(doubles::get_environment_number("DOUBLE_MAJOR_VERSION", 2)),
      static_cast<uint32_t>(sizeof(ApiTableVersion) +
                            sizeof(void*) * doubles::get_environment_number("DOUBLE_SLOT_COUNT", 76))};
  const char* path = std::getenv("HSA_TOOLS_LIB");
  if (path == nullptr || !loads_legacy_tools()) return HSA_STATUS_SUCCESS;
  HsaApiTable tables{};
  tables.core_ = &core_table;
  tables.amd_ext_ = reinterpret_cast<AmdExtTable*>(&extension_table);
  using Initializer = bool(HsaApiTable*, uint64_t, uint64_t, const char* const*);
  reinterpret_cast<Initializer*>(::dlsym(::dlopen(path, RTLD_NOW), "OnLoad"))(&tables, 3, 0, nullptr);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_signal_create(hsa_signal_value_t, uint32_t, const hsa_agent_t*, hsa_signal_t* signal) {
  *signal = {1};
  return HSA_STATUS_SUCCESS;
}

hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t condition,
                                             hsa_signal_value_t value, uint64_t timeout,
                                             hsa_wait_state_t state) {
  return core_table.hsa_signal_wait_scacquire_fn(signal, condition, value, timeout, state);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
