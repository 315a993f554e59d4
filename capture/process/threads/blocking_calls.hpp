#pragma once

#include "capture/process/threads/raw_process.hpp"
#include "os/process/process_memory.hpp"

// Decodes the system call that a thread is blocked in.
namespace hangtrap::capture {

std::optional<int> get_call_descriptor(const os::SystemCall& call);

/// Returns whether a ptrace stop during `call` is invisible to the program. `target` is the file that the
/// call's descriptor refers to.
bool restarts_transparently(const os::SystemCall& call, std::string_view target);

/// Returns whether a ptrace stop could make `call` return after a partial transfer.
bool is_large_transfer(const os::SystemCall& call);

bool has_call_timeout(const os::SystemCall& call);

/// Returns a name such as "FUTEX_WAIT", or "" for any other call.
std::string_view get_futex_operation(const os::SystemCall& call);

/// Returns the glibc mutex or thread that a futex call waits for. Blocks while the process's mmap lock is
/// held.
std::optional<RawLock> find_awaited_lock(const os::ProcessMemory& process_memory, const os::SystemCall& call);

}  // namespace hangtrap::capture
