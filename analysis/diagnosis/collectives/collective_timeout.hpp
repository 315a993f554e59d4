#pragma once

#include "analysis/regex.hpp"

namespace hangtrap::analysis {

/// Whether `output` has the error with which PyTorch ends a collective of NCCL or gloo at its timeout.
inline bool reports_collective_timeout(std::string_view output) {
  static const Regex message(
      R"(Watchdog caught collective operation timeout|Timed out waiting \d+ms for (recv|send) operation)");
  return message.is_found_in(output);
}

}  // namespace hangtrap::analysis
