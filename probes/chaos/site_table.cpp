#include "probes/chaos/site_table.hpp"

#include <array>

#include "probes/chaos/module_table.hpp"
#include "probes/chaos/seed.hpp"

namespace hangtrap::probes::chaos {
namespace {

constexpr size_t max_site_probe_count = 64;

constexpr auto call_name_hashes = [] {
  std::array<uint64_t, call_count> hashes{};
  for (size_t index = 0; index < call_count; ++index) hashes[index] = hash_text(call_table[index].name);
  return hashes;
}();

/// `fill_entry` sets the callers of a new entry.
template <class FillEntry>
SiteEntry* find_or_add_site(Call call, const FrameEntry& caller, uint32_t context, FillEntry fill_entry) {
  const uint64_t instruction_key = compute_instruction_key(call_name_hashes[static_cast<size_t>(call)],
                                                           get_module_key(caller), caller.offset);
  const uint64_t key = mix_hash(instruction_key, context);
  SiteEntry* new_entry = nullptr;
  SiteEntry* site = nullptr;
  for (size_t step = 0; step < max_site_probe_count && site == nullptr; ++step) {
    uint16_t& slot = shared_state->site_slots[(key + step) % std::size(shared_state->site_slots)];
    uint16_t slot_value = __atomic_load_n(&slot, __ATOMIC_ACQUIRE);
    if (slot_value == 0 && new_entry == nullptr) {
      if (load_relaxed(shared_state->site_count) >= max_site_count) return nullptr;
      const uint32_t index = fetch_add(shared_state->site_count, 1);
      if (index >= max_site_count) return nullptr;
      new_entry = &shared_state->sites[index];
      fill_entry(*new_entry);
      new_entry->instruction_key = instruction_key;
      new_entry->context = context;
      new_entry->call = static_cast<uint16_t>(call);
      new_entry->key = key;
    }
    if (slot_value == 0 &&
        compare_exchange(slot, slot_value, static_cast<uint16_t>(get_site_index(*new_entry) + 1)))
      return new_entry;
    if (SiteEntry& found = shared_state->sites[(slot_value - 1U) % max_site_count]; found.key == key)
      site = &found;
  }
  // Another thread has added the same site first.
  if (new_entry != nullptr) new_entry->key = 0;
  return site;
}

}  // namespace

SiteEntry* find_site(Call call, const CallStack& stack,
                     const std::optional<PythonLocation>& python_location) {
  uint64_t context = python_location ? python_location->context : 0;
  for (uint16_t index = 1; index < stack.frame_count && !python_location; ++index)
    context = mix_hash(context, get_module_key(stack.frames[index]) + stack.frames[index].offset);
  return find_or_add_site(call, stack.frames[0], static_cast<uint32_t>(context), [&](SiteEntry& entry) {
    entry.frame_count = stack.frame_count;
    memcpy(entry.frames, stack.frames, stack.frame_count * sizeof(FrameEntry));
    if (!python_location) return;
    entry.python_file = store_text(python_location->file);
    entry.python_function = store_text(python_location->function);
    entry.python_line = python_location->line;
    if (python_location->is_in_script)
      entry.flags = in_python_script | (python_location->is_innermost_frame ? called_by_python_script : 0U);
  });
}

SiteEntry* find_derived_site(Call call, const SiteEntry& origin) {
  return find_or_add_site(call, origin.frames[0], origin.context, [&](SiteEntry& entry) {
    entry = origin;
    entry.visit_count = 0;
    memset(entry.thread_visits, 0, sizeof entry.thread_visits);
  });
}

}  // namespace hangtrap::probes::chaos
