#include "os/arch/x86_64.hpp"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include <algorithm>
#include <cerrno>

#include "os/arch/user_registers.hpp"
#include "os/files/file_io.hpp"

namespace hangtrap::os {
namespace {

// These calls fail with EINTR after any stop, without side effects (signal(7)), so restarting them is safe.
constexpr long calls_interrupted_by_stop[] = {
    SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait, SYS_semop,    SYS_semtimedop,
    SYS_accept,     SYS_accept4,     SYS_recvfrom,     SYS_recvmsg,         SYS_recvmmsg, SYS_sendto,
    SYS_sendmsg,    SYS_read,        SYS_readv,        SYS_write,           SYS_writev,   SYS_io_getevents};

// The kernel's ERESTARTNOINTR (always restart) and ERESTARTNOHAND (restart unless a signal handler runs).
constexpr long restart_always = 513;
constexpr long restart_unless_handled = 514;

/// getrandom, and a read of a device that generates bytes, return early for a pending signal although they
/// never sleep. They only overwrite their buffer, so restarting them is exact too.
bool is_partial_fill(pid_t thread, const SystemCall& call, long result) {
  const bool is_read = call.number == SYS_read || call.number == SYS_pread64;
  if (!is_read && call.number != SYS_getrandom) return false;
  if (result <= 0 || static_cast<uint64_t>(result) >= call.arguments[is_read ? 2 : 1]) return false;
  if (!is_read) return true;
  const auto file = read_descriptor_target(thread, static_cast<int>(call.arguments[0]));
  return file && (*file == "/dev/urandom" || *file == "/dev/random" || *file == "/dev/zero");
}

std::string read_vector_registers(pid_t thread) {
  // Up to and including the AVX-512 state.
  std::string state(2688, '\0');
  iovec buffer{state.data(), state.size()};
  ::ptrace(PTRACE_GETREGSET, thread, NT_X86_XSTATE, &buffer);
  return state;
}

}  // namespace

Registers make_registers(const BlockedThreadState& blocked) {
  Registers registers;
  registers[Register::sp] = blocked.stack_pointer;
  registers[Register::pc] = blocked.program_counter;
  if (blocked.call) {
    using enum Register;
    constexpr Register argument_registers[] = {rdi, rsi, rdx, r10, r8, r9};
    for (size_t index = 0; index < std::size(argument_registers); ++index) {
      registers[argument_registers[index]] = blocked.call->arguments[index];
    }
  }
  return registers;
}

Registers make_registers(const gregset_t& signal_context) {
  constexpr int context_indexes[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                     REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                     REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  Registers registers;
  std::ranges::transform(context_indexes, registers.values.begin(), [&](int context_index) {
    return static_cast<uint64_t>(signal_context[context_index]);
  });
  return registers;
}

std::optional<StoppedThreadState> inspect_stopped_thread(pid_t thread) {
  user_regs_struct raw{};
  if (::ptrace(PTRACE_GETREGS, thread, nullptr, &raw) != 0) return std::nullopt;

  StoppedThreadState state;
  state.registers = make_registers(raw);
  state.call = get_system_call(raw);
  if (state.call) {
    const auto result = static_cast<long>(raw.rax);
    state.call_transferred_data = result > 0;
    const auto set_return_code = [&](long code) {
      ::ptrace(PTRACE_POKEUSER, thread, offsetof(user_regs_struct, rax), -code);
    };
    if (result == -EINTR && std::ranges::count(calls_interrupted_by_stop, state.call->number) != 0)
      set_return_code(restart_unless_handled);
    state.was_restarted = is_partial_fill(thread, *state.call, result);
    if (state.was_restarted) set_return_code(restart_always);
  }
  raw.rip = raw.eflags = raw.orig_rax = 0;
  state.register_state =
      read_vector_registers(thread).append(reinterpret_cast<const char*>(&raw), sizeof raw);
  return state;
}

std::string get_system_call_name(long number) {
  switch (number) {
#include "system_call_names.inc"
    default:
      return "system call " + std::to_string(number);
  }
}

}  // namespace hangtrap::os
