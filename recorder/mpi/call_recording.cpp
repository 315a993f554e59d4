#include "recorder/mpi/call.hpp"
#include "recorder/mpi/communicators.hpp"
#include "recorder/mpi/operations.hpp"

namespace hangtrap::mpi {
namespace {

Communicator* find_call_communicator(const Call& call) {
  const uint8_t index = call.get_function().communicator;
  Communicator* communicator =
      find_communicator(index == no_argument ? library.world : library.to_handle(call.arguments[index]));
  if (communicator == nullptr) header.has_unknown_communicators = 1;
  return communicator;
}

void read_size(const Call& call, const MessageArguments& indexes, Operation& operation) {
  operation.data_type = library.to_handle(call.arguments[indexes.data_type]);
  operation.count = indexes.count == no_argument ? unspecified
                    : call.get_function().has_large_counts
                        ? static_cast<int64_t>(call.arguments[indexes.count])
                        : call.get_integer(indexes.count);
}

/// Returns false for MPI_PROC_NULL or an invalid peer.
bool read_message(const Call& call, const MessageArguments& indexes, Role role,
                  const Communicator& communicator, Operation& operation) {
  const int32_t peer = call.get_integer(indexes.peer);
  operation = {.communicator_id = communicator.id,
               .peer = translate_peer(communicator, peer),
               .tag = call.get_integer(indexes.tag),
               .function = call.id,
               .role = role,
               .stage = Stage::inactive};
  // MPI_Sendrecv_replace has one size for both messages.
  read_size(call, indexes.count != no_argument ? indexes : call.get_function().first, operation);
  return operation.peer >= 0 || (role == Role::receive && peer == library.any_source);
}

void read_collective(const Call& call, const Communicator& communicator, Operation& operation) {
  const Function& function = call.get_function();
  operation = {.communicator_id = communicator.id,
               .count = unspecified,
               .peer = unspecified,
               .tag = unspecified,
               .function = call.id,
               .role = Role::collective};
  // The two groups of an intercommunicator pass different roots and counts.
  if (communicator.peer_count != communicator.member_count) return;
  if (function.first.peer != no_argument)
    operation.peer = translate_peer(communicator, call.get_integer(function.first.peer));
  const bool is_gather_root =
      function.kind == CallKind::gather && operation.peer == static_cast<int32_t>(header.rank);
  read_size(call, is_gather_root ? function.second : function.first, operation);
}

/// One operation of a call, from before the call is forwarded until it has returned. The caller of each
/// method holds the StateLock.
class CallOperation {
 public:
  /// Does nothing for a message without a peer.
  void begin(const Call& call, Communicator& communicator, Role role, const MessageArguments& indexes) {
    const Function& function = call.get_function();
    communicator_ = &communicator;
    slot_ = allocate_slot(communicator_);
    operation_ = slot_ != no_slot ? &get_operation(slot_) : &overflow_operation_;
    if (role == Role::collective) {
      read_collective(call, communicator, *operation_);
    } else if (!read_message(call, indexes, role, communicator, *operation_)) {
      return discard();
    }
    if (function.request == no_argument) operation_->thread = call.thread;
    if (function.kind == CallKind::probe) {
      operation_->stage = Stage::pending;
    } else if (!function.is_persistent) {
      start_operation(*operation_, communicator);
    }
  }

  void end(const Call& call, int status) {
    const Function& function = call.get_function();
    if (operation_ == nullptr) return;
    if (status != 0 || function.kind == CallKind::probe) return discard();
    if (function.request != no_argument && slot_ != no_slot) {
      const Word request = library.read_handle(call.arguments[function.request]);
      slot_infos[slot_].is_persistent = function.is_persistent;
      if (!library.is_completed_request(request)) return add_request(slot_, request);
    }
    if (!function.is_persistent) complete_operation(*operation_, *communicator_);
    discard();
  }

 private:
  void discard() {
    if (slot_ != no_slot) release_slot(slot_);
    operation_ = nullptr;
  }

