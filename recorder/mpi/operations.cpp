#include "recorder/mpi/operations.hpp"

namespace hangtrap::mpi {
namespace {

HandleIndex<max_operation_count> request_slots;
uint32_t first_free_slot = no_slot;
/// A bit for each channel in which a wildcard or a cancellation has made the number of receives unknown.
uint32_t unnumbered_channels = 0;
static_assert(channel_count == 32);

uint32_t get_channel_index(const Operation& operation) {
  return static_cast<uint32_t>((operation.communicator_id + static_cast<uint32_t>(operation.tag)) %
                               channel_count);
}

Channel& get_channel(const Operation& operation) {
  return reinterpret_cast<Peer*>(header.peers)[operation.peer]
      .channels[static_cast<size_t>(operation.role)][get_channel_index(operation)];
}

bool has_wildcard(const Operation& operation) {
  return operation.peer == unspecified || operation.tag == unspecified;
}

}  // namespace

uint32_t allocate_slot(Communicator* communicator) {
  uint32_t slot = first_free_slot;
  if (slot != no_slot) {
    first_free_slot = slot_infos[slot].next;
  } else if (header.used_operation_count < max_operation_count) {
    slot = header.used_operation_count++;
  } else {
    header.has_dropped_operations = 1;
    return no_slot;
  }
  slot_infos[slot] = {communicator};
  return slot;
}

void release_slot(uint32_t slot) {
  request_slots.erase_slot(slot);
  get_operation(slot).stage = Stage::unused;
  slot_infos[slot].next = first_free_slot;
  first_free_slot = slot;
}

void start_operation(Operation& operation, Communicator& communicator) {
  operation.stage = Stage::pending;
  operation.sequence = 0;
  if (operation.role == Role::collective) {
    operation.sequence = ++communicator.started_collective_count;
  } else if (has_wildcard(operation)) {
    disable_receive_sequence(operation);
  } else if (operation.role == Role::send || (unnumbered_channels >> get_channel_index(operation) & 1) == 0) {
    operation.sequence = ++get_channel(operation).started_count;
  }
}

void complete_operation(const Operation& operation, Communicator& communicator) {
  count_progress();
  Operation* entry = nullptr;
  if (operation.role == Role::collective) {
    // A request can outlive its communicator.
    if (communicator.id != operation.communicator_id) return;
    entry = &communicator.completed_collectives[operation.sequence % collective_history_length];
  } else {
    if (has_wildcard(operation)) return;
    entry = &get_channel(operation).last_completed;
    reinterpret_cast<uint64_t*>(header.peer_times)[operation.peer] = header.completed_count;
  }
  if (entry->sequence > operation.sequence) return;
  *entry = operation;
  entry->stage = Stage::completed;
  entry->time = header.completed_count;
}

void disable_receive_sequence(const Operation& operation) {
  unnumbered_channels |= operation.tag == unspecified ? UINT32_MAX : 1U << get_channel_index(operation);
}

void count_progress() {
  ++header.completed_count;
  header.last_completion_time = read_coarse_time();
}

uint32_t find_request(Word request) {
  return request_slots.find_slot(request);
}

void add_request(uint32_t slot, Word request) {
  // MPI has reused the handle, so its earlier operation has completed: either in another thread's wait call,
  // which is about to release the slot, or in a call that was not intercepted.
  if (const uint32_t earlier_slot = find_request(request); earlier_slot != no_slot) {
    request_slots.erase_slot(earlier_slot);
    slot_infos[earlier_slot].is_persistent = false;
    if (!slot_infos[earlier_slot].is_in_wait_call) complete_request(earlier_slot);
  }
  request_slots.insert_slot(slot, request);
}

void complete_request(uint32_t slot) {
  Operation& operation = get_operation(slot);
  SlotInfo& info = slot_infos[slot];
  if (operation.stage == Stage::pending && !info.is_cancelled)
    complete_operation(operation, *info.communicator);
  operation.stage = Stage::inactive;
  operation.thread = 0;
  info.is_cancelled = false;
  if (!info.is_persistent) release_slot(slot);
}

}  // namespace hangtrap::mpi
