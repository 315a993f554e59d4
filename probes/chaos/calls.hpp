#pragma once

#include <cstdint>
#include <iterator>

namespace hangtrap::probes::chaos {

/// `reset` ends the life of a lock and is never delayed. `external` calls can race with something outside the
/// process, so they are sites even if it has one thread.
enum class CallKind : uint8_t {
  lock,
  shared_lock,
  try_lock,
  unlock,
  reset,
  semaphore_wait,
  semaphore_post,
  wait,
  notify,
  external
};

enum class Call : uint16_t {
#define LIBC(name, kind) name,
#define CONDITION LIBC
#define RUNTIME LIBC
#define CUSTOM LIBC
#include "probes/chaos/calls.def"
};

struct CallInfo {
  const char* name;
  CallKind kind;
};

/// Indexed by Call.
inline constexpr CallInfo call_table[] = {
#define LIBC(name, kind) {#name, CallKind::kind},
#define CONDITION LIBC
#define RUNTIME LIBC
#define CUSTOM LIBC
#include "probes/chaos/calls.def"
};
constexpr size_t call_count = std::size(call_table);

constexpr const CallInfo& get_call_info(Call call) {
  return call_table[static_cast<size_t>(call)];
}

}  // namespace hangtrap::probes::chaos
