// The queues and signals of the HSA double, in the structures and kinds of mapping that ROCr uses. A kernel's
// name selects its emulation: "add" computes the scenarios' result, a name with "endless" never completes,
// and one with "slow" takes 5 ms of a thread that waits for a signal.
#include "hsa_queues.hpp"

#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_ext_amd.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <vector>

#include "faults.hpp"

namespace {

constexpr size_t guard_size = 4096;

struct Queue {
  amd_queue_t* descriptor;
  /// With the fault "early-read-index", an endless kernel has released its slot.
  bool has_running_kernel = false;
};

std::mutex queue_mutex;
std::vector<Queue> queues;
uint64_t next_queue_id = 0;

template <class Object>
Object* allocate_pages(size_t count = 1) {
  const size_t size = count * sizeof(Object);
  auto* reservation = static_cast<char*>(
      ::mmap(nullptr, size + 3 * guard_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ::mprotect(reservation + guard_size, size, PROT_READ | PROT_WRITE);
  ::madvise(reservation + guard_size, size, MADV_DONTFORK);
  return static_cast<Object*>(std::memset(reservation + guard_size, 0, size));
}

void free_pages(void* memory, size_t size) {
  ::munmap(static_cast<char*>(memory) - guard_size, size + 3 * guard_size);
}

amd_signal_t& get_signal(hsa_signal_t signal) {
  return *reinterpret_cast<amd_signal_t*>(signal.handle);
}

hsa_signal_t create_signal(amd_signal_kind_t kind, hsa_signal_value_t value) {
  auto* signal = allocate_pages<amd_signal_t>();
  signal->kind = kind;
  signal->value = value;
  return {reinterpret_cast<uint64_t>(signal)};
}

hsa_kernel_dispatch_packet_t& get_packet(const hsa_queue_t& queue, uint64_t index) {
  return static_cast<hsa_kernel_dispatch_packet_t*>(queue.base_address)[index % queue.size];
}

hsa_queue_t* create_queue(uint32_t size) {
  auto* descriptor = allocate_pages<amd_queue_t>();
  const std::lock_guard lock(queue_mutex);
  descriptor->hsa_queue = {.base_address = allocate_pages<hsa_kernel_dispatch_packet_t>(size),
                           .doorbell_signal = create_signal(AMD_SIGNAL_KIND_DOORBELL, 0),
                           .size = size,
                           .id = next_queue_id++};
  descriptor->read_dispatch_id_field_base_byte_offset = offsetof(amd_queue_t, read_dispatch_id);
  get_signal(descriptor->hsa_queue.doorbell_signal).queue_ptr = descriptor;
  for (uint32_t slot = 0; slot < size; ++slot)
    get_packet(descriptor->hsa_queue, slot).header = HSA_PACKET_TYPE_INVALID;
  queues.push_back({descriptor});
  return &descriptor->hsa_queue;
}

void emulate_add_kernel(const hsa_kernel_dispatch_packet_t& packet) {
  struct Arguments {
    uint32_t* out;
    uint32_t offset;
  };
  const auto* arguments = static_cast<const Arguments*>(packet.kernarg_address);
  const bool is_valid = packet.setup == 1 && packet.workgroup_size_x == 64;
  for (uint32_t item = 0; is_valid && item < packet.grid_size_x; ++item)
    arguments->out[item] = item * 3 + arguments->offset;
}

/// Returns false if the packet at the read index cannot be consumed yet.
bool consume_packet(Queue& queue, bool runs_slow_kernels) {
  const uint64_t index = queue.descriptor->read_dispatch_id;
  hsa_kernel_dispatch_packet_t& packet = get_packet(queue.descriptor->hsa_queue, index);
  const int type = __atomic_load_n(&packet.header, __ATOMIC_ACQUIRE) & 0xff;
  if (queue.has_running_kernel) return false;
  if (type == HSA_PACKET_TYPE_KERNEL_DISPATCH) {
    const std::string symbol = doubles::get_kernel_symbol(packet.kernel_object);
    if (symbol == "add.kd") emulate_add_kernel(packet);
    if (symbol.find("slow") != std::string::npos) {
      if (!runs_slow_kernels) return false;
      ::usleep(5000);
    }
    if (symbol.find("endless") != std::string::npos) {
      if (!doubles::has_fault("early-read-index")) return false;
      queue.has_running_kernel = true;
    }
  } else if (type == HSA_PACKET_TYPE_BARRIER_AND) {
    hsa_barrier_and_packet_t barrier;
    std::memcpy(&barrier, &packet, sizeof barrier);
    const auto is_pending = [](hsa_signal_t signal) {
      return signal.handle != 0 && get_signal(signal).value != 0;
    };
    if (std::ranges::any_of(barrier.dep_signal, is_pending)) return false;
  } else {
    return false;
  }
  packet.header = HSA_PACKET_TYPE_INVALID;
  queue.descriptor->read_dispatch_id = index + 1;
  if (packet.completion_signal.handle != 0 && !queue.has_running_kernel)
    __atomic_fetch_sub(&get_signal(packet.completion_signal).value, 1, __ATOMIC_RELEASE);
  return true;
}

void consume_packets(bool runs_slow_kernels) {
  const std::lock_guard lock(queue_mutex);
  for (Queue& queue : queues) {
    while (consume_packet(queue, runs_slow_kernels)) continue;
  }
}

}  // namespace

void doubles::submit_pm4_packet() {
  constexpr uint16_t pm4_format = 1;
  hsa_queue_t* queue = create_queue(128);
  hsa_kernel_dispatch_packet_t& packet = get_packet(*queue, hsa_queue_add_write_index_relaxed(queue, 1));
  packet.setup = pm4_format;
  packet.completion_signal = create_signal(AMD_SIGNAL_KIND_USER, 1);
  __atomic_store_n(&packet.header, HSA_PACKET_TYPE_VENDOR_SPECIFIC, __ATOMIC_RELEASE);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t,
                              void (*)(hsa_status_t, hsa_queue_t*, void*), void*, uint32_t, uint32_t,
                              hsa_queue_t** handle) {
  hsa_device_type_t type{};
  hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type);
  if (type != HSA_DEVICE_TYPE_GPU) return HSA_STATUS_ERROR_INVALID_QUEUE_CREATION;
  *handle = create_queue(size);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_queue_destroy(hsa_queue_t* handle) {
  const std::lock_guard lock(queue_mutex);
  std::erase_if(queues, [&](const Queue& queue) { return &queue.descriptor->hsa_queue == handle; });
  hsa_signal_destroy(handle->doorbell_signal);
  free_pages(handle->base_address, handle->size * sizeof(hsa_kernel_dispatch_packet_t));
  free_pages(handle, sizeof(amd_queue_t));
  return HSA_STATUS_SUCCESS;
}

uint64_t hsa_queue_add_write_index_relaxed(const hsa_queue_t* queue, uint64_t count) {
  return __atomic_fetch_add(&get_signal(queue->doorbell_signal).queue_ptr->write_dispatch_id, count,
                            __ATOMIC_RELAXED);
}

hsa_status_t hsa_signal_create(hsa_signal_value_t value, uint32_t, const hsa_agent_t*, hsa_signal_t* signal) {
  *signal = create_signal(AMD_SIGNAL_KIND_USER, value);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_signal_destroy(hsa_signal_t signal) {
  free_pages(&get_signal(signal), sizeof(amd_signal_t));
  return HSA_STATUS_SUCCESS;
}

/// Without a timeout, blocks forever if the value is still positive when no queue can advance.
hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t, hsa_signal_value_t,
                                             uint64_t timeout, hsa_wait_state_t) {
  consume_packets(true);
  const hsa_signal_value_t value = __atomic_load_n(&get_signal(signal).value, __ATOMIC_ACQUIRE);
  if (value > 0 && timeout == UINT64_MAX) doubles::block_in_driver();
  return value;
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value) {
  if (get_signal(signal).kind == AMD_SIGNAL_KIND_USER) get_signal(signal).value = value;
  consume_packets(false);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
