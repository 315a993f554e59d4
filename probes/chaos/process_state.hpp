#pragma once

#include <cstring>
#include <ctime>
#include <string_view>

#include "probes/chaos/shared_state.hpp"

// The probe runs inside the program's locks, allocators and signal handlers. It therefore takes no lock, and
// calls no function that it interposes.
namespace hangtrap::probes::chaos {

/// Null unless this process belongs to a run under --chaos.
extern SharedState* shared_state;

template <class T>
T load_relaxed(const T& value) {
  return __atomic_load_n(&value, __ATOMIC_RELAXED);
}

template <class T>
void store_relaxed(T& target, std::type_identity_t<T> value) {
  __atomic_store_n(&target, value, __ATOMIC_RELAXED);
}

/// Returns the previous value.
template <class T>
T fetch_add(T& target, std::type_identity_t<T> amount) {
  return __atomic_fetch_add(&target, amount, __ATOMIC_SEQ_CST);
}

/// On failure, `expected` gets the current value.
template <class T>
bool compare_exchange(T& target, T& expected, std::type_identity_t<T> desired) {
  return __atomic_compare_exchange_n(&target, &expected, desired, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
}

/// Unlike the C library's wrappers, it is no cancellation point and leaves errno alone. Returns -errno on
/// failure.
inline long make_system_call(long number, long first = 0, long second = 0, long third = 0, long fourth = 0) {
  register long fourth_register asm("r10") = fourth;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(first), "S"(second), "d"(third), "r"(fourth_register)
               : "rcx", "r11", "memory");
  return number;
}

inline uint64_t read_clock_ns(clockid_t clock_id = CLOCK_MONOTONIC) {
  timespec now{};
  clock_gettime(clock_id, &now);
  return static_cast<uint64_t>(now.tv_sec * 1'000'000'000 + now.tv_nsec);
}

/// Copies `prefix` and `text` into the shared state as one string. Returns 0 if it is full.
inline TextOffset store_text(std::string_view text, std::string_view prefix = "") {
  const auto size = static_cast<uint32_t>(prefix.size() + text.size() + 1);
  if (load_relaxed(shared_state->text_size) > sizeof shared_state->text) return 0;
  const uint32_t offset = fetch_add(shared_state->text_size, size) + 1;
  if (uint64_t{offset} + size > sizeof shared_state->text) return 0;
  memcpy(shared_state->text + offset, prefix.data(), prefix.size());
  memcpy(shared_state->text + offset + prefix.size(), text.data(), text.size());
  return offset;
}

}  // namespace hangtrap::probes::chaos
