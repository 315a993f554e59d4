#include <sys/mman.h>

#include "capture/device/aql/aql_discovery.hpp"
#include "capture/device/aql/aql_queue_reader.hpp"
#include "capture/device/aql/kernel_names.hpp"
#include "os/process/live_process_memory.hpp"
#include "symbolizer/elf/elf_file.hpp"
#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

namespace aql = capture::aql;

/// Reads this process, and records the start address of each read.
struct RecordingOwnMemory final : os::ProcessMemory {
  mutable std::vector<uint64_t> read_addresses;

  os::Result<size_t> read_into(uint64_t address, std::span<char> buffer) const override {
    read_addresses.push_back(address);
    return os::DirectProcessMemory(::getpid()).read_into(address, buffer);
  }
};

uint64_t get_object_address(const void* object) {
  return reinterpret_cast<uint64_t>(object);
}

/// An empty queue in this process, with one page each for its descriptor, signals and ring.
struct AqlQueueFixture {
  static constexpr size_t page_bytes = 4096;
  symbolizer::AnonymousMapping pages{3 * page_bytes};
  aql::QueueDescriptor& descriptor = *reinterpret_cast<aql::QueueDescriptor*>(pages.data());
  aql::Signal* signals = reinterpret_cast<aql::Signal*>(pages.data() + page_bytes);
  aql::Packet* ring = reinterpret_cast<aql::Packet*>(pages.data() + 2 * page_bytes);
  uint64_t address = get_object_address(pages.data());
  std::shared_ptr<RecordingOwnMemory> memory = std::make_shared<RecordingOwnMemory>();
  std::vector<os::Mapping> maps;
  std::vector<MissingEvidence> missing_evidence;

  AqlQueueFixture() {
    descriptor = {.ring_address = get_object_address(ring),
                  .doorbell_signal = get_object_address(signals),
                  .slot_count = 64,
                  .read_index_offset = offsetof(aql::QueueDescriptor, read_index)};
    signals[0] = {.kind = aql::SignalKind::doorbell, .queue_address = address};
    signals[1] = {.kind = aql::SignalKind::user, .value = 1};
    signals[2] = {.kind = aql::SignalKind::user, .value = 0};
    std::fill_n(ring, descriptor.slot_count, aql::Packet{.type = aql::PacketType::invalid});
    for (uint64_t start = address; start < address + pages.size(); start += page_bytes)
      maps.push_back({.start = start, .end = start + page_bytes, .readable = true});
  }

  capture::ResidentMemory make_resident_memory() const {
    return capture::ResidentMemory({::getpid(), maps, memory});
  }
  std::vector<uint64_t> find_queues() { return find_aql_queues(make_resident_memory(), missing_evidence); }
  capture::AqlQueueState read_queue() const {
    return read_aql_queues(make_resident_memory(), {address}).at(0);
  }
  template <class Packet>
  void submit_packet(const Packet& packet) {
    ring[descriptor.write_index++] = std::bit_cast<aql::Packet>(packet);
  }
};

TEST_CASE_METHOD(AqlQueueFixture, "AQL memory: a queue needs a doorbell that points back") {
  CHECK(find_queues() == std::vector{address});
  signals[0].queue_address += page_bytes;
  CHECK(find_queues().empty());
  CHECK(missing_evidence.empty());
}

TEST_CASE_METHOD(AqlQueueFixture, "AQL memory: a descriptor in a device mapping is reported and not read") {
  maps[0].path = "/dev/dri/renderD128";
  CHECK(find_queues().empty());
  CHECK(std::ranges::count(memory->read_addresses, address) == 0);
  CHECK(missing_evidence.at(0).location == "/dev/dri/renderD128");
}

TEST_CASE_METHOD(AqlQueueFixture, "AQL memory: a ring that is not resident leaves only the indices") {
  descriptor.write_index = 5;
  REQUIRE(::madvise(ring, page_bytes, MADV_DONTNEED) == 0);
  const capture::AqlQueueState state = read_queue();
  CHECK(state.has_unreadable_packets);
  CHECK(state.queue.submitted == 5U);
  CHECK(state.queue.completed == 0U);
  CHECK(std::ranges::count(memory->read_addresses, get_object_address(ring)) == 0);
}

TEST_CASE_METHOD(AqlQueueFixture, "AQL memory: the search reads no large mapping and no absent page") {
  const symbolizer::AnonymousMapping untouched(size_t{1} << 20);
  const uint64_t start = get_object_address(untouched.data());
  maps.push_back({.start = start, .end = start + untouched.size(), .readable = true});
  maps.push_back({.start = uint64_t{1} << 32, .end = uint64_t{1} << 40, .readable = true});
  std::ranges::sort(maps, {}, &os::Mapping::start);
  CHECK(find_queues() == std::vector{address});
  // Three pages, the descriptor and the doorbell.
  CHECK(memory->read_addresses.size() == 5);
}

TEST_CASE_METHOD(AqlQueueFixture, "AQL memory: each kind of barrier is blocked only by its condition") {
  const uint64_t pending = get_object_address(&signals[1]);
  const uint64_t complete = get_object_address(&signals[2]);
  constexpr uint64_t and_header = 3;
  constexpr uint64_t or_header = 5;
  constexpr uint64_t value_header = 0x20000;
  submit_packet(aql::BarrierPacket{and_header, {complete, 0, pending}});
  submit_packet(aql::BarrierPacket{or_header, {pending, complete}});
  submit_packet(aql::BarrierPacket{or_header, {pending}});
  submit_packet(
      aql::BarrierValuePacket{value_header, pending, 2, -1, aql::SignalCondition::greater_or_equal});
  submit_packet(aql::BarrierValuePacket{value_header, pending, 0, 2, aql::SignalCondition::equal});
  std::vector<size_t> awaited_counts;
  for (const QueueCommand& command : read_queue().queue.commands)
    awaited_counts.push_back(command.awaited_events.size());
  CHECK(awaited_counts == std::vector<size_t>{1, 0, 1, 1, 0});
}

TEST_CASE_METHOD(AqlQueueFixture, "AQL memory: a consumed kernel is complete unless its signal is pending") {
  aql::Packet kernel{.type = aql::PacketType::invalid,
                     .workgroup_size = {64, 1, 1},
                     .kernel_object = 1,
                     .completion_signal = get_object_address(&signals[1])};
  submit_packet(kernel);
  descriptor.read_index = 1;
  CHECK(read_queue().queue.completed == 0U);
  CHECK(read_queue().queue.commands.at(0).state == CommandState::unknown);

  INFO("a later packet reuses the signal");
  kernel.type = aql::PacketType::kernel_dispatch;
  submit_packet(kernel);
  CHECK(read_queue().queue.completed == 1U);

  INFO("the read index lags behind the consumed packet");
  descriptor.read_index = 0;
  CHECK(read_queue().queue.completed == 1U);
}

TEST_CASE("AQL memory: a code object's URI has an encoded path and an optional range") {
  const auto location =
      capture::parse_code_object_uri("file:///a%20b/lib.so#offset=0x2000&size=3000").value();
  CHECK(location.path == "/a b/lib.so");
  CHECK(location.offset == 0x2000);
  CHECK(location.size == 3000U);
  CHECK_FALSE(capture::parse_code_object_uri("file:///a").value().size);
  CHECK_FALSE(capture::parse_code_object_uri("other://a"));
}

}  // namespace
}  // namespace hangtrap::test
