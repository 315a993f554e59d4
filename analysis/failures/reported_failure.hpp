#pragma once

#include "evidence/process.hpp"

namespace hangtrap::analysis {

/// A failure as a test runner or the Python interpreter printed it. Unknown members are empty.
struct ReportedFailure {
  std::string test;
  std::optional<SourceLocation> location;
  std::string exception_type;
  std::string message;
  /// Distinguishes failures that have the same test, exception type and location.
  std::string signature_detail;
  /// The runner ended the test because it exceeded the runner's timeout.
  bool is_timeout = false;
  /// The first rank of a parallel job that failed. It is not part of the signature.
  std::optional<uint32_t> rank;
};

/// Parsers store at most this many bytes of a name or message.
constexpr size_t max_reported_text_length = 500;

/// Returns `text` without surrounding whitespace, truncated to max_reported_text_length.
std::string trim_reported_text(std::string_view text);

/// Parses "FILE:LINE".
std::optional<SourceLocation> parse_file_and_line(std::string_view text);

/// Returns `message` without numbers, paths and quoted text.
std::string normalize_failure_message(std::string_view message);

/// Returns text that is equal for two failures if they have the same exception type, location and detail.
std::string build_failure_key(const ReportedFailure& failure);

/// The exit status does not affect the result, since Catch2 exits with the number of failed assertions.
std::string compute_failure_signature(const ReportedFailure& failure);

}  // namespace hangtrap::analysis
