#include "symbolizer/core/core_contents.hpp"

#include <gelf.h>
#include <sys/procfs.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "os/arch/user_registers.hpp"
#include "os/files/file_io.hpp"
#include "os/process/task_flags.hpp"
#include "os/text_fields.hpp"
#include "symbolizer/core/saved_core_notes.hpp"
#include "symbolizer/elf/elf_file.hpp"

namespace hangtrap::symbolizer {
namespace {

/// With its vector registers, a thread has up to 12 KiB of notes.
constexpr uint64_t max_core_note_size = 512 * os::MiB;
/// The kernel's PID_MAX_LIMIT.
constexpr pid_t max_core_thread_id = 1 << 22;
/// The end of user space with five-level page tables. It excludes only the vsyscall page.
constexpr uint64_t max_core_address = uint64_t{1} << 56;

bool is_valid_core_id(pid_t id) {
  return id > 0 && id <= max_core_thread_id;
}

/// Sorts `ranges`, and removes those that are empty, are outside user space or overlap an earlier one.
template <class Range>
void normalize_address_ranges(std::vector<Range>& ranges) {
  std::ranges::stable_sort(ranges, {}, &Range::start);
  std::vector<Range> valid_ranges;
  for (Range& range : ranges) {
    if (range.start < range.end && range.end <= max_core_address &&
        (valid_ranges.empty() || valid_ranges.back().end <= range.start))
      valid_ranges.push_back(std::move(range));
  }
  ranges = std::move(valid_ranges);
}

std::vector<os::Mapping> parse_file_note(std::string_view note) {
  struct Entry {
    uint64_t start, end, page_offset;
  };
  const uint64_t count = read_at_offset<uint64_t>(note).value_or(0);
  const uint64_t offset_unit = read_at_offset<uint64_t>(note, sizeof count).value_or(0);
  const std::string_view entries = slice_bytes(note, 2 * sizeof count);
  if (count > entries.size() / sizeof(Entry)) return {};
  std::vector<os::Mapping> mappings;
  std::string_view paths = entries.substr(count * sizeof(Entry));
  for (uint64_t index = 0; index < count; ++index) {
    const Entry entry = *read_at_offset<Entry>(entries, index * sizeof(Entry));
    std::string_view path = os::take_until(paths, '\0');
    const bool is_deleted = os::remove_deleted_suffix(path);
    mappings.push_back({.start = entry.start,
                        .end = entry.end,
                        .file_offset = entry.page_offset * offset_unit,
                        .deleted = is_deleted,
                        .path = std::string(path)});
  }
  return mappings;
}

class CoreNoteParser {
 public:
  explicit CoreNoteParser(CoreContents& contents) : contents_(contents) {}

  void parse_notes(Elf_Data& data) {
    const std::string_view bytes(static_cast<const char*>(data.d_buf), data.d_size);
    GElf_Nhdr header;
    size_t name_offset = 0;
    size_t content_offset = 0;
    for (size_t offset = 0;
         (offset = gelf_getnote(&data, offset, &header, &name_offset, &content_offset)) != 0;) {
      const std::string_view owner = read_c_string(slice_bytes(bytes, name_offset, header.n_namesz));
      const std::string_view content = slice_bytes(bytes, content_offset, header.n_descsz);
      if (owner == "CORE") add_kernel_note(header.n_type, content);
      if (owner == saved_note_owner) add_saved_note(SavedNote{header.n_type}, content);
    }
  }

 private:
  void add_kernel_note(uint32_t type, std::string_view content) {
    if (type == NT_PRSTATUS) add_thread(content);
    if (type == NT_PRPSINFO) add_process_info(content);
    if (type == NT_AUXV) contents_.auxiliary_vector = content;
    if (type == NT_FILE && !contents_.is_saved_by_hangtrap) contents_.mappings = parse_file_note(content);
    // gcore writes one for each thread.
    if (type == NT_SIGINFO && contents_.threads.size() <= 1)
      contents_.signal = read_at_offset<siginfo_t>(content);
  }

  void add_thread(std::string_view content) {
    const auto status = read_at_offset<elf_prstatus>(content);
    if (!status || !is_valid_core_id(status->pr_pid) || !thread_ids_.insert(status->pr_pid).second) return;
    const auto raw = *read_at_offset<user_regs_struct>(content, offsetof(elf_prstatus, pr_reg));
    contents_.threads.push_back({.tid = status->pr_pid,
                                 .registers = os::make_registers(raw),
                                 .call = os::get_system_call(raw),
                                 .state = os::is_call_interrupted(raw) ? 'S' : 'R'});
  }

