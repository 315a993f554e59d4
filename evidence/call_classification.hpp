#pragma once

#include <cstdint>

// The API and category of a recorded call. The probes include this header and link only the C library, so it
// must not depend on any other. evidence/gpu_calls.hpp declares how the enumerators are stored.
namespace hangtrap {

/// The APIs that the recorder has a call table for.
enum class Api : uint8_t { opencl, level_zero, hsa, cuda, hip };

/// The effect of a call, which determines how long a recording retains it. Code compares ranges of these
/// values, so their order matters.
enum class CallCategory : uint8_t {
  other,            ///< recorded by name only
  query,            ///< a query without side effects
  enumerate,        ///< enumerates platforms or devices
  create,           ///< creates a long-lived object
  reference_count,  ///< retains or releases an object
  build,            ///< builds its first argument
  set_property,     ///< replaces a setting of its first argument
  append,           ///< appends to a command list
  reset,            ///< clears a command list
  work,             ///< submits work or waits for it
  flush,            ///< occurs in polling loops and does not count as progress, such as clFlush
  poll,             ///< tests for completion, or waits with a timeout
};

}  // namespace hangtrap
