#include "capture/core/core_writer.hpp"

#include <csignal>

#include "capture/core/core_note_builder.hpp"
#include "capture/core/dump_plan.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"
#include "os/files/sparse_write.hpp"
#include "os/process/signals.hpp"
#include "symbolizer/memory_page_cache.hpp"

namespace hangtrap::capture {
namespace {

/// For reading the page tables, for one segment, and for one operation on the file.
constexpr Duration core_step_timeout = 10s;
/// Below PN_XNUM, with one program header for the notes.
constexpr size_t max_core_segment_count = 65'000;

/// A segment and its position in the file.
struct SegmentLayout {
  DumpSegment segment;
  uint64_t file_offset = 0;
};

/// Shared with work that can be abandoned.
struct CoreDump {
  CapturedProcess captured;
  os::FileDescriptor file;
  std::string notes;
  /// Most important first, also in the file.
  std::vector<SegmentLayout> segments;
  uint64_t file_size = 0;
};

struct CopyResult {
  uint64_t size = 0;
  /// Why the rest of the segment is missing, if that is worth reporting.
  const char* error = nullptr;
};

/// A thread that cannot be stopped has only the registers that /proc shows, and gdb cannot unwind code with
/// frame pointers from those.
void recover_frame_pointers(CapturedProcess& captured, symbolizer::Symbolizer& symbolizer) {
  std::vector<RawThread*> threads;
  std::vector<symbolizer::ThreadImage> images;
  for (RawThread& thread : captured.raw.threads) {
    if (!thread.registers[os::Register::pc] || thread.registers[os::Register::fp]) continue;
    threads.push_back(&thread);
    images.push_back({thread.inner_tid, thread.registers, thread.stack_start, thread.stack});
  }
  if (threads.empty()) return;
  const symbolizer::SymbolizedStacks symbolized = symbolizer.symbolize_stacks(
      {captured.raw.live_thread, os::parse_maps(captured.raw.memory_info.maps), captured.memory},
      std::move(images), {});
  for (size_t index = 0; index < threads.size(); ++index)
    threads[index]->registers[os::Register::fp] = symbolized.stacks[index].recovered_frame_pointer;
}

/// Returns false unless all of `segments` fit within `size_limit`.
bool assign_file_offsets(CoreDump& dump, std::vector<DumpSegment> segments, uint64_t size_limit) {
  using symbolizer::page_size;
  const size_t max_count = std::min(segments.size(), max_core_segment_count);
  const uint64_t header_size = sizeof(Elf64_Ehdr) + (max_count + 1) * sizeof(Elf64_Phdr) + dump.notes.size();
  dump.file_size = (header_size + page_size - 1) / page_size * page_size;
  for (DumpSegment& segment : segments) {
    const uint64_t size = segment.get_file_size();
    if (dump.file_size + size > size_limit || dump.segments.size() == max_count) continue;
    dump.segments.push_back({std::move(segment), dump.file_size});
    dump.file_size += size;
  }
  return dump.segments.size() == segments.size();
}

/// `copied_sizes` has the number of bytes in the file for each segment.
std::string build_core_headers(const CoreDump& dump, const std::vector<uint64_t>& copied_sizes) {
  const uint64_t note_offset = sizeof(Elf64_Ehdr) + (dump.segments.size() + 1) * sizeof(Elf64_Phdr);
  std::vector<Elf64_Phdr> headers{
      {.p_type = PT_NOTE, .p_offset = note_offset, .p_filesz = dump.notes.size(), .p_align = 4}};
  for (size_t index = 0; index < dump.segments.size(); ++index) {
    const auto& [segment, file_offset] = dump.segments[index];
    // Memory that could not be copied must not appear as zeros.
    const uint64_t memory_size =
        segment.populated_ranges.empty() ? segment.range.end - segment.range.start : copied_sizes[index];
    if (memory_size != 0)
      headers.push_back({PT_LOAD, segment.flags, file_offset, segment.range.start, 0, copied_sizes[index],
                         memory_size, symbolizer::page_size});
  }
  std::ranges::stable_sort(headers, {}, &Elf64_Phdr::p_vaddr);
  const Elf64_Ehdr header{
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_type = ET_CORE,
      .e_machine = EM_X86_64,
      .e_version = EV_CURRENT,
      .e_phoff = sizeof(Elf64_Ehdr),
      .e_ehsize = sizeof(Elf64_Ehdr),
      .e_phentsize = sizeof(Elf64_Phdr),
      .e_phnum = static_cast<uint16_t>(headers.size())};
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  bytes.append(reinterpret_cast<const char*>(headers.data()), headers.size() * sizeof(Elf64_Phdr));
  bytes.resize(note_offset);
  return bytes + dump.notes;
}

/// The threads keep running, so only the copy that was taken with their registers matches those.
void overlay_captured_stacks(const RawProcess& raw, uint64_t address, std::string& bytes) {
  for (const RawThread& thread : raw.threads) {
    const uint64_t start = std::max(address, thread.stack_start);
    const uint64_t end = std::min(address + bytes.size(), thread.stack_start + thread.stack.size());
    if (start < end) thread.stack.copy(&bytes[start - address], end - start, start - thread.stack_start);
  }
}

CopyResult copy_segment(const CoreDump& dump, const SegmentLayout& layout, Deadline deadline) {
  const DumpSegment& segment = layout.segment;
  if (segment.populated_ranges.empty()) return {};
  if (Clock::now() > deadline) return {0, "the time limit for saving it expired"};
  if (os::is_signal_pending(SIGINT) || os::is_signal_pending(SIGTERM)) return {0, "hangtrap was interrupted"};
  std::string bytes(segment.get_file_size(), '\0');
  const char* error = nullptr;
  for (const auto& [start, end] : segment.populated_ranges) {
    const uint64_t offset = start - segment.range.start;
    const auto byte_count = dump.captured.memory->read_into(start, {&bytes[offset], end - start});
    if (byte_count && *byte_count == end - start) continue;
    // Reading returns 0 once the process has exited. A file mapping can extend past the end of its file.
    if (byte_count && *byte_count == 0) error = "the process exited";
    bytes.resize(offset + (byte_count ? *byte_count : 0));
    break;
  }
  overlay_captured_stacks(dump.captured.raw, segment.range.start, bytes);
  if (os::write_sparse(dump.file.get(), layout.file_offset, bytes)) return {0, "it could not be written"};
  return {bytes.size(), error};
}

bool write_core_headers(const std::shared_ptr<CoreDump>& dump, const std::vector<uint64_t>& copied_sizes) {
  const auto write = [dump, headers = build_core_headers(*dump, copied_sizes)] {
    return !os::write_at(dump->file.get(), 0, headers);
  };
  return os::run_with_timeout(core_step_timeout, write).value_or(false);
}

/// Returns false, and leaves no file, if the headers cannot be written.
bool write_core_file(const std::shared_ptr<CoreDump>& dump, const CoreWriteRequest& request,
                     std::vector<MissingEvidence>& missing_evidence) {
  auto file = os::run_with_timeout(core_step_timeout, [path = request.path] {
    return os::FileDescriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  });
  if (!file || !*file) return false;
  dump->file = std::move(*file);
  // With the planned headers first, a file that is left incomplete is a truncated core.
  std::vector<uint64_t> sizes;
  sizes.reserve(dump->segments.size());
  for (const SegmentLayout& layout : dump->segments) sizes.push_back(layout.segment.get_file_size());
  if (write_core_headers(dump, sizes)) {
    const auto results = os::map_with_timeout(sizes.size(), {core_step_timeout, 1, 2},
                                              [dump, deadline = request.deadline](size_t index) {
                                                return copy_segment(*dump, dump->segments[index], deadline);
                                              });
    for (size_t index = 0; index < sizes.size(); ++index) {
      const CopyResult result = results[index].value_or(CopyResult{0, "reading or writing it blocked"});
      sizes[index] = result.size;
      if (result.error != nullptr)
        add_missing_evidence(missing_evidence, {"some memory in the core file", result.error, request.pid});
    }
    const auto extend = [dump] { return ::ftruncate(dump->file.get(), static_cast<off_t>(dump->file_size)); };
    os::run_with_timeout(core_step_timeout, extend);
    if (write_core_headers(dump, sizes)) return true;
  }
  os::run_with_timeout(core_step_timeout, [path = request.path] { return ::unlink(path.c_str()); });
  return false;
}

}  // namespace

uint64_t write_core(const CaptureTarget& target, symbolizer::Symbolizer& symbolizer,
                    const CoreWriteRequest& request, std::vector<MissingEvidence>& missing_evidence) {
  const auto report_failure = [&](const char* reason) {
    add_missing_evidence(missing_evidence, {"the core file", reason, request.pid});
    return uint64_t{0};
  };
  const auto dump = std::make_shared<CoreDump>();
  dump->captured = target.capture_process(
      {.pid = request.pid, .needs_all_registers = true, .may_interrupt = request.may_interrupt});
  const RawProcess& raw = dump->captured.raw;
  if (!dump->captured.memory)
    return report_failure(raw.access == MemoryAccess::blocked ? "the process's mmap lock is held"
                          : raw.access == MemoryAccess::denied
                              ? "permission denied"
                              : "the process has exited, or does not respond");
  std::vector<uint64_t> stack_pointers;
  for (const RawThread& thread : raw.threads) {
    if (thread.registers[os::Register::pc]) {
      stack_pointers.push_back(thread.registers[os::Register::sp].value_or(0));
    } else if (thread.state != 'Z') {
      add_missing_evidence(missing_evidence, {"the entry in the core file",
                                              "the thread's registers could not be read",
                                              request.pid,
                                              {thread.tid}});
    }
  }
  if (stack_pointers.empty()) return report_failure("the registers of no thread could be read");
  recover_frame_pointers(dump->captured, symbolizer);

  auto plan = os::run_with_timeout(core_step_timeout, [dump, stack_pointers] {
    return std::pair(plan_dump_segments(dump->captured.raw.live_thread, stack_pointers),
                     read_core_note_inputs(dump->captured));
  });
  if (!plan || plan->first.segments.empty())
    return report_failure("the process's page tables could not be read");
  dump->notes = build_core_notes(raw, plan->second, request.crash);
  const bool is_complete = assign_file_offsets(*dump, std::move(plan->first.segments), request.size_limit);
  if (dump->segments.empty()) return report_failure("--core-limit or the free disk space does not allow it");
  if (!write_core_file(dump, request, missing_evidence)) return report_failure("it could not be written");
  if (plan->first.has_scan_timed_out)
    add_missing_evidence(missing_evidence, {"the largest mappings in the core file",
                                            "reading their page tables timed out", request.pid});
  if (!is_complete)
    add_missing_evidence(missing_evidence,
                         {"the largest mappings in the core file",
                          "they exceed --core-limit, or half of the free disk space", request.pid});
  return dump->file_size;
}

}  // namespace hangtrap::capture
