#include "capture/core/core_note_builder.hpp"

#include <elf.h>
#include <sys/procfs.h>
#include <sys/syscall.h>

#include <csignal>
#include <cstring>

#include "os/arch/user_registers.hpp"
#include "os/process/signals.hpp"
#include "os/process/task_flags.hpp"
#include "symbolizer/core/saved_core_notes.hpp"
#include "symbolizer/memory_page_cache.hpp"

namespace hangtrap::capture {
namespace {

template <class T>
std::string_view get_object_bytes(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

void append_note(std::string& notes, std::string_view owner, uint32_t type, std::string_view content) {
  const auto pad_notes = [&] { notes.resize((notes.size() + 3) / 4 * 4); };
  notes += get_object_bytes(
      Elf64_Nhdr{static_cast<uint32_t>(owner.size() + 1), static_cast<uint32_t>(content.size()), type});
  notes.append(owner).push_back('\0');
  pad_notes();
  notes += content;
  pad_notes();
}

void append_saved_note(std::string& notes, symbolizer::SavedNote type, std::string_view content) {
  append_note(notes, symbolizer::saved_note_owner, static_cast<uint32_t>(type), content);
}

/// glibc registers a robust futex list for each thread, whose head is in the thread's control block.
std::optional<uint64_t> find_thread_pointer(pid_t tid, const os::ProcessMemory& memory) {
  constexpr uint64_t robust_list_offset = os::pthread_tid_offset + 16;
  uint64_t head = 0;
  size_t head_size = 0;
  if (::syscall(SYS_get_robust_list, tid, &head, &head_size) != 0 || head == 0) return std::nullopt;
  const uint64_t pointer = head - robust_list_offset;
  return memory.read_value<uint64_t>(pointer) == pointer ? std::optional(pointer) : std::nullopt;
}

std::string build_file_note(const std::vector<os::Mapping>& maps) {
  uint64_t count = 0;
  std::string entries;
  std::string paths;
  for (const os::Mapping& mapping : maps) {
    // gdb opens each listed file, and opening a device can block.
    if (!mapping.path.starts_with('/') || mapping.is_device()) continue;
    ++count;
    entries +=
        get_object_bytes(std::array{mapping.start, mapping.end, mapping.file_offset / symbolizer::page_size});
    paths.append(mapping.path).append(mapping.deleted ? " (deleted)" : "").push_back('\0');
  }
  return std::string(get_object_bytes(std::array{count, symbolizer::page_size})) + entries + paths;
}

elf_prpsinfo make_process_info(const RawProcess& raw, pid_t inner_pid) {
  elf_prpsinfo info{};
  info.pr_sname = raw.stat.state;
  info.pr_flag = raw.stat.forked_without_exec ? os::fork_without_exec_flag : 0;
  info.pr_uid = os::parse_real_uid(raw.status).value_or(::getuid());
  info.pr_pid = inner_pid;
  info.pr_ppid = inner_pid == raw.pid ? raw.stat.parent : 0;
  raw.stat.name.copy(info.pr_fname, sizeof info.pr_fname - 1);
  std::string arguments = raw.memory_info.command_line;
  std::ranges::replace(arguments, '\0', ' ');
  arguments.copy(info.pr_psargs, sizeof info.pr_psargs - 1);
  return info;
}

siginfo_t make_signal_info(const Crash& crash, pid_t inner_pid) {
  siginfo_t info{};
  for (int signal = 1; signal < SIGRTMIN; ++signal) {
    if (os::get_signal_name(signal) == crash.signal) info.si_signo = signal;
  }
  // The crash hook does not report the code. Each fault signal has a code 1.
  info.si_code = crash.address ? 1 : SI_TKILL;
  if (crash.address) {
    info.si_addr = reinterpret_cast<void*>(to_integer(*crash.address));
  } else {
    info.si_pid = inner_pid;
  }
  return info;
}

void append_thread_notes(std::string& notes, const RawThread& thread, uint64_t thread_pointer, int signal) {
  elf_prstatus status{};
  status.pr_pid = thread.inner_tid;
  status.pr_cursig = static_cast<short>(signal);
  const user_regs_struct registers = os::make_user_registers(thread.registers, thread.call, thread_pointer);
  std::memcpy(&status.pr_reg, &registers, sizeof registers);
  append_note(notes, "CORE", NT_PRSTATUS, get_object_bytes(status));

  uint32_t known_mask = 0;
  for (size_t index = 0; index < thread.registers.values.size(); ++index)
    known_mask |= thread.registers.values[index] ? 1U << index : 0;
  std::string fields;
  for (const std::string& field : {std::to_string(known_mask), std::string(1, thread.state), thread.name,
                                   thread.wchan, thread.call_target, thread.kernel_stack})
    fields.append(field).push_back('\0');
  append_saved_note(notes, symbolizer::SavedNote::thread, fields);
}

}  // namespace

CoreNoteInputs read_core_note_inputs(const CapturedProcess& captured) {
  CoreNoteInputs inputs{os::read_proc_entry(captured.raw.live_thread, "auxv")};
  for (const RawThread& thread : captured.raw.threads)
    inputs.thread_pointers[thread.tid] = find_thread_pointer(thread.tid, *captured.memory).value_or(0);
  return inputs;
}

std::string build_core_notes(const RawProcess& raw, const CoreNoteInputs& inputs,
                             const std::optional<Crash>& crash) {
  const auto leader = std::ranges::find(raw.threads, raw.pid, &RawThread::tid);
  const pid_t inner_pid = leader != raw.threads.end() ? leader->inner_tid : raw.pid;
  std::string notes;
  append_note(notes, "CORE", NT_PRPSINFO, get_object_bytes(make_process_info(raw, inner_pid)));
  append_note(notes, "CORE", NT_AUXV, inputs.auxiliary_vector);
  append_note(notes, "CORE", NT_FILE, build_file_note(os::parse_maps(raw.memory_info.maps)));
  append_saved_note(notes, symbolizer::SavedNote::maps, raw.memory_info.maps);
  append_saved_note(notes, symbolizer::SavedNote::host_name, os::get_host_name());
  // A debugger selects the first thread.
  for (const bool is_crashed : {true, false}) {
    for (const RawThread& thread : raw.threads) {
      if (!thread.registers[os::Register::pc] || is_crashed != (crash && crash->tid == thread.tid)) continue;
      const siginfo_t signal = is_crashed ? make_signal_info(*crash, inner_pid) : siginfo_t{};
      append_thread_notes(notes, thread, inputs.thread_pointers.at(thread.tid), signal.si_signo);
      if (is_crashed) append_note(notes, "CORE", NT_SIGINFO, get_object_bytes(signal));
    }
  }
  return notes;
}

}  // namespace hangtrap::capture
