#pragma once

#include "recorder/layers/call_recorder.hpp"

// Extracts the queue and the events from an OpenCL or Level Zero call by the types of its parameters, so that
// it also works for a call that is recorded by name only.
namespace hangtrap::probes {

/// Returns the index of the first of `Types` that is `Type`, or their number.
template <class Type, class... Types>
constexpr size_t find_type_index() {
  size_t index = 0;
  (void)((std::is_same_v<Type, Types> || (++index, false)) || ...);
  return index;
}

/// Returns the first argument of type `Type`, or null.
template <class Type, class... Arguments>
Type find_argument_by_type(Arguments... arguments) {
  const uint64_t words[] = {to_word(arguments)..., 0};
  return reinterpret_cast<Type>(words[find_type_index<Type, Arguments...>()]);
}

/// Returns the address of the argument of type `Type`, or null.
template <class Type, class... Arguments>
const Type* find_argument_address(const Arguments&... arguments) {
  const void* addresses[] = {&arguments..., nullptr};
  return static_cast<const Type*>(addresses[find_type_index<Type, Arguments...>()]);
}

/// Returns the list that is the first argument of type `Pointer`, whose length is the argument before it.
template <class Pointer, class... Arguments>
std::span<const uint64_t> find_list_argument(Arguments... arguments) {
  constexpr size_t index = find_type_index<Pointer, Arguments...>();
  const uint64_t words[] = {0, to_word(arguments)..., 0};
  return {to_pointer<uint64_t>(words[index + 1]), words[index + 1] != 0 ? words[index] : 0};
}

/// Puts `Tracker::track_call` between a slot's wrapper and the real function, if the call affects queues.
template <template <CallId, class> class Tracker, CallId call, class Function>
void wrap_and_track_slot(Function& slot) {
  if (slot == nullptr || slot == CallWrapper<call, Function>::record_call) return;
  if constexpr (get_call_row(call).parameters.effect != QueueEffect::none)
    Tracker<call, Function>::next = std::exchange(slot, Tracker<call, Function>::track_call);
  wrap_slot<call>(slot);
}

}  // namespace hangtrap::probes
