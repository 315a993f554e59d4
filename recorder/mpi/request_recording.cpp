#include <algorithm>

#include "recorder/mpi/call.hpp"
#include "recorder/mpi/operations.hpp"

namespace hangtrap::mpi {
namespace {

/// The request arguments of a call. Empty if they are invalid, so that MPI reports the error.
class RequestArray {
 public:
  explicit RequestArray(const Call& call) : address_(call.arguments[call.get_function().request]) {
    const uint8_t count_index = call.get_function().first.count;
    const int32_t count = count_index == no_argument ? 1 : call.get_integer(count_index);
    if (address_ != 0 && count > 0) size_ = static_cast<uint32_t>(count);
  }

  uint32_t size() const { return size_; }
  Word operator[](uint32_t index) const { return library.read_handle(address_, index); }

  uint32_t count_non_null() const {
    uint32_t count = 0;
    for (uint32_t index = 0; index < size_; ++index)
      count += (*this)[index] != library.null_request ? 1U : 0U;
    return count;
  }

 private:
  Word address_;
  uint32_t size_ = 0;
};

/// A persistent request keeps its handle, so only the outputs of the successful `call` show its completion.
bool has_completed_persistent_request(const Call& call, uint32_t array_index) {
  const Function& function = call.get_function();
  if (function.flag != no_argument && *call.get_output(function.flag) == 0) return false;
  if (function.completed_indexes == no_argument) return true;
  const int* indexes = call.get_output(function.completed_indexes);
  const int count =
      function.completed_count == no_argument ? 1 : std::max(*call.get_output(function.completed_count), 0);
  return std::count(indexes, indexes + count, static_cast<int>(array_index)) != 0;
}

int record_wait(const Call& call) {
  const Function& function = call.get_function();
  const RequestArray requests(call);
  const bool is_poll = function.flag != no_argument || function.kind == CallKind::test_some;
  const uint64_t poll_time = is_poll ? read_coarse_time() : 0;
  uint32_t first_slot = no_slot;
  bool has_unrecorded_requests = false;
  {
    const StateLock lock;
    for (uint32_t index = 0; index < requests.size(); ++index) {
      const Word request = requests[index];
      if (request == library.null_request || library.is_completed_request(request)) continue;
      const uint32_t slot = find_request(request);
      if (slot == no_slot) has_unrecorded_requests = true;
      if (slot == no_slot || slot_infos[slot].is_in_wait_call) continue;
      slot_infos[slot].is_in_wait_call = true;
      slot_infos[slot].array_index = index;
      slot_infos[slot].next = first_slot;
      first_slot = slot;
      get_operation(slot).thread = call.thread;
      get_operation(slot).time = poll_time;
    }
  }
  const uint32_t non_null_count = has_unrecorded_requests ? requests.count_non_null() : 0;
  const int status = call.forward_to_target();
  const StateLock lock;
  // The request of a persistent collective is not recorded, and keeps its handle when it completes.
  if (has_unrecorded_requests && (!is_poll || requests.count_non_null() < non_null_count)) count_progress();
  while (first_slot != no_slot) {
    const uint32_t slot = first_slot;
    SlotInfo& info = slot_infos[slot];
    first_slot = info.next;
    info.is_in_wait_call = false;
    if (!is_poll) get_operation(slot).thread = 0;
    if (info.is_persistent ? status == 0 && has_completed_persistent_request(call, info.array_index)
                           : requests[info.array_index] == library.null_request)
      complete_request(slot);
  }
  return status;
}

/// MPI_Request_get_status leaves the request allocated.
int record_request_status(const Call& call) {
  const Function& function = call.get_function();
  const int status = call.forward_to_target();
  const StateLock lock;
  const uint32_t slot = find_request(library.to_handle(call.arguments[function.request]));
  if (status != 0 || slot == no_slot || slot_infos[slot].is_in_wait_call) return status;
  Operation& operation = get_operation(slot);
  operation.thread = call.thread;
  operation.time = read_coarse_time();
  if (*call.get_output(function.flag) != 0 && operation.stage == Stage::pending) {
    if (!slot_infos[slot].is_cancelled) complete_operation(operation, *slot_infos[slot].communicator);
    operation.stage = Stage::inactive;
  }
  return status;
}

void update_request(CallKind kind, uint32_t slot) {
  Operation& operation = get_operation(slot);
  SlotInfo& info = slot_infos[slot];
  if (kind == CallKind::start) {
    operation.thread = 0;
    start_operation(operation, *info.communicator);
  } else if (kind == CallKind::cancel) {
    info.is_cancelled = true;
    if (operation.role == Role::receive) disable_receive_sequence(operation);
  } else if (!info.is_in_wait_call) {
    // The operation of a freed request continues, but its completion cannot be observed.
    info.is_persistent = false;
    complete_request(slot);
  }
}

}  // namespace

int record_request_call(const Call& call) {
  const CallKind kind = call.get_function().kind;
  if (kind == CallKind::wait || kind == CallKind::test_some) return record_wait(call);
  if (kind == CallKind::request_status) return record_request_status(call);
  {
    const StateLock lock;
    const RequestArray requests(call);
    for (uint32_t index = 0; index < requests.size(); ++index) {
      if (const uint32_t slot = find_request(requests[index]); slot != no_slot) update_request(kind, slot);
    }
  }
  return call.forward_to_target();
}

}  // namespace hangtrap::mpi
