#include "capture/device/aql/aql_queue_reader.hpp"

#include <bit>

#include "evidence/gpu_apis.hpp"

namespace hangtrap::capture {
namespace {

using aql::PacketType;

constexpr uint64_t shown_earlier_packet_count = 2;
constexpr uint64_t shown_incomplete_packet_count = 6;
/// Packets after these are not searched for the completion signals that barriers wait for.
constexpr uint64_t max_read_packet_count = 4096;

std::optional<int64_t> read_signal_value(const os::ProcessMemory& memory, uint64_t handle) {
  const auto signal = handle != 0 ? memory.read_value<aql::Signal>(handle) : std::nullopt;
  return signal && signal->kind == aql::SignalKind::user ? std::optional(signal->value) : std::nullopt;
}

/// Reads `count` packets from `first_index`, or those before the first unreadable one.
std::vector<aql::Packet> read_packets(const os::ProcessMemory& memory, const aql::QueueDescriptor& descriptor,
                                      uint64_t first_index, uint64_t count) {
  std::vector<aql::Packet> packets(count);
  for (size_t position = 0; position < count;) {
    const uint64_t slot = (first_index + position) % descriptor.slot_count;
    const size_t size = std::min(count - position, descriptor.slot_count - slot) * sizeof(aql::Packet);
    const auto byte_count = memory.read_into(descriptor.ring_address + slot * sizeof(aql::Packet),
                                             {reinterpret_cast<char*>(&packets[position]), size});
    if (byte_count) position += *byte_count / sizeof(aql::Packet);
    if (!byte_count || *byte_count != size) {
      packets.resize(position);
      break;
    }
  }
  return packets;
}

/// The GPU invalidates only the header of a packet that it has consumed, so the body still shows a dispatch.
bool is_dispatch(const aql::Packet& packet) {
  constexpr uint16_t max_workgroup_size = 1024;
  const auto is_valid_size = [](uint16_t size) { return size != 0 && size <= max_workgroup_size; };
  return packet.type == PacketType::kernel_dispatch ||
         (packet.type == PacketType::invalid && packet.kernel_object != 0 &&
          std::ranges::all_of(packet.workgroup_size, is_valid_size));
}

bool is_vendor_packet(const aql::Packet& packet, aql::VendorFormat format) {
  return packet.type == PacketType::vendor && packet.vendor_format == format;
}

bool is_barrier(const aql::Packet& packet) {
  return packet.type == PacketType::barrier_and || packet.type == PacketType::barrier_or ||
         is_vendor_packet(packet, aql::VendorFormat::barrier_value);
}

const char* get_packet_name(const aql::Packet& packet) {
  if (is_dispatch(packet)) return "kernel";
  if (is_barrier(packet)) return "barrier";
  if (is_vendor_packet(packet, aql::VendorFormat::pm4)) return "PM4 packet";
  if (packet.type == PacketType::agent_dispatch) return "agent dispatch";
  return packet.type == PacketType::vendor ? "vendor packet" : "packet";
}

bool is_condition_met(const aql::BarrierValuePacket& barrier, int64_t signal_value) {
  const int64_t value = signal_value & barrier.mask;
  switch (barrier.condition) {
    case aql::SignalCondition::equal:
      return value == barrier.value;
    case aql::SignalCondition::not_equal:
      return value != barrier.value;
    case aql::SignalCondition::less:
      return value < barrier.value;
    case aql::SignalCondition::greater_or_equal:
      return value >= barrier.value;
  }
  return false;
}

/// Returns the signals that block `packet`, including those whose value cannot be read.
std::vector<AwaitedEvent> list_awaited_signals(const os::ProcessMemory& memory, const aql::Packet& packet) {
  std::vector<AwaitedEvent> events;
  if (is_vendor_packet(packet, aql::VendorFormat::barrier_value)) {
    const auto barrier = std::bit_cast<aql::BarrierValuePacket>(packet);
    const auto value = read_signal_value(memory, barrier.signal);
    if (barrier.signal != 0 && !(value && is_condition_met(barrier, *value)))
      events.push_back({.handle = Address{barrier.signal}, .value = value});
  } else if (is_barrier(packet)) {
    const auto barrier = std::bit_cast<aql::BarrierPacket>(packet);
    for (const uint64_t handle : barrier.dependencies) {
      const auto value = read_signal_value(memory, handle);
      if (value == 0 && packet.type == PacketType::barrier_or) return {};
      if (handle != 0 && value != 0) events.push_back({.handle = Address{handle}, .value = value});
    }
  }
  return events;
}

QueueCommand decode_packet(const os::ProcessMemory& memory, const aql::Packet& packet, uint64_t index) {
  QueueCommand command{.index = index,
                       .command = get_packet_name(packet),
                       .awaited_events = list_awaited_signals(memory, packet)};
  for (size_t dimension = 0; is_dispatch(packet) && dimension < std::size(packet.grid_size); ++dimension) {
    const uint64_t size = std::max<uint64_t>(packet.workgroup_size[dimension], 1);
    command.grid.push_back((packet.grid_size[dimension] + size - 1) / size);
    command.block.push_back(size);
  }
  return command;
}

struct OldestPacket {
  /// An index into the packets that were read; their count if all are complete.
  size_t position = 0;
  CommandState state = CommandState::unknown;
};

/// The read index, at `read_position`, can lag behind consumed packets, and can also pass a running kernel.
OldestPacket find_oldest_incomplete_packet(const os::ProcessMemory& memory,
                                           std::span<const aql::Packet> packets, size_t read_position) {
  OldestPacket oldest{read_position};
  const std::span pending = packets.subspan(read_position);
  const auto valid =
      std::ranges::find_if(pending, [](auto& packet) { return packet.type != PacketType::invalid; });
  if (valid != pending.end()) {
    oldest.position += static_cast<size_t>(valid - pending.begin());
    oldest.state =
        list_awaited_signals(memory, *valid).empty() ? CommandState::running : CommandState::blocked;
  }
  if (oldest.position == 0 || !is_dispatch(packets[oldest.position - 1])) return oldest;

  const uint64_t signal = packets[oldest.position - 1].completion_signal;
  const auto value = read_signal_value(memory, signal);
  if (value && *value <= 0) return oldest;
  // A barrier without pending dependencies can only be waiting for the packets before it.
  if (oldest.state == CommandState::running && is_barrier(*valid) && (valid->flags & aql::barrier_flag) != 0)
    return {oldest.position - 1, CommandState::running};
  // The kernel has not signaled its completion, unless the program has reused the signal.
  const bool is_reused =
      std::ranges::count(packets.subspan(oldest.position), signal, &aql::Packet::completion_signal) != 0;
  return value && !is_reused ? OldestPacket{oldest.position - 1} : oldest;
}

struct SignalProducer {
  uint64_t queue_id = 0;
  uint64_t command_index = 0;
};

/// Adds the completion signal of each incomplete packet to `producers`.
AqlQueueState read_aql_queue(const os::ProcessMemory& memory, const aql::QueueDescriptor& descriptor,
                             std::map<uint64_t, SignalProducer>& producers) {
  // The two indices are not read atomically, and a producer reserves an index before its slot is free.
  const uint64_t read_index = std::min(descriptor.read_index, descriptor.write_index);
  const uint64_t pending_count =
      std::min<uint64_t>(descriptor.write_index - read_index, descriptor.slot_count);
  const uint64_t earlier_count =
      std::min({read_index, shown_earlier_packet_count + 1, descriptor.slot_count - pending_count});
  const uint64_t first_index = read_index - earlier_count;
  const uint64_t count = earlier_count + std::min(pending_count, max_read_packet_count);
  const std::vector<aql::Packet> packets = read_packets(memory, descriptor, first_index, count);

  AqlQueueState state{.queue = {.api = SystemText(hsa_descriptor.name),
                                .source = QueueSource::memory,
                                .id = descriptor.id,
                                .submitted = descriptor.write_index,
                                .completed = read_index},
                      .has_unreadable_packets = packets.size() != count};
  if (packets.size() < earlier_count) return state;
  const OldestPacket oldest = find_oldest_incomplete_packet(memory, packets, earlier_count);
  state.queue.completed = first_index + oldest.position;
  for (size_t position = oldest.position - std::min(oldest.position, shown_earlier_packet_count);
       position < packets.size(); ++position) {
    const aql::Packet& packet = packets[position];
    const uint64_t index = first_index + position;
    if (position >= oldest.position && packet.completion_signal != 0)
      producers.try_emplace(packet.completion_signal, SignalProducer{descriptor.id, index});
    if (position >= oldest.position + shown_incomplete_packet_count) continue;
    QueueCommand& command = state.queue.commands.emplace_back(decode_packet(memory, packet, index));
    command.state = position < oldest.position        ? CommandState::completed
                    : position == oldest.position     ? oldest.state
                    : !command.awaited_events.empty() ? CommandState::blocked
                                                      : CommandState::queued;
    // The signal of a completed packet may have been destroyed or reused.
    if (position >= oldest.position)
      command.signal_value = read_signal_value(memory, packet.completion_signal);
    if (position == oldest.position) state.queue.command = command.command;
    if (is_dispatch(packet)) state.kernel_objects[index] = packet.kernel_object;
  }
  return state;
}

}  // namespace

bool is_doorbell(const aql::Signal& signal) {
  return signal.kind == aql::SignalKind::doorbell || signal.kind == aql::SignalKind::legacy_doorbell;
}

bool is_valid_descriptor(const aql::QueueDescriptor& descriptor) {
  return descriptor.read_index_offset == offsetof(aql::QueueDescriptor, read_index) &&
         std::has_single_bit(descriptor.slot_count);
}

std::optional<aql::QueueDescriptor> read_queue_descriptor(const os::ProcessMemory& memory, uint64_t address) {
  const auto descriptor = memory.read_value<aql::QueueDescriptor>(address);
  if (!descriptor || !is_valid_descriptor(*descriptor)) return std::nullopt;
  const auto doorbell = memory.read_value<aql::Signal>(descriptor->doorbell_signal);
  return doorbell && is_doorbell(*doorbell) && doorbell->queue_address == address ? descriptor : std::nullopt;
}

std::vector<AqlQueueState> read_aql_queues(const os::ProcessMemory& memory,
                                           const std::vector<uint64_t>& addresses) {
  std::vector<AqlQueueState> states;
  std::map<uint64_t, SignalProducer> producers;
  for (const uint64_t address : addresses) {
    if (const auto descriptor = read_queue_descriptor(memory, address))
      states.emplace_back(read_aql_queue(memory, *descriptor, producers)).address = address;
  }
  for (AqlQueueState& state : states) {
    for (QueueCommand& command : state.queue.commands) {
      for (AwaitedEvent& event : command.awaited_events) {
        const auto producer = producers.find(to_integer(event.handle));
        if (producer == producers.end()) continue;
        event.queue_id = producer->second.queue_id;
        event.command_index = producer->second.command_index;
      }
    }
  }
  std::ranges::stable_sort(states, {}, [](const AqlQueueState& state) { return state.queue.id; });
  return states;
}

}  // namespace hangtrap::capture