  void add_process_info(std::string_view content) {
    const auto info = read_at_offset<elf_prpsinfo>(content);
    if (!info) return;
    contents_.pid = info->pr_pid;
    contents_.parent = is_valid_core_id(info->pr_ppid) ? info->pr_ppid : 0;
    contents_.user = info->pr_uid;
    contents_.name = read_c_string({info->pr_fname, sizeof info->pr_fname});
    contents_.forked_without_exec = (info->pr_flag & os::fork_without_exec_flag) != 0;
  }

  void add_saved_note(SavedNote type, std::string_view content) {
    if (type == SavedNote::host_name) contents_.host_name = content;
    if (type == SavedNote::maps) {
      contents_.mappings = os::parse_maps(content);
      contents_.is_saved_by_hangtrap = true;
    }
    if (type != SavedNote::thread || contents_.threads.empty()) return;
    CoreThread& thread = contents_.threads.back();
    const uint32_t known_mask = os::parse_integer<uint32_t>(os::take_until(content, '\0')).value_or(0);
    for (size_t index = 0; index < thread.registers.values.size(); ++index) {
      if ((known_mask >> index & 1) == 0) thread.registers.values[index].reset();
    }
    if (const std::string_view state = os::take_until(content, '\0');
        state.size() == 1 && std::string_view("RSDTtI").find(state) != std::string_view::npos)
      thread.state = state.front();
    for (std::string* field : {&thread.name, &thread.wchan, &thread.call_target, &thread.kernel_stack})
      *field = os::take_until(content, '\0');
  }

  CoreContents& contents_;
  std::set<pid_t> thread_ids_;
};

}  // namespace

uint64_t CoreContents::get_auxiliary_value(uint64_t type) const {
  for (size_t offset = 0; const auto entry = read_at_offset<Elf64_auxv_t>(auxiliary_vector, offset);
       offset += sizeof(Elf64_auxv_t)) {
    if (entry->a_type == type) return entry->a_un.a_val;
  }
  return 0;
}

CoreContents parse_core_contents(int descriptor) {
  // The file is not mapped: it can exceed the address space limit, and only its headers are needed here.
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(descriptor, ELF_C_READ, nullptr), elf_end);
  struct stat status {};
  if (!elf || gelf_getclass(elf.get()) != ELFCLASS64 || ::fstat(descriptor, &status) != 0)
    throw std::runtime_error("its ELF header is damaged");
  const auto file_size = static_cast<uint64_t>(status.st_size);

  CoreContents contents;
  CoreNoteParser note_parser(contents);
  uint64_t remaining_note_size = std::min(max_core_note_size, file_size);
  GElf_Phdr header;
  int header_count = 0;
  for (; gelf_getphdr(elf.get(), header_count, &header) != nullptr; ++header_count) {
    if (header.p_type != PT_LOAD && header.p_type != PT_NOTE) continue;
    const uint64_t stored_size = std::min(header.p_filesz, file_size - std::min(file_size, header.p_offset));
    contents.is_truncated = contents.is_truncated || stored_size < header.p_filesz;
    if (header.p_type == PT_LOAD) {
      contents.segments.push_back({header.p_vaddr, header.p_vaddr + header.p_memsz, header.p_offset,
                                   std::min(header.p_filesz, header.p_memsz),
                                   std::min(stored_size, header.p_memsz), (header.p_flags & PF_R) != 0,
                                   (header.p_flags & PF_X) != 0});
    } else if (const uint64_t note_size = std::min(stored_size, remaining_note_size); note_size != 0) {
      remaining_note_size -= note_size;
      if (Elf_Data* data =
              elf_getdata_rawchunk(elf.get(), static_cast<int64_t>(header.p_offset), note_size, ELF_T_NHDR))
        note_parser.parse_notes(*data);
    }
  }
  if (contents.threads.empty())
    throw std::runtime_error(contents.is_truncated || header_count == 0
                                 ? "it is truncated before the registers of its first thread"
                                 : "it has the registers of no thread");
  if (!is_valid_core_id(contents.pid))
    contents.pid = std::ranges::min_element(contents.threads, {}, &CoreThread::tid)->tid;
  normalize_address_ranges(contents.segments);
  normalize_address_ranges(contents.mappings);
  return contents;
}

}  // namespace hangtrap::symbolizer
