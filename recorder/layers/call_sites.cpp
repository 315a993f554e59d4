// Unwinding takes microseconds, so each call stack is unwound once. It is then recognized by its return
// addresses, which are at the same distances from the stack pointer.
#include "recorder/layers/call_sites.hpp"

#include <dlfcn.h>
#include <unwind.h>

#include <cerrno>

#include "recorder/layers/entry_writer.hpp"
#include "recorder/layers/handle_map.hpp"
#include "recorder/layers/object_names.hpp"
#include "recorder/layers/symbol_lookup.hpp"

namespace hangtrap::probes {
namespace {

constexpr size_t max_site_frame_count = 18;
constexpr size_t site_probe_count = 64;

struct StackPattern {
  uint32_t frame_count;
  uint32_t offsets[max_site_frame_count];
  uint64_t return_addresses[max_site_frame_count];
};

struct SiteEntry {
  std::atomic<uint64_t> key;
  /// An index into `stack_patterns`, plus one; 0 until the pattern is complete.
  std::atomic<uint32_t> pattern_number;
  uint32_t site;
};

constinit SiteEntry site_entries[8192]{};
StackPattern stack_patterns[std::size(site_entries)];
std::atomic<uint32_t> stack_pattern_count;

/// Loaded on demand, as glibc's backtrace does, since the recorder links only the C library.
struct Unwinder {
  decltype(_Unwind_Backtrace)* walk_stack;
  decltype(_Unwind_GetIP)* get_return_address;
  decltype(_Unwind_GetCFA)* get_stack_pointer;
};

struct UnwindState {
  Unwinder unwinder;
  uint64_t base;
  StackPattern& pattern;
};

Unwinder load_unwinder() {
  static Unwinder unwinder;
  static std::atomic<bool> is_loaded;
  if (is_loaded) return unwinder;
  const int saved_errno = errno;
  if (void* library = dlopen("libgcc_s.so.1", RTLD_NOW)) {
    load_function(unwinder.walk_stack, library, "_Unwind_Backtrace");
    load_function(unwinder.get_return_address, library, "_Unwind_GetIP");
    load_function(unwinder.get_stack_pointer, library, "_Unwind_GetCFA");
  }
  errno = saved_errno;
  is_loaded = true;
  return unwinder;
}

_Unwind_Reason_Code add_pattern_frame(_Unwind_Context* context, void* state_pointer) {
  auto& [unwinder, base, pattern] = *static_cast<UnwindState*>(state_pointer);
  const uint64_t location = unwinder.get_stack_pointer(context) - sizeof(uint64_t);
  if (location < base) return _URC_NO_REASON;
  const uint64_t return_address = unwinder.get_return_address(context);
  if (return_address == 0 || location - base > UINT32_MAX ||
      *to_pointer<uint64_t>(location) != return_address)
    return _URC_END_OF_STACK;
  pattern.offsets[pattern.frame_count] = static_cast<uint32_t>(location - base);
  pattern.return_addresses[pattern.frame_count++] = return_address;
  return pattern.frame_count < max_site_frame_count ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/// Innermost first: each match shows that the next offset is within the stack.
bool matches_stack(const StackPattern& pattern, uint64_t base) {
  for (size_t index = 0; index < pattern.frame_count; ++index) {
    if (*to_pointer<uint64_t>(base + pattern.offsets[index]) != pattern.return_addresses[index]) return false;
  }
  return true;
}

[[gnu::cold, gnu::noinline]] uint32_t unwind_into_entry(SiteEntry& entry, uint64_t base) {
  const uint32_t pattern_index = stack_pattern_count++;
  UnwindState state{load_unwinder(), base, stack_patterns[pattern_index]};
  if (state.unwinder.walk_stack != nullptr) state.unwinder.walk_stack(add_pattern_frame, &state);
  entry.site = store_text({reinterpret_cast<const char*>(state.pattern.return_addresses),
                           state.pattern.frame_count * sizeof(uint64_t)},
                          TextHeader::native_site);
  entry.pattern_number = pattern_index + 1;
  return entry.site;
}

}  // namespace

uint32_t find_call_site(uint64_t hint) {
  if (const uint32_t site = find_python_site()) return site;
  const auto base = reinterpret_cast<uint64_t>(__builtin_frame_address(0));
  const uint64_t key = mix_key(base, hint) | 1;
  for (size_t step = 0; step < site_probe_count; ++step) {
    SiteEntry& entry = site_entries[((key >> 40) + step) % std::size(site_entries)];
    uint64_t found = entry.key;
    if (found == 0 && entry.key.compare_exchange_strong(found, key)) {
      const uint32_t site = unwind_into_entry(entry, base);
      // A tail call would release the frame that `base` points to.
      asm volatile("");
      return site;
    }
    if (found == key && entry.pattern_number != 0 &&
        matches_stack(stack_patterns[entry.pattern_number - 1], base))
      return entry.site;
  }
  return 0;
}

}  // namespace hangtrap::probes
