#pragma once

#include <set>
#include <unordered_map>

#include "analysis/redaction/placeholders.hpp"
#include "analysis/regex.hpp"
#include "evidence/machine.hpp"

namespace hangtrap::analysis {

/// Removes secrets from text, and replaces what identifies a person or a machine with placeholders.
class TextScrubber {
 public:
  TextScrubber(const Identity& identity, PlaceholderMap& placeholders);

  /// Registers the `value` of a variable or argument, which scrub_program_text then replaces.
  void add_private_value(const std::string& value);
  /// Like add_private_value, but `value` does not appear in the placeholder map either.
  void add_secret(const std::string& value);

  /// Scrubs a value that describes the machine's configuration, and masks the absolute paths in it.
  std::string scrub_setting(const std::string& text);
  /// Scrubs a program's output or input, which can contain private values, relative paths and long keys.
  std::string scrub_program_text(const std::string& text);
  /// Returns `directory` with its private part, if any, replaced by one placeholder.
  std::string mask_directory(const std::string& directory);
  /// Masks the directory of `path`. The last component is kept only if it looks like a file name or is
  /// public.
  std::string mask_path(const std::string& path);
  std::string mask_private_values(const std::string& text);
  /// Scrubs a version or a technical name: masks only home directories and distinctive names.
  std::string scrub_technical_name(std::string text);

  size_t get_removed_secret_count() const { return removed_secret_count_; }
  void count_secret() { ++removed_secret_count_; }

 private:
  enum class MatchScope { anywhere, whole_word, beside_at_sign };
  struct IdentifyingName {
    PlaceholderKind kind;
    std::string original;
    MatchScope scope;
    Regex pattern;
    std::string spelling;
  };

  std::string mask_paths(const std::string& text, const Regex& path);
  std::string scrub_text(const std::string& text, const Regex& path);
  std::string mask_home_directories(std::string text);
  std::string mask_addresses(std::string text);
  std::string mask_names(std::string text, bool only_distinctive);
  std::string mask_name(const std::string& text, const IdentifyingName& name);

  PlaceholderMap& placeholders_;
  std::vector<Regex> home_patterns_;
  std::vector<IdentifyingName> names_;
  std::set<std::string> secrets_;
  /// Sorted by length, longest first.
  std::set<std::pair<size_t, std::string>, std::greater<>> private_values_;
  /// Cached results, since thousands of threads and samples repeat a few strings.
  std::unordered_map<std::string, std::string> setting_cache_;
  std::unordered_map<std::string, std::string> technical_name_cache_;
  size_t removed_secret_count_ = 0;
};

}  // namespace hangtrap::analysis
