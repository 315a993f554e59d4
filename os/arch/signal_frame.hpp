#pragma once

#include <ucontext.h>

#include <csignal>
#include <cstddef>
#include <vector>

#include "os/process/process_memory.hpp"
#include "os/process/procfs.hpp"

namespace hangtrap::os {

struct HardwareFault {
  /// A page fault is always SIGSEGV here, although the kernel may have reported it as SIGBUS.
  int signal = 0;
  /// Set for a page fault.
  std::optional<uint64_t> address;
};

/// What the x86-64 kernel pushes on a thread's stack before it calls a signal handler.
class SignalFrame {
 public:
  /// Searches the stack upwards from `stack_pointer` for the frame that returns to `restorer` and interrupted
  /// the instruction at `interrupted_pc`. Reads no device mapping.
  static std::optional<SignalFrame> find_on_stack(const ProcessMemory& memory,
                                                  const std::vector<Mapping>& maps, uint64_t stack_pointer,
                                                  uint64_t restorer, uint64_t interrupted_pc);

  /// That of the interrupted code, which can be on another stack than the handler.
  uint64_t get_stack_pointer() const { return get_register(REG_RSP); }
  /// Returns the exception that the interrupted instruction raised, or std::nullopt for a sent signal.
  std::optional<HardwareFault> decode_fault(const ProcessMemory& memory) const;
  /// Returns true if the interrupted code had just sent `signal` to thread `tid`, as raise does.
  bool is_after_tgkill(pid_t tid, int signal) const;
  /// Returns true if the interrupted code had `signal` blocked, as that signal's handler has by default.
  bool is_blocked(int signal) const { return (frame_.blocked_mask >> (signal - 1) & 1) != 0; }
  /// The kernel writes the siginfo only for a handler with SA_SIGINFO, so false proves nothing.
  bool has_siginfo(int signal, uint64_t address) const;

 private:
  uint64_t get_register(int number) const { return static_cast<uint64_t>(frame_.context.gregs[number]); }

  /// The kernel's struct rt_sigframe.
  struct Layout {
    uint64_t restorer;
    char flags_link_and_stack[offsetof(ucontext_t, uc_mcontext)];
    mcontext_t context;
    uint64_t blocked_mask;
    siginfo_t info;
  };
  Layout frame_{};
};

}  // namespace hangtrap::os