  Communicator* communicator_ = nullptr;
  Operation* operation_ = nullptr;
  uint32_t slot_ = no_slot;
  /// Keeps the sequence numbers correct when the table is full.
  Operation overflow_operation_;
};

int record_progress_only(const Call& call) {
  const int status = call.forward_to_target();
  const StateLock lock;
  if (status == 0 && call.get_function().request == no_argument) count_progress();
  return status;
}

/// Records a send, receive, exchange or collective, with `role` for its first operation.
int record_operations(const Call& call, Role role) {
  const Function& function = call.get_function();
  CallOperation first;
  CallOperation second;
  Communicator* communicator = nullptr;
  uint64_t origin = 0;
  {
    const StateLock lock;
    communicator = find_call_communicator(call);
    if (communicator != nullptr) {
      first.begin(call, *communicator, role, function.first);
      if (function.kind == CallKind::exchange)
        second.begin(call, *communicator, Role::receive, function.second);
      origin = combine_hashes(communicator->id, communicator->started_collective_count);
    }
  }
  if (communicator == nullptr) return record_progress_only(call);
  const int status = call.forward_to_target();
  if (status == 0 && function.communicator_pointer != no_argument)
    add_communicator(library.read_handle(call.arguments[function.communicator_pointer]), call.id, origin,
                     function.kind == CallKind::duplicate ? communicator : nullptr);
  const StateLock lock;
  first.end(call, status);
  second.end(call, status);
  return status;
}

/// Records MPI_Iprobe or MPI_Improbe.
int record_message_poll(const Call& call) {
  const Function& function = call.get_function();
  const int status = call.forward_to_target();
  if (status != 0) return status;
  const StateLock lock;
  Communicator* communicator = find_call_communicator(call);
  Operation operation;
  if (communicator == nullptr || !read_message(call, function.first, Role::receive, *communicator, operation))
    return status;
  const uint64_t hash = combine_hashes(communicator->id, static_cast<uint32_t>(operation.tag)) +
                        static_cast<uint32_t>(operation.peer);
  Operation& probe = hangtrap_mpi_state.probes[hash % probe_count];
  if (*call.get_output(function.flag) == 0) {
    probe = operation;
    probe.thread = call.thread;
    probe.time = read_coarse_time();
    probe.stage = Stage::pending;
    return status;
  }
  probe.stage = Stage::unused;
  if (function.kind == CallKind::receive) {
    start_operation(operation, *communicator);
    complete_operation(operation, *communicator);
  }
  return status;
}

int record_connection(const Call& call) {
  const int status = record_progress_only(call);
  if (status == 0)
    add_communicator(library.read_handle(call.arguments[call.get_function().communicator_pointer]), call.id,
                     0, nullptr);
  return status;
}

int record_communicator_free(const Call& call) {
  // Before the call, since another thread can receive the same handle as soon as it is free.
  if (const Word pointer = call.arguments[call.get_function().communicator_pointer]; pointer != 0) {
    const StateLock lock;
    if (const Word handle = library.read_handle(pointer); handle != library.world)
      remove_communicator(handle);
  }
  return call.forward_to_target();
}

}  // namespace

int record_call(const Call& call) {
  switch (call.get_function().kind) {
    case CallKind::send:
    case CallKind::exchange:
      return record_operations(call, Role::send);
    case CallKind::receive:
    case CallKind::probe:
      return call.get_function().flag != no_argument ? record_message_poll(call)
                                                     : record_operations(call, Role::receive);
    case CallKind::collective:
    case CallKind::gather:
    case CallKind::duplicate:
      return record_operations(call, Role::collective);
    case CallKind::connect:
      return record_connection(call);
    case CallKind::free_communicator:
      return record_communicator_free(call);
    case CallKind::other:
      return record_progress_only(call);
    default:
      return record_request_call(call);
  }
}

}  // namespace hangtrap::mpi
