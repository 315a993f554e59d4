#pragma once

#include <cstdint>

// The parts of ROCr's ABI that hangtrap reads. The GPU's firmware reads the same structures, so their layout
// does not depend on the release. They are declared here so that hangtrap builds without ROCm's headers.
namespace hangtrap::capture::aql {

/// The start of amd_queue_t.
struct QueueDescriptor {
  uint64_t type_and_features;
  uint64_t ring_address;
  uint64_t doorbell_signal;
  uint32_t slot_count;
  uint32_t reserved;
  uint64_t id;
  uint64_t unused_before_write_index[2];
  uint64_t write_index;
  uint64_t unused_before_read_index[8];
  uint64_t read_index;
  /// Always the offset of `read_index`.
  uint32_t read_index_offset;
};

enum class SignalKind : int64_t { user = 1, doorbell = -1, legacy_doorbell = -2 };

/// amd_signal_t, which is aligned to its size.
struct Signal {
  SignalKind kind;
  int64_t value;
  uint64_t unused[4];
  /// For a doorbell.
  uint64_t queue_address;
  uint64_t reserved;
};

enum class PacketType : uint8_t { vendor, invalid, kernel_dispatch, barrier_and, agent_dispatch, barrier_or };
enum class VendorFormat : uint8_t { pm4 = 1, barrier_value = 2 };
enum class SignalCondition : uint32_t { equal, not_equal, less, greater_or_equal };

/// Set in `Packet::flags` if the packet starts only when all earlier packets have completed.
constexpr uint8_t barrier_flag = 1;

/// The fields that all packets share, and those of a kernel dispatch.
struct Packet {
  PacketType type;
  uint8_t flags;
  VendorFormat vendor_format;
  uint8_t unused_setup;
  uint16_t workgroup_size[3];
  uint16_t reserved;
  /// In work-items.
  uint32_t grid_size[3];
  uint32_t segment_sizes[2];
  uint64_t kernel_object;
  uint64_t unused[2];
  uint64_t completion_signal;
};

struct BarrierPacket {
  uint64_t header;
  uint64_t dependencies[5];
  uint64_t unused[2];
};

/// Waits until `signal`'s value, masked with `mask`, satisfies `condition` against `value`.
struct BarrierValuePacket {
  uint64_t header;
  uint64_t signal;
  int64_t value;
  int64_t mask;
  SignalCondition condition;
  uint32_t unused[7];
};

}  // namespace hangtrap::capture::aql
