#pragma once

#include <sys/types.h>

#include "os/files/file_descriptor.hpp"
#include "os/process/process_memory.hpp"

// The implementations of ProcessMemory for a live process. Neither stops the process, and both block while
// its mmap lock is held.
namespace hangtrap::os {

/// Reads with process_vm_readv, which needs no descriptor and copies the data only once. The kernel checks
/// ptrace permission on every read, so under Yama only an ancestor of the target can use it.
class DirectProcessMemory final : public ProcessMemory {
 public:
  /// `thread` is any live thread of the target.
  explicit DirectProcessMemory(pid_t thread) : thread_(thread) {}

  Result<size_t> read_into(uint64_t address, std::span<char> buffer) const override;

 private:
  pid_t thread_;
};

/// Reads from an open /proc/PID/mem. The kernel checks ptrace permission only when the file is opened, so the
/// supervisor can open it and pass the descriptor to a process that Yama would deny. After the target has
/// called exec or exited, `read_into` returns 0.
class ProcfsProcessMemory final : public ProcessMemory {
 public:
  explicit ProcfsProcessMemory(FileDescriptor file) : file_(std::move(file)) {}

  Result<size_t> read_into(uint64_t address, std::span<char> buffer) const override;

  /// For passing to another process.
  int get_descriptor() const { return file_.get(); }

 private:
  FileDescriptor file_;
};

}  // namespace hangtrap::os
