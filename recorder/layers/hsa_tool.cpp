// The recorder as a tools library of the HSA runtime.
#define AMD_INTERNAL_BUILD
#include <hsa/hsa_api_trace.h>

#include <span>

#include "recorder/layers/call_recorder.hpp"

// Within this namespace, each name is the function declared here, or else that of the header. Only their
// types are used.
namespace hangtrap::probes::hsa_signatures {

hsa_status_t hsa_amd_memory_async_copy_on_engine(void*, hsa_agent_t, const void*, hsa_agent_t, size_t,
                                                 uint32_t, const hsa_signal_t*, hsa_signal_t, uint32_t, bool);
hsa_status_t hsa_amd_vmem_handle_create(hsa_amd_memory_pool_t, size_t, uint32_t, uint64_t, uint64_t*);
hsa_status_t hsa_amd_vmem_handle_release(uint64_t);
hsa_status_t hsa_amd_vmem_map(void*, size_t, size_t, uint64_t, uint64_t);
hsa_status_t hsa_amd_vmem_unmap(void*, size_t);
hsa_status_t hsa_amd_vmem_set_access(void*, size_t, const void*, size_t);
hsa_status_t hsa_amd_agent_set_async_scratch_limit(hsa_agent_t, size_t);
hsa_status_t hsa_amd_ais_file_write(uint64_t, void*, uint64_t, int64_t, uint64_t*, int32_t*);
hsa_status_t hsa_amd_ais_file_read(uint64_t, void*, uint64_t, int64_t, uint64_t*, int32_t*);
uint32_t hsa_amd_signal_wait_all(uint32_t, hsa_signal_t*, hsa_signal_condition_t*, hsa_signal_value_t*,
                                 uint64_t, hsa_wait_state_t, hsa_signal_value_t*);

#define CALL(name, category, text)
#define EXTENSION(index, name, category, text) using name##_type = decltype(name);
#include "recorder/apis/hsa.def"
#undef CALL

}  // namespace hangtrap::probes::hsa_signatures

namespace {

using namespace hangtrap::probes;

/// A table's major version changes with its layout.
constexpr uint32_t max_known_major_version = 2;
/// The slots of the extension table in ROCm 7.2.
constexpr size_t known_extension_count = 76;
/// ROCm 5.6 inserted two slots at this index, and then had `min_count_with_engine_slots`.
constexpr size_t first_engine_slot_index = 16;
constexpr size_t engine_slot_count = 2;
constexpr size_t min_count_with_engine_slots = 55;
/// Before ROCm 5.6, the slots from this index on differ between versions.
constexpr size_t first_unstable_slot_index = 49;

/// Returns no slots if the layout is unknown. A table's minor version is its size.
std::span<void*> get_table_slots(ApiTableVersion& version) {
  if (version.major_id > max_known_major_version || version.minor_id < sizeof version) {
    post_notice(RecorderNotice::unknown_hsa_table);
    return {};
  }
  return {reinterpret_cast<void**>(&version + 1), (version.minor_id - sizeof version) / sizeof(void*)};
}

/// Returns `slot_count` or more if a table of that length has no such function.
size_t translate_extension_index(size_t index, size_t slot_count) {
  if (slot_count >= min_count_with_engine_slots || index < first_engine_slot_index) return index;
  return index < first_engine_slot_index + engine_slot_count || index >= first_unstable_slot_index
             ? slot_count
             : index - engine_slot_count;
}

/// An older runtime's table is shorter.
template <CallId call, class Function>
void wrap_slot_if_present(std::span<void*> slots, size_t index) {
  if (index >= slots.size()) return;
  auto* function = reinterpret_cast<Function*>(slots[index]);
  wrap_slot<call>(function);
  slots[index] = reinterpret_cast<void*>(function);
}

}  // namespace

HANGTRAP_EXPORT bool OnLoad(HsaApiTable* tables, uint64_t, uint64_t, const char* const*) {
  if (tables == nullptr) return true;
  post_notice(RecorderNotice::hsa_tool_loaded);
  const std::span<void*> core = get_table_slots(tables->core_->version);
  const std::span<void*> extensions = get_table_slots(tables->amd_ext_->version);
  if (extensions.size() > known_extension_count) post_notice(RecorderNotice::newer_hsa_table);
#define CALL(name, category, text)                    \
  wrap_slot_if_present<CallId::name, decltype(name)>( \
      core, (offsetof(CoreApiTable, name##_fn) - sizeof(ApiTableVersion)) / sizeof(void*));
#define EXTENSION(index, name, category, text)                     \
  wrap_slot_if_present<CallId::name, hsa_signatures::name##_type>( \
      extensions, translate_extension_index(index, extensions.size()));
#include "recorder/apis/hsa.def"
  // ROCr 5.2 crashes at exit if a tool's OnLoad has returned false.
  return true;
}

HANGTRAP_EXPORT void OnUnload() {}
