#pragma once

#include <fmt/format.h>

#include "evidence/gpu_calls.hpp"

// Determines which calls refer to the same context, buffer or kernel. Runtimes reuse a handle after its
// release.
namespace hangtrap::analysis {

struct GpuObject {
  /// The C type name, or "memory" or "mapping".
  std::string type;
  /// The zero-based index among the objects of the same type and process.
  uint32_t number = 0;
  uint64_t address = 0;
  std::optional<uint64_t> size;
  /// Indexes of the call that created or first enumerated the object, and of the release that destroyed it.
  size_t create_call_index = 0;
  std::optional<size_t> release_call_index;
  /// The numbers of the devices that it belongs to.
  std::vector<uint32_t> devices;
  /// The name of a kernel, and the code hash of a kernel or program.
  std::string name;
  std::optional<uint64_t> code_hash;

  bool is_device() const { return get_kind() == "device"; }
  /// Whether the object exists independently of the program, which only enumerates it.
  bool is_preexisting() const { return is_device() || get_kind() == "platform" || get_kind() == "driver"; }
  /// "queue" for cl_command_queue.
  std::string get_kind() const;
};

/// Whether `call` must precede all other calls of its API.
inline bool is_initialization(const GpuCall& call) {
  return call.name == "zeInit" || call.name == "cuInit";
}

std::string demangle_kernel_name(std::string_view name);

/// Fills in the objects of each operand.
std::vector<GpuObject> link_objects(std::vector<GpuCall>& calls);

/// Returns the devices that `call` names, or else those of its first argument that belongs to any.
std::vector<uint32_t> get_call_devices(const GpuCall& call, const std::vector<GpuObject>& objects);

/// This many waits are retained regardless of their age; see recorder/reader/user_event_tracker.hpp.
constexpr size_t max_unset_event_wait_count = 8;

/// Whether some of the linked `calls` have not returned, and each of those depends on a user event that the
/// program has not set. They would then hang under any runtime.
bool is_blocked_by_unset_event(const std::vector<GpuCall>& calls);

enum class UnusedObjects { kept, dropped };

/// Returns which of the linked `calls` remain if the history is truncated to those marked in `recent`: those
/// calls, and the calls that set up the objects that they use or, depending on `unused`, that are still
/// alive.
std::vector<bool> add_setup_calls(const std::vector<GpuCall>& calls, const std::vector<GpuObject>& objects,
                                  std::vector<bool> recent, UnusedObjects unused);

/// Sorts `calls` by start time, except that a call that creates an object is ordered by its return time.
/// Returns the former index of each call.
std::vector<size_t> sort_by_effective_time(std::vector<GpuCall>& calls);

}  // namespace hangtrap::analysis
