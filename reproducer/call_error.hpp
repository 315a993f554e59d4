#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace hangtrap::reproducer {

/// A failed API call, as the CHECK macro of a generated program reports it before the program exits.
struct CallError {
  size_t source_line = 0;
  int64_t status_code = 0;

  bool operator==(const CallError&) const = default;
};

/// Returns `std::nullopt` unless `output_line` contains "line LINE returned CODE ".
std::optional<CallError> parse_call_error(std::string_view output_line);

}  // namespace hangtrap::reproducer
