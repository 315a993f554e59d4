#pragma once

#include <sys/user.h>

#include "os/arch/x86_64.hpp"

// The register set that ptrace and core files use.
namespace hangtrap::os {

Registers make_registers(const user_regs_struct& raw);

/// Returns the system call that the thread was in, or was leaving.
std::optional<SystemCall> get_system_call(const user_regs_struct& raw);

/// Returns true if `result` shows that a signal or a stop interrupted a blocked system call.
bool is_interruption_result(long result);

/// Returns true if the thread was blocked in its system call.
bool is_call_interrupted(const user_regs_struct& raw);

/// An unknown register becomes 0.
user_regs_struct make_user_registers(const Registers& registers, const std::optional<SystemCall>& call,
                                     uint64_t thread_pointer);

}  // namespace hangtrap::os
