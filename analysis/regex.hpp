#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace re2 {
class RE2;
}

namespace hangtrap::analysis {

enum class RegexCompilation { immediate, on_first_use };

/// A regular expression in RE2's syntax, which matches in time linear in the text.
class Regex {
 public:
  /// An unset expression, which matches everything.
  Regex() = default;
  /// Compiling throws if `expression` is invalid, so use `on_first_use` only for one that is known to be
  /// valid.
  explicit Regex(const std::string& expression, RegexCompilation compilation = RegexCompilation::immediate);

  explicit operator bool() const { return state_ != nullptr; }
  bool is_found_in(std::string_view text) const;
  std::optional<std::string_view> find_first(std::string_view text) const;
  bool matches_fully(std::string_view text) const;
  /// In `replacement`, \1 is the first capture group.
  std::string replace_all(std::string text, std::string_view replacement) const;

  struct Match {
    std::string_view before, text, after;

    char get_previous_char() const { return before.empty() ? '\0' : before.back(); }
    char get_next_char() const { return after.empty() ? '\0' : after.front(); }
  };
  std::string replace_all(std::string_view text,
                          const std::function<std::string(const Match&)>& replacement) const;

  std::string_view get_source() const;
  static std::string quote(std::string_view literal);

 private:
  struct State;
  const re2::RE2& get_compiled() const;

  std::shared_ptr<State> state_;
};

}  // namespace hangtrap::analysis
