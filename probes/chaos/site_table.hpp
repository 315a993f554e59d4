#pragma once

#include "probes/chaos/calls.hpp"
#include "probes/chaos/process_state.hpp"
#include "probes/chaos/python_location.hpp"
#include "probes/chaos/stack_walker.hpp"

namespace hangtrap::probes::chaos {

/// Returns the entry for `call` from `stack`, which is added if it is new; null if the table is full. `stack`
/// must have a frame.
SiteEntry* find_site(Call call, const CallStack& stack, const std::optional<PythonLocation>& python_location);

/// Returns the entry for `call`, with the callers of `origin`.
SiteEntry* find_derived_site(Call call, const SiteEntry& origin);

inline uint32_t get_site_index(const SiteEntry& site) {
  return static_cast<uint32_t>(&site - shared_state->sites);
}

inline void set_site_flag(SiteEntry& site, SiteFlag flag) {
  if ((load_relaxed(site.flags) & flag) == 0) __atomic_fetch_or(&site.flags, flag, __ATOMIC_RELAXED);
}

}  // namespace hangtrap::probes::chaos
