// Installs the recorder in the dispatch tables of Level Zero's tracing layer. Registering it as a tracer of
// that layer would cost five allocations per call, and the allocator's lock could hide a race.
#include "recorder/layers/level_zero_layer.hpp"

#include <dlfcn.h>
#include <level_zero/loader/ze_loader.h>
#include <level_zero/ze_ddi.h>

#include <bitset>
#include <cstdlib>

#include "recorder/layers/level_zero_tracking.hpp"
#include "recorder/layers/symbol_lookup.hpp"

namespace hangtrap::probes {
namespace {

// Placeholder types, so that all rows of structures.def can be checked against the vendor's header.
using cl_image_format = uint32_t[2];
using cl_image_desc = uint64_t[9];
using cl_buffer_region = uint64_t[2];
#define STRUCTURE(type, stype, text)                                             \
  static_assert(sizeof(type) == find_structure_by_name(#type)->get_field_offset( \
                                    find_structure_by_name(#type)->fields.count));
#include "recorder/apis/structures.def"

/// The API version that level_zero.def covers.
constexpr uint32_t known_api_version = ZE_MAKE_VERSION(1, 22);
constexpr size_t max_slot_count = 512;
constexpr size_t capture_query_index = 47;

using GetterFunction = ze_result_t(ze_api_version_t, void**);

/// Identifies a table in a template argument. The oldest supported header has no type for some tables.
constexpr uint64_t hash_table_name(std::string_view name) {
  uint64_t hash = 0;
  for (const char character : name) hash = hash * 131 + static_cast<uint8_t>(character);
  return hash;
}

/// A dispatch table, which is shorter in an older loader.
struct DispatchTable {
  void** slots;
  const std::bitset<max_slot_count>& is_present;

  template <class Pointer>
  Pointer get_function(size_t index) const {
    return is_present[index] ? reinterpret_cast<Pointer>(slots[index]) : nullptr;
  }

  template <CallId call, class Pointer>
  void wrap_function(size_t index) const {
    auto function = get_function<Pointer>(index);
    if (function == nullptr) return;
    wrap_and_track_slot<LevelZeroCallTracker, call>(function);
    slots[index] = reinterpret_cast<void*>(function);
  }
};

#define SLOT_INDEX(type, member) (offsetof(type, member) / sizeof(void*))

ze_pfnDriverGetExtensionFunctionAddress_t get_driver_extension_address;

/// The driver's own functions take its own handles, which can differ from the loader's, so they cannot share
/// the wrappers of the tables.
ze_result_t report_extension_lookup(ze_driver_handle_t driver, const char* name, void** address) {
  const ze_result_t status = get_driver_extension_address(driver, name, address);
  if (status == ZE_RESULT_SUCCESS && name != nullptr &&
      (strstr(name, "Append") != nullptr || strstr(name, "Synchronize") != nullptr))
    post_notice(RecorderNotice::unwrapped_level_zero_extension);
  return status;
}

template <uint64_t table_hash>
void wrap_table(const DispatchTable& table) {
  if constexpr (table_hash == hash_table_name("Event"))
    query_event_status =
        table.get_function<ze_pfnEventQueryStatus_t>(SLOT_INDEX(ze_event_dditable_t, pfnQueryStatus));
  if constexpr (table_hash == hash_table_name("Fence"))
    query_fence_status =
        table.get_function<ze_pfnFenceQueryStatus_t>(SLOT_INDEX(ze_fence_dditable_t, pfnQueryStatus));
  if constexpr (table_hash == hash_table_name("CommandList"))
    query_graph_capture = table.get_function<decltype(query_graph_capture)>(capture_query_index);
  if constexpr (table_hash == hash_table_name("Driver")) {
    constexpr size_t index = SLOT_INDEX(ze_driver_dditable_t, pfnGetExtensionFunctionAddress);
    get_driver_extension_address = table.get_function<ze_pfnDriverGetExtensionFunctionAddress_t>(index);
    if (get_driver_extension_address != nullptr)
      table.slots[index] = reinterpret_cast<void*>(report_extension_lookup);
  }
#define CALL(name, category, text)
#define SLOT(owner, member, name, category, text)                                        \
  if constexpr (table_hash == hash_table_name(#owner))                                   \
    table.wrap_function<CallId::name, decltype(decltype(ze_dditable_t::owner)::member)>( \
        SLOT_INDEX(decltype(ze_dditable_t::owner), member));
#define NEWER(owner, index, name, category, text)      \
  if constexpr (table_hash == hash_table_name(#owner)) \
    table.wrap_function<CallId::name, level_zero_signatures::name*>(index);
#include "recorder/apis/level_zero.def"
}

template <uint64_t table_hash>
struct TableGetter {
  static inline GetterFunction* original_getter = nullptr;
  static inline std::bitset<max_slot_count> is_present;

  /// The layer saves the table that it is given as its target, so this must precede the first real call.
  static void find_present_slots(ze_api_version_t version) {
    void* slots[max_slot_count]{};
    original_getter(version, slots);
    for (size_t index = 0; index < max_slot_count; ++index) is_present[index] = slots[index] != nullptr;
  }

  static ze_result_t fill_table(ze_api_version_t version, void** slots) {
    if (slots != nullptr && is_present.none()) find_present_slots(version);
    const ze_result_t status = original_getter(version, slots);
    if (status != ZE_RESULT_SUCCESS || slots == nullptr) return status;
    wrap_table<table_hash>({slots, is_present});
    post_notice(RecorderNotice::level_zero_tables_wrapped);
    if (version > known_api_version) post_notice(RecorderNotice::newer_level_zero_api);
    // A recent loader also fills tables that it uses only once the program enables tracing.
    if (const char* value = getenv("ZE_ENABLE_TRACING_LAYER"); value == nullptr || strcmp(value, "1") != 0)
      post_notice(RecorderNotice::level_zero_tracing_disabled);
    return status;
  }

  static void* wrap_getter(void* getter) {
    original_getter = reinterpret_cast<GetterFunction*>(getter);
    return reinterpret_cast<void*>(fill_table);
  }
};

/// A second loader in the same process has different drivers, and is not recorded.
bool is_in_tracing_layer(void* function) {
  static void* layer = nullptr;
  Dl_info symbol_info{};
  if (dladdr(function, &symbol_info) == 0 || strstr(symbol_info.dli_fname, "libze_tracing_layer") == nullptr)
    return false;
  if (layer == nullptr) layer = symbol_info.dli_fbase;
  if (layer != symbol_info.dli_fbase) post_notice(RecorderNotice::second_level_zero_loader);
  return layer == symbol_info.dli_fbase;
}

/// The experimental table of command lists has another order in the loaders 1.18.0 to 1.18.3.
bool has_reordered_table(void* layer) {
  ze_result_t (*get_version)(zel_component_version_t*) = nullptr;
  zel_component_version_t component{};
  if (load_function(get_version, layer, "zelLoaderGetVersion")) get_version(&component);
  const auto [major, minor, patch] = component.component_lib_version;
  return major == 1 && minor == 18 && patch <= 3;
}

}  // namespace

void* wrap_table_getter(void* library, const char* name, void* getter) {
  if (getter == nullptr || !is_in_tracing_layer(getter)) return getter;
  if (strcmp(name, "zeGetCommandListExpProcAddrTable") == 0 && has_reordered_table(library)) {
    post_notice(RecorderNotice::reordered_level_zero_table);
    return getter;
  }
#define SLOT(owner, member, call, category, text)        \
  if (strcmp(name, "zeGet" #owner "ProcAddrTable") == 0) \
    return TableGetter<hash_table_name(#owner)>::wrap_getter(getter);
#define NEWER(owner, index, call, category, text) SLOT(owner, index, call, category, text)
#include "recorder/apis/level_zero.def"
  return getter;
}

}  // namespace hangtrap::probes
