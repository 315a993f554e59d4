#pragma once

#include <utility>

#include "analysis/rules.hpp"
#include "evidence/system_state.hpp"
#include "os/files/file_descriptor.hpp"

namespace hangtrap::capture {

/// A read position in /dev/kmsg. No call blocks.
class KernelLogReader {
 public:
  KernelLogReader(const std::string& sysroot, const analysis::Rules& rules);

  /// Returns why the log cannot be read, or nullopt if it can.
  const std::optional<MissingEvidence>& get_open_error() const { return open_error_; }
  void skip_to_end();

  /// Appends the lines logged since the last call; on the first call, those since `not_before` after boot.
  /// Then applies limit_kernel_log to all of `lines`.
  void read_new_lines(std::vector<KernelLogLine>& lines, Duration not_before = {});
  /// Returns why lines are missing from the reads since the last take_read_error, or nullopt if none are.
  const std::optional<MissingEvidence>& get_read_error() const { return read_error_; }
  std::optional<MissingEvidence> take_read_error() { return std::exchange(read_error_, std::nullopt); }

 private:
  const analysis::Rules& rules_;
  os::FileDescriptor file_;
  std::optional<MissingEvidence> open_error_;
  std::optional<MissingEvidence> read_error_;
  std::string partial_line_;
};

/// Returns the end of an earlier boot's kernel log, if the system has kept it. `last_alive` is the last time
/// that the machine is known to have been up. Returns within 10 s.
std::vector<KernelLogLine> read_boot_kernel_log(const std::string& boot_id, Timestamp last_alive,
                                                const std::string& sysroot, const analysis::Rules& rules);

}  // namespace hangtrap::capture
