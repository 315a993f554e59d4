// Submits the kernels of a code object to HSA queues, and waits for them.
//
//   hsa_queues CODE_OBJECT file|memory stuck|dependent|advancing|abort
#include <fcntl.h>
#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_ext_amd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>

#include "../../capture/device/aql/aql_layout.hpp"

namespace {

namespace aql = hangtrap::capture::aql;

#define ASSERT_SAME_FIELD(Declared, field, Real, real_field)                    \
  static_assert(offsetof(aql::Declared, field) == offsetof(Real, real_field) && \
                sizeof(aql::Declared::field) == sizeof(std::declval<Real>().real_field))

ASSERT_SAME_FIELD(QueueDescriptor, ring_address, amd_queue_t, hsa_queue.base_address);
ASSERT_SAME_FIELD(QueueDescriptor, doorbell_signal, amd_queue_t, hsa_queue.doorbell_signal);
ASSERT_SAME_FIELD(QueueDescriptor, slot_count, amd_queue_t, hsa_queue.size);
ASSERT_SAME_FIELD(QueueDescriptor, id, amd_queue_t, hsa_queue.id);
ASSERT_SAME_FIELD(QueueDescriptor, write_index, amd_queue_t, write_dispatch_id);
ASSERT_SAME_FIELD(QueueDescriptor, read_index, amd_queue_t, read_dispatch_id);
ASSERT_SAME_FIELD(QueueDescriptor, read_index_offset, amd_queue_t, read_dispatch_id_field_base_byte_offset);
ASSERT_SAME_FIELD(Signal, kind, amd_signal_t, kind);
ASSERT_SAME_FIELD(Signal, value, amd_signal_t, value);
static_assert(offsetof(aql::Signal, queue_address) == offsetof(amd_signal_t, queue_ptr));
ASSERT_SAME_FIELD(Packet, kernel_object, hsa_kernel_dispatch_packet_t, kernel_object);
ASSERT_SAME_FIELD(Packet, completion_signal, hsa_kernel_dispatch_packet_t, completion_signal);
ASSERT_SAME_FIELD(Packet, completion_signal, hsa_barrier_and_packet_t, completion_signal);
ASSERT_SAME_FIELD(Packet, completion_signal, hsa_amd_barrier_value_packet_t, completion_signal);
ASSERT_SAME_FIELD(Packet, vendor_format, hsa_amd_vendor_packet_header_t, AmdFormat);
ASSERT_SAME_FIELD(BarrierPacket, dependencies, hsa_barrier_and_packet_t, dep_signal);
ASSERT_SAME_FIELD(BarrierPacket, dependencies, hsa_barrier_or_packet_t, dep_signal);
ASSERT_SAME_FIELD(BarrierValuePacket, signal, hsa_amd_barrier_value_packet_t, signal);
ASSERT_SAME_FIELD(BarrierValuePacket, value, hsa_amd_barrier_value_packet_t, value);
ASSERT_SAME_FIELD(BarrierValuePacket, mask, hsa_amd_barrier_value_packet_t, mask);
ASSERT_SAME_FIELD(BarrierValuePacket, condition, hsa_amd_barrier_value_packet_t, cond);
static_assert(offsetof(aql::Packet, workgroup_size) ==
              offsetof(hsa_kernel_dispatch_packet_t, workgroup_size_x));
static_assert(offsetof(aql::Packet, grid_size) == offsetof(hsa_kernel_dispatch_packet_t, grid_size_x));
static_assert(sizeof(aql::Packet) == sizeof(hsa_kernel_dispatch_packet_t));
static_assert(sizeof(aql::Signal) == alignof(amd_signal_t));
static_assert(aql::barrier_flag << 8 == 1 << HSA_PACKET_HEADER_BARRIER);

#define ASSERT_SAME_VALUE(declared, real) static_assert(static_cast<int>(aql::declared) == (real))

ASSERT_SAME_VALUE(SignalKind::user, AMD_SIGNAL_KIND_USER);
ASSERT_SAME_VALUE(SignalKind::doorbell, AMD_SIGNAL_KIND_DOORBELL);
ASSERT_SAME_VALUE(SignalKind::legacy_doorbell, AMD_SIGNAL_KIND_LEGACY_DOORBELL);
ASSERT_SAME_VALUE(PacketType::vendor, HSA_PACKET_TYPE_VENDOR_SPECIFIC);
ASSERT_SAME_VALUE(PacketType::invalid, HSA_PACKET_TYPE_INVALID);
ASSERT_SAME_VALUE(PacketType::kernel_dispatch, HSA_PACKET_TYPE_KERNEL_DISPATCH);
ASSERT_SAME_VALUE(PacketType::barrier_and, HSA_PACKET_TYPE_BARRIER_AND);
ASSERT_SAME_VALUE(PacketType::agent_dispatch, HSA_PACKET_TYPE_AGENT_DISPATCH);
ASSERT_SAME_VALUE(PacketType::barrier_or, HSA_PACKET_TYPE_BARRIER_OR);
ASSERT_SAME_VALUE(VendorFormat::barrier_value, HSA_AMD_PACKET_TYPE_BARRIER_VALUE);
ASSERT_SAME_VALUE(SignalCondition::equal, HSA_SIGNAL_CONDITION_EQ);
ASSERT_SAME_VALUE(SignalCondition::not_equal, HSA_SIGNAL_CONDITION_NE);
ASSERT_SAME_VALUE(SignalCondition::less, HSA_SIGNAL_CONDITION_LT);
ASSERT_SAME_VALUE(SignalCondition::greater_or_equal, HSA_SIGNAL_CONDITION_GTE);

/// The first GPU of the HSA double.
constexpr hsa_agent_t gpu{1};
hsa_executable_t executable;

void require_success(hsa_status_t status) {
  if (status == HSA_STATUS_SUCCESS) return;
  std::fprintf(stderr, "an HSA call returned %#x\n", status);
  std::exit(1);
}

void load_code_object(const char* path, bool is_from_file) {
  static std::string code;
  hsa_code_object_reader_t reader{};
  if (is_from_file) {
    require_success(hsa_code_object_reader_create_from_file(::open(path, O_RDONLY), &reader));
  } else {
    std::ifstream file(path);
    code.assign(std::istreambuf_iterator<char>(file), {});
    require_success(hsa_code_object_reader_create_from_memory(code.data(), code.size(), &reader));
  }
  require_success(hsa_executable_create_alt(HSA_PROFILE_BASE, {}, nullptr, &executable));
  require_success(hsa_executable_load_agent_code_object(executable, gpu, reader, nullptr, nullptr));
  require_success(hsa_executable_freeze(executable, nullptr));
}

hsa_queue_t* create_queue() {
  hsa_queue_t* queue = nullptr;
  require_success(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &queue));
  return queue;
}

