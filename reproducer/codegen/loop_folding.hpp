#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hangtrap::reproducer {

/// Marks the position in a statement's `text` of the next of its `numbers`.
constexpr char number_placeholder = '\1';

struct Statement {
  std::string text;
  /// Offsets and sizes, which may change by a constant stride in each loop iteration.
  std::vector<int64_t> numbers;
};

/// Returns equivalent lines of C++ in which repeated statements are folded into loops.
std::vector<std::string> fold_into_loops(const std::vector<Statement>& statements);

}  // namespace hangtrap::reproducer
