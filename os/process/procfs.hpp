#pragma once

#include <sys/types.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "os/result.hpp"

// Parsers for the formats of /proc. Each parser accepts arbitrary bytes.
namespace hangtrap::os {

std::string make_proc_path(pid_t id, std::string_view entry);

/// Returns a path through which other processes of this user can open `descriptor`.
std::string get_descriptor_path(int descriptor);
/// Returns the link target of `descriptor` in `task`. Unlike stat, this never blocks on the file's file
/// system.
Result<std::string> read_descriptor_target(pid_t task, int descriptor);

/// Returns the boot id under `sysroot`, falling back to that of this machine; empty if it cannot be read.
std::string read_boot_id(const std::string& sysroot);

std::string get_host_name();

/// Returns the content of /proc/ID/ENTRY, or an empty string if it cannot be read.
std::string read_proc_entry(pid_t id, std::string_view entry);

/// Removes the " (deleted)" suffix that the kernel appends to an unlinked file's path. Returns true if it was
/// present.
bool remove_deleted_suffix(std::string_view& path);

struct TaskStat {
  std::string name;
  char state = '?';
  pid_t parent = 0;
  /// Together with the pid, distinguishes a process from a later one that reuses the pid.
  uint64_t start_ticks = 0;
  std::chrono::nanoseconds cpu_time{};
  std::chrono::nanoseconds system_time{};
  /// These two cover only the children that the task has waited for.
  uint64_t child_fault_count = 0;
  std::chrono::nanoseconds child_cpu_time{};
  bool forked_without_exec = false;
  bool exiting = false;

  std::chrono::milliseconds get_start_time_since_boot() const {
    return std::chrono::milliseconds(start_ticks * 10);
  }
  bool is_dead() const { return state == 'Z' || state == 'X'; }
  bool is_stopped() const { return state == 'T' || state == 't'; }
};
std::optional<TaskStat> parse_stat(std::string_view text);
/// Reads the per-thread values, which for a thread group leader avoids summing over all threads.
std::optional<TaskStat> read_stat(pid_t id);

std::chrono::milliseconds get_time_since_boot();

struct SystemCall {
  long number = 0;
  std::array<uint64_t, 6> arguments{};
  bool operator==(const SystemCall&) const = default;
};

/// Where a blocked thread left user space. If `call` is empty, the thread is in a page fault or stopped.
struct BlockedThreadState {
  std::optional<SystemCall> call;
  uint64_t stack_pointer = 0;
  uint64_t program_counter = 0;
  bool operator==(const BlockedThreadState&) const = default;
};
/// Returns std::nullopt for a running thread.
std::optional<BlockedThreadState> parse_syscall(std::string_view text);

struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t file_offset = 0;
  uint64_t inode = 0;
  bool readable = false;
  bool executable = false;
  bool deleted = false;
  std::string path;

  /// Reading device memory would access the hardware.
  bool is_device() const {
    return (path.starts_with("/dev/") && !path.starts_with("/dev/shm/") && path != "/dev/zero") ||
           path.starts_with("anon_inode:") || path.starts_with("/sys/") || path.starts_with("/dmabuf:");
  }
  bool is_file_backed_code() const { return executable && path.starts_with('/') && !is_device(); }
};
std::vector<Mapping> parse_maps(std::string_view text);
const Mapping* find_mapping(const std::vector<Mapping>& maps, uint64_t address);

std::vector<std::string> parse_kernel_stack(std::string_view text);
/// Splits the content of cmdline or environ.
std::vector<std::string> split_at_nul(std::string_view text);
/// Returns the task's id in its own PID namespace, from the content of its status file.
std::optional<pid_t> parse_namespace_pid(std::string_view status);
/// Returns true if the mask `mask_name` (such as "SigCgt") in a status file contains `signal`.
bool is_signal_in_mask(std::string_view status, std::string_view mask_name, int signal);

/// Returns the real user id from the content of a status file.
std::optional<uid_t> parse_real_uid(std::string_view status);

}  // namespace hangtrap::os
