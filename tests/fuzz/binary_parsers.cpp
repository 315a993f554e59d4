// Parsers for module files and process memory.

#include <sys/mman.h>

#include <bit>

#include "analysis/calls/call_digest.hpp"
#include "os/files/file_io.hpp"
#include "os/process/live_process_memory.hpp"
#include "recorder/reader/queue_monitor.hpp"
#include "recorder/reader/trace_buffer_reader.hpp"
#include "reports/text/call_text.hpp"
#include "reproducer/codegen/program_generator.hpp"
#include "scenarios/hsa/offload_bundles.hpp"
#include "symbolizer/arch/x86_64_decoder.hpp"
#include "symbolizer/dwarf/compressed_sections.hpp"
#include "symbolizer/elf/gpu_architectures.hpp"
#include "symbolizer/python/line_table.hpp"
#include "symbolizer/python/python_stacks.hpp"
#include "tests/fuzz/aql_parsers.hpp"
#include "tests/fuzz/chaos_parsers.hpp"
#include "tests/fuzz/fat_binaries.hpp"
#include "tests/fuzz/mpi_parsers.hpp"

namespace hangtrap::fuzz {
namespace {

using namespace symbolizer;

bool is_subrange(std::string_view part, std::string_view whole) {
  return part.empty() || (whole.begin() <= part.begin() && part.end() <= whole.end());
}

bool check_fat_binary(std::string_view bytes) {
  const bool is_plain = !has_substring(bytes, "CCOB");
  const Architectures hip = parse_hip_architectures(bytes);
  const Architectures cuda = parse_cuda_architectures(bytes);
  require_property(hip.size() <= 256 && cuda.size() <= std::min<size_t>(256, bytes.size() / 32),
                   "the architecture count is bounded");
  for (const std::string& architecture : hip)
    require_property(architecture.starts_with("gfx") && architecture.size() < 256 &&
                         (!is_plain || has_substring(bytes, architecture)),
                     "a name is in the section");
  require_property(
      std::ranges::includes(cuda, parse_cuda_architectures(bytes.substr(0, bytes.size() * 3 / 4))),
      "a prefix yields a subset of the architectures");
  hsa::for_each_code_object(bytes, [&](const std::string& target, std::string_view code) {
    require_property(target.starts_with("gfx") && !code.empty() && (!is_plain || is_subrange(code, bytes)),
                     "a code object is in the file");
  });
  return !hip.empty() || !cuda.empty();
}

struct SectionSeed {
  std::string name;
  std::string content;
  uint32_t type = SHT_PROGBITS;
  uint64_t flags = 0;
  /// The type of a segment that contains only this section, or PT_NULL for none.
  uint32_t segment = PT_NULL;
};

/// Section N (counted from 1) is at offset and address N * section_stride. The first section is the symbol
/// string table.
constexpr uint64_t section_stride = 384;

std::string build_elf(std::vector<SectionSeed> sections) {
  std::string names(1, '\0');
  sections.push_back({".shstrtab", "", SHT_STRTAB});
  const uint64_t end = (sections.size() + 1) * section_stride;
  std::string body;
  std::string segments = pack_bytes(Elf64_Phdr{PT_LOAD, PF_R, 0, 0, 0, end, end, 1});
  std::string headers = pack_bytes(Elf64_Shdr{});
  for (SectionSeed& section : sections) {
    const auto name = static_cast<uint32_t>(names.size());
    names += section.name + '\0';
    if (&section == &sections.back()) section.content = names;
    const uint64_t offset = section_stride + body.size();
    const uint64_t size = section.content.size();
    headers += pack_bytes(Elf64_Shdr{name, section.type, section.flags, offset, offset, size, 1, 0, 1, 0});
    if (section.segment != PT_NULL)
      segments += pack_bytes(Elf64_Phdr{section.segment, PF_R, offset, offset, offset, size, size, 1});
    body += section.content + std::string(section_stride - size, '\0');
  }
  const auto count = static_cast<uint16_t>(sections.size());
  std::string start =
      pack_bytes(Elf64_Ehdr{.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                            .e_type = ET_DYN,
                            .e_machine = EM_X86_64,
                            .e_version = EV_CURRENT,
                            .e_phoff = sizeof(Elf64_Ehdr),
                            .e_shoff = end,
                            .e_ehsize = sizeof(Elf64_Ehdr),
                            .e_phentsize = sizeof(Elf64_Phdr),
                            .e_phnum = static_cast<uint16_t>(segments.size() / sizeof(Elf64_Phdr)),
                            .e_shentsize = sizeof(Elf64_Shdr),
                            .e_shnum = static_cast<uint16_t>(count + 1),
                            .e_shstrndx = count}) +
      segments;
  start.resize(section_stride);
  return start + body + headers;
}

std::string make_elf_symbol(uint32_t name, uint64_t address, uint64_t size) {
  return pack_bytes(Elf64_Sym{name, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0, 1, address, size});
}

std::shared_ptr<ElfFile> load_elf_from_bytes(std::string_view bytes) {
  const AnonymousMapping image(bytes.size());
  bytes.copy(image.data(), bytes.size());
  return ElfFile::from_memory(image);
}

/// Each seed has a function at address 64.
SeedInputs make_elf_seeds() {
  const SectionSeed names{".strtab", "\0_Z4stepi\0main\0"s, SHT_STRTAB};
  const SectionSeed symbols{
      ".symtab", make_elf_symbol(0, 0, 0) + make_elf_symbol(1, 64, 32) + make_elf_symbol(10, 96, 0),
      SHT_SYMTAB};
  constexpr int eh_frame_offset = 3 * section_stride;
  const SectionSeed frames{".eh_frame", pack_bytes(12, 0, 0L, 12, 20, 64 - eh_frame_offset - 24, 32)};
  const auto make_compressed_section = [](const char* name, bool with_zstd) {
    const std::string uncompressed(500, 'x');
    return SectionSeed{name,
                       pack_bytes(Elf64_Chdr{with_zstd ? 2U : 1U, 0, uncompressed.size(), 1}) +
                           compress_bytes(uncompressed, with_zstd),
                       SHT_PROGBITS, SHF_COMPRESSED};
  };
  constexpr int eh_frame_hdr_offset = 4 * section_stride;
  const auto make_dynamic_section = [](int64_t hash) {
    return SectionSeed{".dynamic",
                       pack_bytes(int64_t{DT_STRTAB}, section_stride, int64_t{DT_SYMTAB}, 2 * section_stride,
                                  hash, 5 * section_stride, 0L, 0L),
                       SHT_DYNAMIC, 0, PT_DYNAMIC};
  };
  const SectionSeed index{".eh_frame_hdr",
                          "\x01\x1b\x03\x3b" + pack_bytes(0, 1, 64 - eh_frame_hdr_offset,
                                                          eh_frame_offset + 16 - eh_frame_hdr_offset),
                          SHT_PROGBITS, 0, PT_GNU_EH_FRAME};
  const SectionSeed exported{".dynsym", symbols.content, SHT_DYNSYM};
  return {build_elf({names,
                     symbols,
                     frames,
                     make_compressed_section(".debug_info", false),
                     make_compressed_section(".debug_str", true),
                     {".debug_line", "line"}}),
          build_elf({names,
                     exported,
                     frames,
                     index,
                     {".gnu.hash", pack_bytes(1, 1, 1, 0, 0L, 1, 2, 3)},
                     make_dynamic_section(DT_GNU_HASH),
                     {".note", pack_bytes(4, 4, NT_GNU_BUILD_ID) + "GNU\0abcd"s, SHT_NOTE, 0, PT_NOTE}}),
          build_elf({names,
                     exported,
                     frames,
                     {".hip_fatbin", make_offload_bundle("gfx90a")},
                     {".hash", pack_bytes(1, 3)},
                     make_dynamic_section(DT_HASH)})};
}

bool check_elf(std::string_view bytes) {
  const std::shared_ptr<ElfFile> file = load_elf_from_bytes(bytes);
  if (!file) return false;
  for (const ElfSection& section : file->get_sections())
    require_property(is_subrange(section.bytes, file->get_bytes()), "a section is in the file");
  require_property(file->get_build_id().size() <= 128 && read_gpu_architectures(*file).size() <= 512,
                   "the build id length and the architecture count are bounded");
  ModuleFile module(file, 0);
  for (const uint64_t address : {0UL, 64UL, 95UL, 96UL, 4096UL, UINT64_MAX}) {
    require_property(is_subrange(file->get_bytes_at(address), file->get_bytes()),
                     "an address maps to bytes of the file");
    const auto function = module.find_function(address);
    require_property(!function || function->contains(address), "a function contains its lookup address");
    const Symbol& found = module.get_symbol(address);
    require_property(found.source == SymbolSource::none || found.start <= address ||
                         found.start == function.value_or(CodeRange{}).start,
                     "a symbol does not start after its lookup address");
  }
  require_property(!module.find_symbol_address("main") || has_substring(bytes, "main"),
                   "a symbol's name is in the file");
  if (const auto inflated = decompress_dwarf(file))
    require_property(inflated->get_bytes().size() <= 10 * (1100 * bytes.size() + 2 * os::MiB),
                     "inflation is bounded");
  const auto mini_debug_info = extract_mini_debug_info(*file);
  require_property(!mini_debug_info || has_substring(bytes, ".gnu_debugdata"), "MiniDebugInfo has a section");
  return module.find_function(64) && module.get_symbol(64).name == "step(int)";
}

bool check_machine_code(std::string_view bytes) {
  constexpr uint64_t address = 0x400000;
  const std::vector<Branch> exits = find_tail_calls(bytes, address);
  require_property(exits.size() <= bytes.size() / 2, "each jump is an instruction");
  for (const Branch& branch : exits)
    require_property(branch.kind != Branch::Kind::direct || branch.address - address >= bytes.size(),
                     "a tail call's target is outside the function");
  const auto call = decode_trailing_call(std::string(bytes) + "\xe8\x10\0\0\0"s, address);
  require_property(call && call->address == address + bytes.size() + 5 + 16,
                   "a direct call is found after any code");
  require_property(!decode_stub_jump(bytes, address) || has_substring(bytes, "\xff"),
                   "a stub has an indirect jump");
  require_property(!is_in_loop(bytes, bytes.size()), "no loop reaches past the end");
  require_property(!is_at_pause(bytes, bytes.size() / 2) || has_substring(bytes, "\xf3\x90"),
                   "a pause is in the code");
  const FrameLayout shape = analyze_frame_layout(bytes, address);
  require_property(shape.size == 0 || has_substring(bytes, "\xe5") || has_substring(bytes, "\xec"),
                   "a frame has a frame pointer");
  return shape.size != 0 || !exits.empty();
}

bool check_python_lines(std::string_view table) {
  for (const int minor : {9, 10, 11}) {
    require_property(find_python_line(minor, table, 7, -1) == 7, "offset -1 maps to the first line");
    for (const int64_t offset : {0, 2, 30, 4000}) {
      const auto from_0 = find_python_line(minor, table, 0, offset);
      const auto from_100 = find_python_line(minor, table, 100, offset);
      require_property(
          from_0.has_value() == from_100.has_value() &&
              (!from_0 || static_cast<unsigned>(*from_0) + 100 == static_cast<unsigned>(*from_100)),
          "line numbers are relative to the first line");
    }
    require_property(minor == 9 || !find_python_line(minor, table, 1, 255 * std::ssize(table)),
                     "no line lies beyond the table");
  }
  require_property(find_python_handler_depth(table, -1) == 0, "no handler covers offset -1");
  return find_python_line(11, table, 1, 0).has_value();
}

/// `bytes` is an interpreter's memory from address 0: its version at 0 and its _PyRuntime at 8.
bool check_python_frames(std::string_view bytes) {
  const auto make_interpreter_module = [](const std::string& names, const std::string& symbols) {
    return LoadedModule{.bias = 0,
                        .file = std::make_shared<ModuleFile>(
                            load_elf_from_bytes(build_elf(
                                {{".strtab", names, SHT_STRTAB}, {".symtab", symbols, SHT_SYMTAB}})),
                            0)};
  };
  static const LoadedModule module = make_interpreter_module(
      "\0Py_Version\0_PyRuntime\0"s, make_elf_symbol(1, 0, 8) + make_elf_symbol(12, 8, 8));
  const ProcessImage process{.maps = {{.start = 0, .end = os::MiB, .readable = true}},
                             .memory = std::make_shared<os::ProcfsProcessMemory>(
                                 os::open_for_reading(write_scratch_file("memory", bytes)).value())};
  MemoryPageCache memory(process);
  const PythonStacks stacks =
      read_python_stacks(memory, module, {.futex_addresses = {{41, 512}}, .with_references = true});
  require_property(stacks.error == nullptr || stacks.threads.empty(), "a result with an error has no stacks");
  size_t frames = 0;
  for (const auto& [thread, stack] : stacks.threads) {
    for (const std::vector<Frame>& group : stack) {
      frames += group.size();
      for (const Frame& frame : group)
        require_property(
            !frame.function.empty() && std::max(frame.function.size(), frame.file.size()) <= 16 * os::KiB,
            "a frame has a short name");
    }
  }
  require_property(frames <= bytes.size() + 64, "a cycle of frames is walked once");
  return frames != 0;
}

/// One thread with two frames of one function, in CPython 3.10 and 3.12.
SeedInputs make_python_memory_seeds() {
  enum : uint64_t {
    runtime = 8,
    state = 96,
    thread = 200,
    record = 400,
    inner = 416,
    outer = 528,
    code = 640,
    name = 800,
    table = 880,
    pthread = 240
  };
  SeedInputs memories;
  for (const bool is_python_3_12 : {false, true}) {
    std::string& memory = memories.emplace_back(1024, '\0');
    const auto write_value = [&](uint64_t address, auto value) {
      memory.replace(address, sizeof value, pack_bytes(value));
    };
    write_value(2, is_python_3_12 ? '\14' : '\12');
    write_value(runtime + (is_python_3_12 ? 40 : 32), state);
    write_value(state + (is_python_3_12 ? 72 : 8), thread);
    write_value(thread + (is_python_3_12 ? 136 : 176), pthread);
    write_value(pthread + os::pthread_tid_offset, 41);
    write_value(thread + (is_python_3_12 ? 56 : 24), is_python_3_12 ? record : inner);
    write_value(record, inner);
    write_value(inner + (is_python_3_12 ? 8 : 24), outer);
    for (const uint64_t frame : {inner, outer}) write_value(frame + (is_python_3_12 ? 0 : 32), code);
    write_value(inner + 56, code + 194);
    for (const uint64_t field : {104U, 112U, 120U, 136U})
      write_value(code + field, field == (is_python_3_12 ? 136 : 120) ? table : name);
    write_value(name + 16, 4UL);
    write_value(name + 32, '\x64');
    memory.replace(name + (is_python_3_12 ? 40 : 48), 4, "step");
    write_value(table + 16, 4UL);
    memory.replace(table + 32, 4, is_python_3_12 ? "\xe8\x02\xd9\x01" : "\x02\x01\x04\x01");
  }
  return memories;
}

/// The first word of `bytes` is the thread buffer's write position, unless it is 0. The remaining words are
/// the start of the buffer.
bool check_trace_buffer(std::string_view bytes) {
  const AnonymousMapping pages(sizeof(probes::TraceBuffer));
  auto& trace_buffer = *reinterpret_cast<probes::TraceBuffer*>(pages.data());
  trace_buffer.header.owners[0] = 1;
  probes::ThreadBuffer& thread_buffer = trace_buffer.header.thread_buffers[0];
  const uint64_t write_position = read_at_offset<uint64_t>(bytes).value_or(0);
  const std::string_view words = slice_bytes(bytes, 8, 8 * probes::block_length);
  words.copy(reinterpret_cast<char*>(trace_buffer.words[0]), words.size());
  words.copy(reinterpret_cast<char*>(&thread_buffer.polling.head), sizeof thread_buffer.polling.head);
  thread_buffer.polling.count = write_position % 4;
  thread_buffer.polling.last_poll_time = probes::read_ticks();
  thread_buffer.position = write_position != 0 ? write_position : words.size() / 8;

  const Recording recording = recorder::TraceBufferReader(trace_buffer).build_recording();
  require_property(
      recording.call_count <= words.size() / 8 + 1 && recording.calls.size() <= recording.call_count + 1,
      "each call has an entry");
  reports::TextWriter writer(reports::ColorMode::plain);
  reports::write_calls(writer, analysis::build_call_digest(recording));
  require_property(is_terminal_safe(writer.get_text()), "the call listing is terminal-safe");
  const auto parsed_trace = try_parse([&] { return reproducer::build_call_trace(recording, {}, {}); });
  if (!parsed_trace) return recording.call_count != 0;
  const reproducer::CallTrace& trace = *parsed_trace;
  const reproducer::GeneratedProgram program = reproducer::generate_program(
      trace, reproducer::CallSelection(trace.calls.size(), true), reproducer::KernelMode::stub);
  require_property(program.calls.size() <= trace.calls.size() && is_terminal_safe(program.source),
                   "a reproducer adds no calls and is terminal-safe");
  return true;
}

/// Covers every call of the table, 40 per thread buffer, with small argument values so that handles coincide.
SeedInputs make_trace_buffer_seeds() {
  SeedInputs thread_buffers;
  uint64_t random_state = 1;
  for (uint64_t call = 0; call < std::size(probes::call_rows); ++call) {
    // Every second thread buffer has a write position so far ahead that its calls count as old.
    if (call % 40 == 0)
      thread_buffers.push_back(pack_bytes(thread_buffers.size() % 2 * 12 * probes::block_length));
    thread_buffers.back() += pack_bytes(probes::EntryHeader{16, call & 1023, 1, 1}, call);
    for (int word = 0; word < 14; ++word)
      thread_buffers.back() += pack_bytes((random_state = random_state * 48271 % INT32_MAX) % 4);
    thread_buffers.back() +=
        pack_bytes(probes::EntryHeader{6, call & 1023, 0, 1}, call, 0UL, call % 3 + 1, 1UL, call % 3 + 1);
  }
  return thread_buffers;
}

/// The content of a queue table with two queues.
struct QueueTableInput {
  char slots[2 * sizeof(probes::QueueSlot)];
  probes::CommandRecord commands[2][4];
  char wait[sizeof(probes::QueueWait)];
  char text[64];
};

bool check_queue_table(std::string_view bytes) {
  const auto input = read_at_offset<QueueTableInput>(bytes);
  if (!input) return false;
  const AnonymousMapping pages(sizeof(probes::TraceBuffer));
  auto& trace_buffer = *reinterpret_cast<probes::TraceBuffer*>(pages.data());
  probes::QueueTable& table = trace_buffer.queue_table;
  table.used_slot_count = 2;
  trace_buffer.header.owners[0] = 1 << 22;
  std::ranges::copy(input->slots, reinterpret_cast<char*>(table.queues));
  std::ranges::copy(input->wait, reinterpret_cast<char*>(&trace_buffer.header.thread_buffers[0].wait));
  std::ranges::copy(input->text, table.text);
  for (const size_t index : {0UL, 1UL})
    std::ranges::copy(input->commands[index], trace_buffer.command_rings[index].commands);

  recorder::QueueMonitor monitor(trace_buffer, std::make_shared<recorder::KernelDurations>());
  monitor.sample_queues();
  const std::vector<GpuQueue> queues =
      monitor.read_queues({[](pid_t id) { return std::optional(id); },
                           [](auto&&...) { return std::optional<SourceLocation>(); }});
  for (const GpuQueue& queue : queues) {
    require_property(std::ranges::count(queue.commands, CommandState::running, &QueueCommand::state) <= 1,
                     "at most one command of a queue is running");
    require_property(queue.kernel.empty() || queue.duration.has_value(),
                     "a kernel is named only if a command is known to be incomplete");
  }
  return !queues.empty();
}

/// A CUDA stream runs a kernel, and another waits for it.
SeedInputs make_queue_table_seeds() {
  QueueTableInput input{};
  probes::QueueSlot slots[2]{};
  for (const uint64_t index : {0UL, 1UL}) {
    slots[index].process = 1;
    slots[index].is_open = true;
    slots[index].id = index + 1;
    slots[index].identity.api = Api::cuda;
    slots[index].submission_state = 2 * probes::QueueSlot::one_command;
    slots[index].flushed = UINT64_MAX;
    input.commands[index][0] = {
        .kernel = 8, .site = 8, .kind = probes::QueueEffect::kernel, .is_tracked = true};
    input.commands[index][1] = {.index = 1, .kind = probes::QueueEffect::copy};
  }
  input.commands[1][0].dependencies[0] = {0x1000, {1, 1}};
  std::copy_n(reinterpret_cast<const char*>(slots), sizeof slots, input.slots);
  std::ranges::copy(pack_bytes(0UL, probes::TextHeader{8, 1}) + "run\0a.py"s, input.text);
  return {pack_bytes(input)};
}

}  // namespace

std::vector<FuzzTarget> get_binary_parsers() {
  return {{"fat-binary", check_fat_binary,
           [] {
             return SeedInputs{make_hip_section(), make_offload_bundle("gfx90a"), make_cuda_section()};
           }},
          {"elf", check_elf, make_elf_seeds, 5000},
          {"machine-code", check_machine_code,
           [] {
             return SeedInputs{
                 "\x55\x48\x89\xe5\x53\x48\x83\xec\x18\xf3\x90\x75\xfc\xe8\0\0\0\0\xe9\0\1\0\0"s,
                 "\xf3\x0f\x1e\xfa\xff\x25\x10\0\0\0"s};
           }},
          get_aql_queue_parser(),
          get_chaos_state_parser(),
          get_code_object_list_parser(),
          get_mpi_state_parser(),
          {"python-lines", check_python_lines,
           [] { return SeedInputs{"\xe8\x02\xd9\x01\x02\xf0\x43\x01\x00\x01\x01\xf8\x80\x00"s}; }},
          {"python-frames", check_python_frames, make_python_memory_seeds},
          {"queue-table", check_queue_table, make_queue_table_seeds, 500},
          {"ring", check_trace_buffer, make_trace_buffer_seeds, 500}};
}

}  // namespace hangtrap::fuzz
