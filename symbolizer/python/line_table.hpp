#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace hangtrap::symbolizer {

/// Returns the source line of the bytecode at byte `offset`, from a code object's line table in the format of
/// CPython 3.`minor`.
std::optional<int> find_python_line(int minor, std::string_view table, int first_line, int64_t offset);

/// Returns the value stack depth of the handler for the bytecode at byte `offset`, from a code object's
/// exception table in the format of CPython 3.11 or later; 0 if there is no handler.
uint64_t find_python_handler_depth(std::string_view table, int64_t offset);

}  // namespace hangtrap::symbolizer
