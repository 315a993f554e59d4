#pragma once

#include <sys/types.h>

#include <csignal>
#include <vector>

#include "os/arch/x86_64.hpp"

// The program headers and notes of a process's core file.
namespace hangtrap::symbolizer {

struct CoreSegment {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t file_offset = 0;
  /// The number of bytes that were dumped, and the number of those that a truncated file still has.
  uint64_t dumped_size = 0;
  uint64_t stored_size = 0;
  bool is_readable = false;
  bool is_executable = false;
};

struct CoreThread {
  pid_t tid = 0;
  os::Registers registers;
  std::optional<os::SystemCall> call;
  /// Except in a core of --save-core, 'S' if the thread was blocked in `call`, and otherwise 'R'.
  char state = 'R';
  /// Only a core of --save-core has these four.
  std::string name;
  std::string wchan;
  std::string call_target;
  std::string kernel_stack;
};

struct CoreContents {
  /// Sorted and disjoint.
  std::vector<CoreSegment> segments;
  /// Sorted and disjoint. Those of files, without permissions; in a core of --save-core, all mappings.
  std::vector<os::Mapping> mappings;
  /// Not empty, and with distinct positive ids. The first is the thread that received `signal`.
  std::vector<CoreThread> threads;
  std::optional<siginfo_t> signal;
  std::string auxiliary_vector;
  pid_t pid = 0;
  pid_t parent = 0;
  std::optional<uid_t> user;
  std::string name;
  bool forked_without_exec = false;
  std::string host_name;
  bool is_saved_by_hangtrap = false;
  bool is_truncated = false;

  /// `type` is an AT_ constant. Returns 0 if it has no entry.
  uint64_t get_auxiliary_value(uint64_t type) const;
};

/// Accepts arbitrary bytes. Throws std::runtime_error, with a reason that does not name the file, unless
/// `descriptor` is an ELF file that describes a thread.
CoreContents parse_core_contents(int descriptor);

}  // namespace hangtrap::symbolizer
