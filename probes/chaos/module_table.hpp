#pragma once

#include <optional>

#include "probes/chaos/process_state.hpp"

namespace hangtrap::probes::chaos {

struct CodeAddress {
  FrameEntry frame;
  /// The address is in the C or C++ library, in a sanitizer or in hangtrap's own libraries.
  bool is_in_system_library;
};

void initialize_module_table();

inline uint64_t get_module_key(const FrameEntry& frame) {
  return shared_state->modules[frame.module_index % max_module_count].key;
}

/// Adds the module that contains `address` to the shared state. Returns std::nullopt if there is none, or if
/// the table is full. Before glibc 2.35, it takes the dynamic loader's lock.
std::optional<CodeAddress> resolve_code_address(uintptr_t address);

}  // namespace hangtrap::probes::chaos
