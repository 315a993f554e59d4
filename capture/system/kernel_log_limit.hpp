#pragma once

#include "evidence/system_state.hpp"

namespace hangtrap::capture {

/// The limit for lines that neither match a rule nor are errors of a GPU driver.
constexpr size_t max_other_log_line_count = 100;
/// The most lines that limit_kernel_log keeps.
constexpr size_t max_kernel_log_line_count = 600;

/// Drops lines, so that a flood of one kind cannot displace another. Keeps the first and last lines of each
/// event on each device and of each unrecognized GPU error, and the last `max_other_line_count` other lines.
/// The next line of the same kind counts the dropped ones, including those of earlier calls.
void limit_kernel_log(std::vector<KernelLogLine>& lines,
                      size_t max_other_line_count = max_other_log_line_count);

}  // namespace hangtrap::capture