hsa_signal_t create_signal() {
  hsa_signal_t signal{};
  require_success(hsa_signal_create(1, 0, nullptr, &signal));
  return signal;
}

template <class Packet>
void submit_packet(hsa_queue_t* queue, hsa_packet_type_t type, Packet packet) {
  const uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  packet.header = static_cast<uint16_t>(type | 1 << HSA_PACKET_HEADER_BARRIER);
  static_cast<Packet*>(queue->base_address)[index % queue->size] = packet;
  hsa_signal_store_screlease(queue->doorbell_signal, static_cast<hsa_signal_value_t>(index));
}

void submit_kernel(hsa_queue_t* queue, const char* symbol_name, hsa_signal_t completion_signal = {}) {
  hsa_kernel_dispatch_packet_t packet{0, 1, 128, 1, 1, 0, 1000, 1, 1};
  hsa_executable_symbol_t symbol{};
  require_success(hsa_executable_get_symbol_by_name(executable, symbol_name, &gpu, &symbol));
  require_success(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT,
                                                 &packet.kernel_object));
  packet.completion_signal = completion_signal;
  submit_packet(queue, HSA_PACKET_TYPE_KERNEL_DISPATCH, packet);
}

/// Returns the barrier's completion signal.
hsa_signal_t submit_barrier(hsa_queue_t* queue, hsa_signal_t dependency = {}) {
  const hsa_barrier_and_packet_t packet{.dep_signal = {dependency}, .completion_signal = create_signal()};
  submit_packet(queue, HSA_PACKET_TYPE_BARRIER_AND, packet);
  return packet.completion_signal;
}

void wait_for_signal(hsa_signal_t signal) {
  hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX, HSA_WAIT_STATE_BLOCKED);
}

void print_ready() {
  std::puts("ready");
  std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const std::string mode = argv[3];
  require_success(hsa_init());
  load_code_object(argv[1], std::strcmp(argv[2], "file") == 0);
  hsa_queue_t* waiting_queue = create_queue();
  hsa_queue_t* queue = create_queue();
  if (mode == "advancing") {
    print_ready();
    for (;;) {
      for (int count = 0; count < 60; ++count) submit_kernel(queue, "slow_step.kd");
      const hsa_signal_t signal = submit_barrier(queue);
      wait_for_signal(signal);
      require_success(hsa_signal_destroy(signal));
    }
  }
  // The commands wrap around the end of the ring.
  for (int count = 0; count < 126; ++count) submit_kernel(queue, "prepare.kd");
  submit_kernel(queue, "_Z16zanzibar_endlessPi.kd");
  hsa_signal_t signal = submit_barrier(queue);
  submit_kernel(queue, "prepare.kd");
  if (mode == "dependent") signal = submit_barrier(waiting_queue, signal);
  if (mode == "abort") std::abort();
  print_ready();
  wait_for_signal(signal);
}
