#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// Properties that each parser must satisfy for arbitrary input. Shared by the property tests and the fuzzer.
namespace hangtrap::fuzz {

using namespace std::string_literals;
using SeedInputs = std::vector<std::string>;

struct FuzzTarget {
  std::string_view name;
  /// Returns true if the parser accepted `bytes`. Throws if a property is violated.
  bool (*check)(std::string_view bytes);
  /// Returns valid inputs, from which all other inputs are mutated.
  SeedInputs (*make_seeds)();
  /// Iterations of the property test; lower for a slow check.
  int iteration_count = 2000;
};

std::vector<FuzzTarget> get_system_parsers();
std::vector<FuzzTarget> get_binary_parsers();
std::vector<FuzzTarget> get_gpu_core_parsers();
std::vector<FuzzTarget> get_core_parsers();
std::vector<FuzzTarget> get_collective_parsers();
std::vector<FuzzTarget> get_cluster_parsers();
std::vector<FuzzTarget> get_stored_parsers();
std::vector<FuzzTarget> get_user_text_parsers();

/// Throws std::logic_error, not std::runtime_error, so that a violation is not mistaken for rejected input.
inline void require_property(bool condition, const char* property) {
  if (!condition) throw std::logic_error(std::string("property violated: ") + property);
}

/// Returns `parse()`, or std::nullopt if it rejects its input by throwing std::runtime_error.
template <class Parse>
auto try_parse(Parse parse) -> std::optional<decltype(parse())> {
  try {
    return parse();
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

inline bool has_substring(std::string_view text, std::string_view substring) {
  return text.find(substring) != std::string_view::npos;
}

/// Returns true if `text` has no control characters other than newlines and tabs.
bool is_terminal_safe(std::string_view text);

/// For parsers that take a path. Writes `content` to scratch/`name` and returns that path.
std::string write_scratch_file(const std::string& name, std::string_view content);

template <class... Values>
std::string pack_bytes(Values... values) {
  return (std::string(reinterpret_cast<const char*>(&values), sizeof values) + ...);
}

}  // namespace hangtrap::fuzz
