#pragma once

#include <ctime>

#include "recorder/mpi/data_types.hpp"
#include "recorder/mpi/function_table.hpp"

// The MPI recorder's state. It is in the rank's own memory, from which hangtrap reads it without
// synchronization. All ranks are those of MPI_COMM_WORLD.
namespace hangtrap::mpi {

constexpr const char* library_name = "libhangtrap-mpi";
constexpr const char* state_symbol = "hangtrap_mpi_state";

constexpr uint32_t max_operation_count = 8192;
constexpr uint32_t max_communicator_count = 1024;
constexpr uint32_t probe_count = 64;
constexpr uint32_t channel_count = 32;
constexpr uint32_t collective_history_length = 4;
constexpr uint64_t world_id = 1;
/// A wildcard peer or tag, or an absent root, count or tag.
constexpr int32_t unspecified = -1;

enum class RecorderStatus : uint32_t { unused, recording, unknown_abi, spawned, out_of_memory, forked };
enum class Role : uint8_t { send, receive, collective };
/// `inactive` is a persistent request that has not been started.
enum class Stage : uint8_t { unused, inactive, pending, completed };

struct Operation {
  /// Equal in all members of the communicator.
  uint64_t communicator_id;
  /// From 1: the number of a collective in its communicator, or of a message in its channel. 0 if unknown.
  uint64_t sequence;
  uint64_t data_type;
  int64_t count;
  /// For a pending operation, the time of the last unsuccessful poll, or 0. For a completed one, the value of
  /// `completed_count` at its completion.
  uint64_t time;
  int32_t peer;
  int32_t tag;
  /// The thread that is blocked on the operation or polls it, or 0.
  int32_t thread;
  FunctionId function;
  Role role;
  Stage stage;
};

struct Communicator {
  uint64_t id;
  uint64_t started_collective_count;
  /// The address of `member_count` int32_t ranks, or 0 for MPI_COMM_WORLD's. An intercommunicator has its
  /// remote group first.
  uint64_t members;
  uint32_t member_count;
  /// The number of leading members that a peer argument can name.
  uint32_t peer_count;
  /// The value of `completed_count` when the communicator was freed, or 0.
  uint64_t free_time;
  FunctionId constructor;
  /// Indexed by sequence, modulo the length.
  Operation completed_collectives[collective_history_length];
};

/// The messages to or from one peer whose communicator and tag have the same hash. MPI delivers messages in
/// order, so a send and its receive have the same number in their channels.
struct Channel {
  uint64_t started_count;
  Operation last_completed;
};

struct Peer {
  /// Indexed by Role and hash.
  Channel channels[2][channel_count];
};

struct StateHeader {
  /// sizeof(RankState), by which the reader rejects the state of another version.
  uint32_t state_size;
  RecorderStatus status;
  uint64_t completed_count;
  uint64_t last_completion_time;
  /// In the process's own PID namespace.
  int32_t pid;
  uint32_t rank;
  uint32_t rank_count;
  /// The elements from these indexes on have never been used.
  uint32_t used_operation_count;
  uint32_t used_communicator_count;
  /// Not bool, for which the reader could load an invalid value.
  uint8_t has_dropped_operations;
  uint8_t has_unknown_communicators;
  /// The addresses of two arrays of `rank_count` elements: Peer, and the uint64_t value of `completed_count`
  /// at each peer's last message.
  uint64_t peers;
  uint64_t peer_times;
  uint64_t data_type_handles[std::size(data_types)];
};

struct RankState {
  StateHeader header;
  /// The latest unsuccessful MPI_Iprobe and MPI_Improbe calls.
  Operation probes[probe_count];
  Operation operations[max_operation_count];
  Communicator communicators[max_communicator_count];
};

/// Returns the time in nanoseconds, with the resolution of the kernel's tick.
inline uint64_t read_coarse_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return static_cast<uint64_t>(now.tv_sec * 1'000'000'000 + now.tv_nsec);
}

}  // namespace hangtrap::mpi
