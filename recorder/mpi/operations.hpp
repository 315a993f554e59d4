#pragma once

#include "recorder/mpi/handle_index.hpp"
#include "recorder/mpi/mpi_library.hpp"

// The table of a rank's pending operations and requests. The caller of each function holds the StateLock.
namespace hangtrap::mpi {

/// The part of an operation that hangtrap does not read.
struct SlotInfo {
  Communicator* communicator;
  /// The next slot in the free list, or among those of one wait call.
  uint32_t next;
  /// The request's index in the array of that call.
  uint32_t array_index;
  bool is_in_wait_call;
  bool is_persistent;
  bool is_cancelled;
};

inline SlotInfo slot_infos[max_operation_count];

inline Operation& get_operation(uint32_t slot) {
  return hangtrap_mpi_state.operations[slot];
}

/// Returns `no_slot` if the table is full.
uint32_t allocate_slot(Communicator* communicator);
/// Also removes the slot's request.
void release_slot(uint32_t slot);

/// Assigns the next sequence number, and makes `operation` pending.
void start_operation(Operation& operation, Communicator& communicator);
/// Adds `operation` to the history of its peer or communicator, and counts it as progress.
void complete_operation(const Operation& operation, Communicator& communicator);
/// Stops numbering the receives that can be in the same channel as `operation`.
void disable_receive_sequence(const Operation& operation);
void count_progress();

/// Returns `no_slot` if `request` is not recorded.
uint32_t find_request(Word request);
void add_request(uint32_t slot, Word request);
/// Completes the request, and releases `slot` unless it is persistent.
void complete_request(uint32_t slot);

}  // namespace hangtrap::mpi
