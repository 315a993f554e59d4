#include "os/arch/user_registers.hpp"

namespace hangtrap::os {
namespace {

using UserRegisters = user_regs_struct;

/// In the order of Register.
constexpr decltype(&UserRegisters::rax) user_register_fields[] = {
    &UserRegisters::rax, &UserRegisters::rdx, &UserRegisters::rcx, &UserRegisters::rbx, &UserRegisters::rsi,
    &UserRegisters::rdi, &UserRegisters::rbp, &UserRegisters::rsp, &UserRegisters::r8,  &UserRegisters::r9,
    &UserRegisters::r10, &UserRegisters::r11, &UserRegisters::r12, &UserRegisters::r13, &UserRegisters::r14,
    &UserRegisters::r15, &UserRegisters::rip};

}  // namespace

Registers make_registers(const user_regs_struct& raw) {
  Registers registers;
  for (size_t index = 0; index < registers.values.size(); ++index)
    registers.values[index] = raw.*user_register_fields[index];
  return registers;
}

std::optional<SystemCall> get_system_call(const user_regs_struct& raw) {
  const auto number = static_cast<long>(raw.orig_rax);
  if (number < 0) return std::nullopt;
  return SystemCall{number, {raw.rdi, raw.rsi, raw.rdx, raw.r10, raw.r8, raw.r9}};
}

bool is_interruption_result(long result) {
  // ERESTARTSYS to ERESTART_RESTARTBLOCK.
  constexpr long first_restart_code = 512;
  constexpr long last_restart_code = 516;
  return result == -EINTR || (-last_restart_code <= result && result <= -first_restart_code);
}

bool is_call_interrupted(const user_regs_struct& raw) {
  // The result is -ENOSYS until the call returns.
  const auto result = static_cast<long>(raw.rax);
  return get_system_call(raw) && (is_interruption_result(result) || result == -ENOSYS);
}

user_regs_struct make_user_registers(const Registers& registers, const std::optional<SystemCall>& call,
                                     uint64_t thread_pointer) {
  constexpr uint64_t user_code_selector = 0x33;
  constexpr uint64_t user_stack_selector = 0x2b;
  user_regs_struct raw{};
  for (size_t index = 0; index < registers.values.size(); ++index)
    raw.*user_register_fields[index] = registers.values[index].value_or(0);
  if (call && !registers[Register::rax]) raw.rax = static_cast<uint64_t>(-ENOSYS);
  raw.orig_rax = static_cast<uint64_t>(call ? call->number : -1);
  raw.cs = user_code_selector;
  raw.ss = user_stack_selector;
  raw.fs_base = thread_pointer;
  return raw;
}

}  // namespace hangtrap::os
