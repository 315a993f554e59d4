#pragma once

#include "analysis/rules.hpp"
#include "evidence/system_state.hpp"

// The meaning of kernel log lines.
namespace hangtrap::analysis {

/// Applies the [[log]] and [[driver_error]] rules to `text`. `level` is its syslog level, if that is known.
KernelLogLine classify_kernel_log_line(std::string_view text, std::optional<unsigned> level,
                                       const Rules& rules);

/// Returns a key that is equal for lines of one device that differ only in their numbers.
std::string get_driver_error_key(const KernelLogLine& line);

/// Returns the distinct events that the rules matched in `lines`, such as "ring timeout on 0000:c5:00.0".
std::vector<SettingText> list_kernel_events(const std::vector<KernelLogLine>& lines);

bool has_unrecognized_gpu_error(const std::vector<KernelLogLine>& lines);

}  // namespace hangtrap::analysis
