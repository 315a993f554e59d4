#include "os/arch/signal_frame.hpp"

#include <cstring>

namespace hangtrap::os {
namespace {

constexpr uint64_t max_handler_stack_size = 1 << 20;
constexpr uint64_t stack_page_size = 4096;
/// The processor sets this bit of the saved RFLAGS for a fault, and not for a system call.
constexpr uint64_t resume_flag = 1 << 16;

enum ExceptionVector : uint64_t {
  divide_error = 0,
  invalid_opcode = 6,
  stack_segment_fault = 12,
  general_protection_fault = 13,
  page_fault = 14,
  x87_exception = 16,
  alignment_check = 17,
  simd_exception = 19,
};

/// Returns true if `code` starts with div or idiv.
bool is_integer_division(std::string_view code) {
  const auto is_prefix = [](char byte) { return (byte & 0xf0) == 0x40 || (byte & 0xfc) == 0x64; };
  while (!code.empty() && is_prefix(code.front())) code.remove_prefix(1);
  return code.size() >= 2 && (code[0] & 0xfe) == 0xf6 && (code[1] & 0x30) == 0x30;
}

}  // namespace

std::optional<SignalFrame> SignalFrame::find_on_stack(const ProcessMemory& memory,
                                                      const std::vector<Mapping>& maps,
                                                      uint64_t stack_pointer, uint64_t restorer,
                                                      uint64_t interrupted_pc) {
  for (uint64_t start = stack_pointer & ~uint64_t{7}; start < stack_pointer + max_handler_stack_size;) {
    const Mapping* mapping = find_mapping(maps, start);
    if (mapping == nullptr || mapping->is_device()) break;
    const std::string page = memory.read_bytes(start, stack_page_size - start % stack_page_size);
    if (page.empty()) break;
    for (size_t offset = 0; offset + sizeof restorer <= page.size(); offset += sizeof restorer) {
      if (std::memcmp(page.data() + offset, &restorer, sizeof restorer) != 0) continue;
      SignalFrame candidate;
      candidate.frame_ = memory.read_value<Layout>(start + offset).value_or(Layout{});
      if (candidate.frame_.restorer == restorer && candidate.get_register(REG_RIP) == interrupted_pc)
        return candidate;
    }
    start += page.size();
  }
  return std::nullopt;
}

std::optional<HardwareFault> SignalFrame::decode_fault(const ProcessMemory& memory) const {
  // Every frame has the vector of the thread's last fault, however long ago that was handled.
  if ((get_register(REG_EFL) & resume_flag) == 0) return std::nullopt;
  switch (get_register(REG_TRAPNO)) {
    case divide_error:
      // The vector is also 0 in a thread that has never faulted.
      if (!is_integer_division(memory.read_bytes(get_register(REG_RIP), 8))) return std::nullopt;
      [[fallthrough]];
    case x87_exception:
    case simd_exception:
      return HardwareFault{SIGFPE};
    case invalid_opcode:
      return HardwareFault{SIGILL};
    case stack_segment_fault:
    case alignment_check:
      return HardwareFault{SIGBUS};
    case general_protection_fault:
      return HardwareFault{SIGSEGV};
    case page_fault:
      return HardwareFault{SIGSEGV, get_register(REG_CR2)};
    default:
      return std::nullopt;
  }
}

bool SignalFrame::is_after_tgkill(pid_t tid, int signal) const {
  // The syscall instruction copies its return address to RCX, and the kernel preserves the arguments.
  return get_register(REG_RCX) == get_register(REG_RIP) && static_cast<pid_t>(get_register(REG_RSI)) == tid &&
         static_cast<int>(get_register(REG_RDX)) == signal;
}

bool SignalFrame::has_siginfo(int signal, uint64_t address) const {
  return frame_.info.si_signo == signal && reinterpret_cast<uint64_t>(frame_.info.si_addr) == address;
}

}  // namespace hangtrap::os
