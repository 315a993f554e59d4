#pragma once

#include <set>
#include <unordered_set>

#include "evidence/process.hpp"

namespace hangtrap::analysis {

/// Returns the private parts of the `value` of a variable or argument: the value itself and, for a list, URL
/// or JSON text, its items, which a program may print separately.
std::vector<std::string> list_private_parts(std::string_view value);

/// Like std::string::find, but ignores the case of letters.
size_t find_ignoring_case(std::string_view text, std::string_view part, size_t start = 0);

/// The values of variables outside the allow-list. They are kept in memory only. Only values that already
/// occur in stored text are stored, so that a later bundle can remove them.
class PrivateValues {
 public:
  /// Takes NAME=VALUE strings.
  void add_environment(const std::vector<std::string>& environment);

  /// Appends the values that occur in `text` to `found`. A prefix of a value at the end of `text` also
  /// counts, since the kernel truncates thread names.
  void find_in(std::string_view text, std::vector<IdentityText>& found) const;
  /// Searches the names, variables and open files of `process`.
  void find_in(const Process& process, std::vector<IdentityText>& found) const;

  const std::set<std::string>& get_values() const { return values_; }

 private:
  std::set<std::string> values_;
  /// The NAME=VALUE strings already added. Most processes of a run have the same environment.
  std::unordered_set<std::string> known_entries_;
};

}  // namespace hangtrap::analysis
