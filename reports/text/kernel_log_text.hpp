#pragma once

#include "evidence/system_state.hpp"
#include "reports/text/text_writer.hpp"

namespace hangtrap::reports {

/// Writes each line, or only its matched text if it is redacted, and the counts of the missing lines.
void write_kernel_log(TextWriter& writer, const std::vector<KernelLogLine>& lines);

/// Returns detail lines that quote the first few distinct GPU driver errors that no rule matches, and count
/// the others. `node` is the name of the machine, or empty.
std::vector<std::string> describe_unrecognized_gpu_errors(const std::vector<KernelLogLine>& lines,
                                                          const std::string& node = "");

}  // namespace hangtrap::reports
