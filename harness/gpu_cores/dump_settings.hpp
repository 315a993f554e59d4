#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "evidence/units.hpp"

// The environment variables that make NVIDIA's driver write GPU cores.
namespace hangtrap::harness {

/// A path in which the driver replaces %p with the process id, %h with the host name and %t with the time.
struct DumpPathPattern {
  std::string text;
  /// hangtrap chose the pattern, and so may move and remove the files.
  bool is_owned = false;

  /// Returns the files of `process`, or those of all processes, that were modified at or after `start_time`.
  std::vector<std::string> find_files(std::optional<pid_t> process, Timestamp start_time) const;
  /// Removes all files of an owned pattern.
  void remove_owned_files() const;
};

struct GpuDumpSettings {
  /// Empty if the driver accepts no trigger.
  DumpPathPattern pipe;
  /// Empty if the driver writes no cores.
  DumpPathPattern core;
};

/// Returns true if `environment` sets any variable that enables or configures dumps.
bool has_user_dump_settings(const std::vector<std::string>& environment);

/// Sets the variable that enables triggered dumps. The driver then also dumps on a GPU fault.
void enable_triggered_dumps(std::vector<std::string>& environment);

/// If `environment` enables triggered dumps, adds the settings that it lacks: a light core in
/// `core_directory`, which must be absolute. Changes no variable that is set. Returns the resulting settings.
GpuDumpSettings complete_dump_settings(std::vector<std::string>& environment,
                                       const std::string& core_directory);

/// Returns true if the driver can create its pipe, without which CUDA fails to initialize, and if it accepts
/// `core_directory` in a pattern.
bool are_dump_paths_usable(const std::string& core_directory);

}  // namespace hangtrap::harness
