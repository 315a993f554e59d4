#include "tests/fuzz/aql_parsers.hpp"

#include <link.h>

#include "analysis/diagnosis/queue_diagnosis.hpp"
#include "capture/device/aql/aql_queue_reader.hpp"
#include "capture/device/aql/kernel_names.hpp"
#include "reports/text/queue_text.hpp"

namespace hangtrap::fuzz {
namespace {

namespace aql = capture::aql;

class AqlInputMemory final : public os::ProcessMemory {
 public:
  explicit AqlInputMemory(std::string_view bytes) : bytes_(bytes) {}

  os::Result<size_t> read_into(uint64_t address, std::span<char> buffer) const override {
    if (address >= bytes_.size()) return std::make_error_code(std::errc::bad_address);
    return bytes_.copy(buffer.data(), buffer.size(), address);
  }

 private:
  std::string_view bytes_;
};

constexpr uint64_t second_queue_address = sizeof(aql::QueueDescriptor);

bool check_aql_queues(std::string_view bytes) {
  std::vector<GpuQueue> queues;
  for (const auto& state : capture::read_aql_queues(AqlInputMemory(bytes), {0, second_queue_address})) {
    const GpuQueue& queue = queues.emplace_back(state.queue);
    require_property(queue.completed <= queue.submitted, "no more commands complete than were submitted");
    require_property(queue.commands.size() <= 8, "a queue lists at most 8 commands");
    for (const QueueCommand& command : queue.commands) {
      require_property(command.index < queue.submitted, "a listed command was submitted");
      require_property((command.state == CommandState::completed) == (command.index < queue.completed),
                       "the completed commands precede the others");
    }
  }
  const std::vector<GpuQueue> selected = analysis::select_queues(queues, 0, 0);
  require_property(std::ssize(selected) == std::ranges::count_if(queues, analysis::has_incomplete_commands),
                   "each queue with incomplete commands is selected once");
  reports::TextWriter writer(reports::ColorMode::plain);
  reports::write_queues(writer, selected);
  require_property(is_terminal_safe(writer.get_text()), "the queue listing is terminal-safe");
  return !selected.empty();
}

/// Two queues that share a ring of four packets: a consumed kernel, a kernel, and two kinds of barrier.
SeedInputs make_aql_queue_seeds() {
  constexpr uint64_t doorbells = 2 * second_queue_address;
  constexpr uint64_t signal = doorbells + 2 * sizeof(aql::Signal);
  constexpr uint64_t ring = signal + sizeof(aql::Signal);
  const auto make_queue = [](uint64_t id, uint64_t read_index) {
    return aql::QueueDescriptor{.ring_address = ring,
                                .doorbell_signal = doorbells + id * sizeof(aql::Signal),
                                .slot_count = 4,
                                .id = id,
                                .write_index = 4,
                                .read_index = read_index,
                                .read_index_offset = offsetof(aql::QueueDescriptor, read_index)};
  };
  const auto make_dispatch = [](aql::PacketType type) {
    return aql::Packet{.type = type,
                       .workgroup_size = {64, 1, 1},
                       .grid_size = {256, 1, 1},
                       .kernel_object = 1,
                       .completion_signal = signal};
  };
  return {pack_bytes(make_queue(0, 1), make_queue(1, 2), aql::Signal{.kind = aql::SignalKind::doorbell},
                     aql::Signal{.kind = aql::SignalKind::doorbell, .queue_address = second_queue_address},
                     aql::Signal{.kind = aql::SignalKind::user, .value = 1},
                     make_dispatch(aql::PacketType::invalid), make_dispatch(aql::PacketType::kernel_dispatch),
                     aql::BarrierPacket{.header = 0x103, .dependencies = {signal}},
                     aql::BarrierValuePacket{.header = 0x20100, .signal = signal, .mask = -1})};
}

constexpr uint64_t code_load_address = 0x100000;
constexpr uint64_t kernel_descriptor_offset = 0x40;

bool check_code_object_list(std::string_view bytes) {
  const std::set<uint64_t> addresses{0, code_load_address + kernel_descriptor_offset, UINT64_MAX};
  // A mutated URI must open no file.
  const auto resolve_path = [](const std::string&) { return std::string(); };
  const auto names = capture::find_kernel_names(AqlInputMemory(bytes), 0, resolve_path, addresses);
  for (const auto& [address, name] : names)
    require_property(addresses.contains(address) && !name.empty(), "only requested kernels are named");
  return !names.empty();
}

/// An r_debug with one code object in memory, which has the symbol "step.kd".
SeedInputs make_code_object_list_seeds() {
  constexpr uint64_t dynamic = sizeof(Elf64_Ehdr) + 2 * sizeof(Elf64_Phdr);
  constexpr uint64_t hash = dynamic + 3 * sizeof(Elf64_Dyn);
  constexpr uint64_t symbols = hash + 8;
  constexpr uint64_t names = symbols + sizeof(Elf64_Sym);
  const std::string code =
      pack_bytes(Elf64_Ehdr{.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                            .e_type = ET_DYN,
                            .e_machine = EM_AMDGPU,
                            .e_version = EV_CURRENT,
                            .e_phoff = sizeof(Elf64_Ehdr),
                            .e_phentsize = sizeof(Elf64_Phdr),
                            .e_phnum = 2},
                 Elf64_Phdr{.p_type = PT_LOAD, .p_filesz = names + 9},
                 Elf64_Phdr{.p_type = PT_DYNAMIC, .p_offset = dynamic, .p_filesz = hash - dynamic},
                 Elf64_Dyn{DT_HASH, {hash}}, Elf64_Dyn{DT_SYMTAB, {symbols}}, Elf64_Dyn{DT_STRTAB, {names}},
                 1U, 1U, Elf64_Sym{1, STT_OBJECT, 0, 1, kernel_descriptor_offset, 64}) +
      "\0step.kd\0"s;
  constexpr uint64_t code_address = sizeof(r_debug) + sizeof(link_map);
  return {pack_bytes(r_debug{.r_map = reinterpret_cast<link_map*>(sizeof(r_debug))},
                     link_map{code_load_address, reinterpret_cast<char*>(code_address + code.size())}) +
          code + fmt::format("memory://1#offset={:#x}&size={}", code_address, code.size())};
}

}  // namespace

FuzzTarget get_aql_queue_parser() {
  return {"aql-queues", check_aql_queues, make_aql_queue_seeds, 5000};
}

FuzzTarget get_code_object_list_parser() {
  return {"code-objects", check_code_object_list, make_code_object_list_seeds, 5000};
}

}  // namespace hangtrap::fuzz
