#pragma once

#include <memory>
#include <vector>

#include "os/arch/x86_64.hpp"
#include "os/process/process_memory.hpp"
#include "os/process/procfs.hpp"

// The symbolizer's input.
namespace hangtrap::symbolizer {

struct ThreadImage {
  /// The thread id in the process's own PID namespace, which differs in a container.
  pid_t inner_tid = 0;
  os::Registers registers;
  uint64_t stack_start = 0;
  std::string stack;
  /// Also determine which of the thread's inner frames are in a loop or at a `pause` instruction.
  bool may_spin = false;
  /// The futex on which the thread is blocked, or 0.
  uint64_t futex_address = 0;
};

struct ProcessImage {
  /// A thread through which /proc shows the process's files.
  pid_t live_thread = 0;
  std::vector<os::Mapping> maps;
  /// For data that is not in a ThreadImage. Null if reading the memory would block.
  std::shared_ptr<const os::ProcessMemory> memory;
};

}  // namespace hangtrap::symbolizer
