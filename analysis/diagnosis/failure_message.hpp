#pragma once

#include "analysis/rules.hpp"

namespace hangtrap::analysis {

struct FailureMessage {
  std::string text;
  /// Set if `text` is the what() of an uncaught C++ exception.
  std::string exception_type;
};

std::optional<std::string_view> find_text_after_last(std::string_view text, std::string_view marker);

/// If `output_tail` ends with torchrun's report, returns the failed rank's exit code and the line that best
/// explains it.
std::optional<std::string> extract_torchrun_message(std::string_view output_tail);

/// Returns the line of `output_tail` that best explains why the run failed.
FailureMessage extract_failure_message(std::string_view output_tail);

/// Returns the first few distinct matches of the [[error]] rules in `output`, without the rest of their
/// lines.
std::vector<StatusText> extract_runtime_errors(std::string_view output, const Rules& rules);

}  // namespace hangtrap::analysis
