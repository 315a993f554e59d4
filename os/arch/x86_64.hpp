#pragma once

#include <sys/ucontext.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "os/process/procfs.hpp"

// Registers and system calls of the one architecture that hangtrap supports.
namespace hangtrap::os {

/// In DWARF's numbering, which libunwind shares.
enum class Register { rax, rdx, rcx, rbx, rsi, rdi, fp, sp, r8, r9, r10, r11, r12, r13, r14, r15, pc, count };

/// Leaf functions keep data this far below the stack pointer.
constexpr uint64_t red_zone_size = 128;

/// Where glibc keeps a thread's id within the structure that a pthread_t points to.
constexpr uint64_t pthread_tid_offset = 720;

struct Registers {
  std::array<std::optional<uint64_t>, static_cast<size_t>(Register::count)> values;

  std::optional<uint64_t>& operator[](Register register_id) {
    return values[static_cast<size_t>(register_id)];
  }
  const std::optional<uint64_t>& operator[](Register register_id) const {
    return values[static_cast<size_t>(register_id)];
  }
};

Registers make_registers(const BlockedThreadState& blocked);
Registers make_registers(const gregset_t& signal_context);

struct StoppedThreadState {
  Registers registers;
  /// The call that the thread was leaving when it stopped.
  std::optional<SystemCall> call;
  bool call_transferred_data = false;
  /// True if `call` is restarted, which discards its partial result.
  bool was_restarted = false;
  /// Every register but the program counter and the flags.
  std::string register_state;
};

/// `thread` must be in a ptrace stop. Restarts a wait that failed with EINTR because of the stop, and a read
/// of random or zero bytes that the stop truncated.
std::optional<StoppedThreadState> inspect_stopped_thread(pid_t thread);

std::string get_system_call_name(long number);

}  // namespace hangtrap::os
