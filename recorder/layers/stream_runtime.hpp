#pragma once

#include <cstdint>

#include "evidence/call_classification.hpp"

// The calls that the recorder itself makes to libcuda and libamdhip64. They bypass the wrappers, and each
// falls back to a default if the library lacks the function.
namespace hangtrap::probes {

/// The handles of the default streams, which are the same in both APIs.
constexpr uint64_t legacy_stream = 1;
constexpr uint64_t per_thread_stream = 2;

/// Returns a handle for dlsym, or null if the library is not loaded.
void* find_runtime_library(Api api);

/// HIP has no contexts, so its context is the device's number plus one. Returns 0 if there is none.
uint64_t get_current_context(Api api);

struct StreamProperties {
  uint64_t context;
  /// Negative if unknown.
  int32_t device;
  bool is_blocking;
};

StreamProperties query_stream_properties(Api api, uint64_t stream, uint64_t current_context);
/// Also true if the query fails.
bool is_stream_capturing(Api api, uint64_t stream);
bool is_primary_context_active(int32_t device);
/// Returns null if it is unknown. `is_host_stub` tells a HIP kernel's host function from a hipFunction_t.
const char* query_kernel_name(Api api, uint64_t function, bool is_host_stub);

/// Enqueues a write of `value` to QueueTable::markers[slot_index]. `context` must be the current context.
bool enqueue_marker_write(Api api, uint64_t context, uint64_t stream, uint64_t slot_index, uint32_t value);

}  // namespace hangtrap::probes
