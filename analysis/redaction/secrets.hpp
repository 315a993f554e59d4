#pragma once

#include <string>
#include <vector>

#include "analysis/regex.hpp"

// Detects tokens, passwords and keys by their name or format.
namespace hangtrap::analysis {

/// Whether the `name` of a variable or option suggests a secret.
bool is_secret_name(std::string_view name);

/// Returns `text` with each secret replaced by <secret>.
std::string mask_secrets(std::string text);

/// Whether the name suggests a secret, and the value is not a mere quantity or switch, as that of
/// MAX_TOKEN=128 is.
bool is_named_secret(std::string_view name, std::string_view value);

inline bool is_secret(std::string_view name, const std::string& value) {
  return is_named_secret(name, value) || mask_secrets(value) != value;
}

/// The values of an environment's secret variables, which can occur anywhere without their names.
class KnownSecrets {
 public:
  explicit KnownSecrets(const std::vector<std::string>& environment);

  std::vector<std::string> list_values() const;
  bool is_any_in(std::string_view text) const;
  /// Replaces each value in `text` with <secret NAME>. Existing markers are unchanged.
  void mask(std::string& text) const;
  /// Restores the values in `text`. Throws if a marker's variable is not set.
  void unmask(std::string& text) const;

 private:
  std::vector<std::pair<std::string, std::string>> values_and_markers_;
  /// Matches a marker, or else a value.
  Regex marker_or_value_;
};

}  // namespace hangtrap::analysis
