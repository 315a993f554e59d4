#pragma once

#include "evidence/process.hpp"

// The collective and point-to-point operations of a parallel job.
namespace hangtrap {

/// Where an operation was read: from NCCL's RAS, PyTorch's flight recorder, the MPI recorder, or a stack.
BOOST_DEFINE_ENUM_CLASS(OperationSource, stack, ras, flight_recorder, mpi)

/// `launched` means that the source gives only the number of operations that the rank has started.
BOOST_DEFINE_ENUM_CLASS(OperationState, pending, completed, launched)

BOOST_DEFINE_ENUM_CLASS(OperationRole, collective, send, receive)

/// One rank's pending or latest operation in one communicator. All ranks are those of the whole job.
struct RankOperation {
  OperationSource source = OperationSource::stack;
  uint32_t rank = 0;
  /// The communicator or process group, with the same text in all of its ranks, and its members.
  /// `group_ranks` can be empty if it is the whole job, or if another of its operations lists them.
  LabelText group;
  std::vector<uint32_t> group_ranks;
  SystemText operation;
  OperationRole role = OperationRole::collective;
  OperationState state = OperationState::pending;
  /// The number of the collective within its group, from 1.
  std::optional<uint64_t> sequence;
  /// Empty for a receive from any rank or with any tag. `peer` is also the root of a collective.
  std::optional<uint32_t> peer;
  std::optional<int64_t> tag;
  std::vector<uint64_t> sizes;
  SystemText data_type;
  /// The thread that is blocked on the operation.
  std::optional<pid_t> thread;
  std::optional<SourceLocation> location;
};
BOOST_DESCRIBE_STRUCT(RankOperation, (),
                      (source, rank, group, group_ranks, operation, role, state, sequence, peer, tag, sizes,
                       data_type, thread, location))

/// Ranks that made the same call.
struct OperationVariant {
  SystemText operation;
  std::vector<uint32_t> ranks;
  std::vector<uint64_t> sizes;
  SystemText data_type;
  std::optional<uint32_t> peer;
  std::optional<int64_t> tag;
};
BOOST_DESCRIBE_STRUCT(OperationVariant, (), (operation, ranks, sizes, data_type, peer, tag))

/// An operation that has not completed.
struct Collective {
  SystemText operation;
  std::optional<uint64_t> sequence;
  LabelText group;
  OperationSource source = OperationSource::stack;
  OperationRole role = OperationRole::collective;
  /// The ranks that wait in it, and those that they wait for.
  std::vector<uint32_t> entered;
  std::vector<uint32_t> missing;
  std::optional<int64_t> tag;
  /// The calls that do not match each other, the most frequent first.
  std::vector<OperationVariant> mismatches;
};
BOOST_DESCRIBE_STRUCT(Collective, (),
                      (operation, sequence, group, source, role, entered, missing, tag, mismatches))

}  // namespace hangtrap
