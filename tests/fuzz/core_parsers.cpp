// The reader of a process's core file, and the parser of /proc/PID/smaps.

#include <sys/mman.h>
#include <sys/syscall.h>

#include "capture/core/core_note_builder.hpp"
#include "capture/core/core_target.hpp"
#include "capture/core/dump_plan.hpp"
#include "os/files/file_io.hpp"
#include "tests/fuzz/parser_properties.hpp"

namespace hangtrap::fuzz {
namespace {

constexpr uint64_t seed_stack_address = 0x7ffc00000000;
constexpr uint64_t seed_module_address = 0x400000;

template <class Range>
bool are_ranges_disjoint(const std::vector<Range>& ranges) {
  uint64_t previous_end = 0;
  return std::ranges::all_of(ranges, [&](const Range& range) {
    return std::exchange(previous_end, range.end) <= range.start && range.start < range.end;
  });
}

bool check_process_core(std::string_view bytes) {
  os::FileDescriptor file(::memfd_create("core", MFD_CLOEXEC));
  os::write_all(file.get(), bytes, "core");
  const auto finder = std::make_shared<symbolizer::ModuleFinder>("", std::vector<std::string>());
  const auto memory = try_parse(
      [&] { return std::make_shared<symbolizer::CoreMemory>(std::move(file), Timestamp(), finder); });
  if (!memory) return false;
  const symbolizer::CoreContents& contents = (*memory)->get_contents();
  require_property(are_ranges_disjoint(contents.segments) && are_ranges_disjoint((*memory)->get_maps()),
                   "segments and mappings are sorted and disjoint");
  for (const symbolizer::CoreSegment& segment : contents.segments) {
    if (segment.stored_size == 0) continue;
    require_property((*memory)->read_bytes(segment.start, segment.stored_size) ==
                         bytes.substr(segment.file_offset, segment.stored_size),
                     "stored memory is read from the core");
  }
  std::vector processes(2, capture::read_core_process(*memory));
  require_property(os::parse_maps(processes[0].raw.memory_info.maps).size() == (*memory)->get_maps().size(),
                   "no path adds or hides a mapping");
  capture::make_ids_unique(processes);
  for (const capture::RawThread& thread : processes[1].raw.threads)
    require_property(thread.tid > 0 && std::ranges::count(processes[0].raw.threads, thread.tid,
                                                          &capture::RawThread::tid) == 0,
                     "thread ids are unique");
  capture::select_crash(processes);
  return true;
}

/// One blocked and one crashed thread, with the top of the initial stack and the header of a module. Unless
/// `has_saved_notes`, the notes of --save-core have an unknown owner.
std::string build_process_core(bool has_saved_notes) {
  constexpr uint64_t base = seed_stack_address;
  const std::string auxiliary_vector =
      pack_bytes(uint64_t{AT_RANDOM}, base + 120, uint64_t{AT_PLATFORM}, base + 136, uint64_t{AT_EXECFN},
                 base + 155, uint64_t{AT_ENTRY}, seed_module_address, 0UL, 0UL);
  const std::string stack = pack_bytes(1UL, base + 144, 0UL, base + 148, 0UL) + auxiliary_vector +
                            std::string(16, 'r') + "x86_64\0\0app\0RANK=1\0./app\0"s;
  const std::string module = pack_bytes(
      Elf64_Ehdr{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64}, .e_phoff = 64, .e_phnum = 1},
      Elf64_Phdr{.p_type = PT_LOAD, .p_flags = PF_X, .p_filesz = 8192, .p_memsz = 8192});
  capture::RawProcess raw{
      .pid = 7,
      .stat = {.name = "app"},
      .memory_info = {
          .maps =
              "400000-401000 r--p 0 0:0 1 /nonexistent/app\n401000-402000 r-xp 1000 0:0 1 /nonexistent/app\n"
              "7ffc00000000-7ffc00001000 rw-p 0 0:0 0 [stack]\n"}};
  for (const pid_t tid : {7, 8}) {
    const os::BlockedThreadState blocked{os::SystemCall{SYS_futex, {base, 128, 2}}, base,
                                         seed_module_address + 4096};
    raw.threads.push_back({.tid = tid,
                           .inner_tid = tid,
                           .state = 'S',
                           .call = blocked.call,
                           .registers = os::make_registers(blocked)});
  }
  std::string notes =
      capture::build_core_notes(raw, {auxiliary_vector, {{7, 0}, {8, 0}}}, Crash{7, 8, "SIGABRT"});
  for (size_t position = 0; !has_saved_notes && (position = notes.find("HANGTRAP")) != std::string::npos;)
    notes[position] = 'X';
  constexpr uint64_t note_offset = sizeof(Elf64_Ehdr) + 3 * sizeof(Elf64_Phdr);
  const uint64_t stack_offset = note_offset + notes.size();
  return pack_bytes(
             Elf64_Ehdr{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                        .e_type = ET_CORE,
                        .e_machine = EM_X86_64,
                        .e_version = EV_CURRENT,
                        .e_phoff = sizeof(Elf64_Ehdr),
                        .e_phentsize = sizeof(Elf64_Phdr),
                        .e_phnum = 3},
             Elf64_Phdr{PT_NOTE, 0, note_offset, 0, 0, notes.size()},
             Elf64_Phdr{PT_LOAD, PF_R, stack_offset, base, 0, stack.size(), 4096},
             Elf64_Phdr{PT_LOAD, PF_R, stack_offset + stack.size(), seed_module_address, 0, 4096, 4096}) +
         notes + stack + module + std::string(4096 - module.size(), '\0');
}

bool check_smaps(std::string_view bytes) {
  std::vector<os::Mapping> mappings;
  for (const capture::MappingUsage& usage : capture::parse_smaps(bytes)) mappings.push_back(usage.mapping);
  require_property(are_ranges_disjoint(mappings), "mappings are sorted and disjoint");
  return !mappings.empty();
}

}  // namespace

std::vector<FuzzTarget> get_core_parsers() {
  return {{"core", check_process_core,
           [] {
             return SeedInputs{build_process_core(false), build_process_core(true)};
           }},
          {"smaps", check_smaps, [] {
             return SeedInputs{
                 "1000-3000 rw-p 00000000 00:00 0   [heap]\nRss:   8 kB\nAnonymous:   8 kB\nSwap:   0 "
                 "kB\nVmFlags: rd wr \n"
                 "5000-6000 rw-s 00000000 00:05 9   /dev/kfd\nRss:   0 kB\nVmFlags: rd wr io pf dd \n"};
           }}};
}

}  // namespace hangtrap::fuzz
