#include "analysis/redaction/placeholders.hpp"

#include "analysis/regex.hpp"

namespace hangtrap::analysis {

namespace {

/// Matches only the known kinds, since a build option such as -DT=vec<float> also has a word in angle
/// brackets.
std::string get_placeholder_expression() {
  std::string kinds;
  for (const PlaceholderKind kind : list_enumerators<PlaceholderKind>())
    kinds += get_enum_name(kind) + R"(\d*|)";
  return "<(" + kinds + R"(secret( \w+)?|script|arguments)>)";
}

}  // namespace

bool is_placeholder(std::string_view text) {
  static const Regex placeholder(get_placeholder_expression());
  return placeholder.matches_fully(text);
}

bool contains_placeholder(std::string_view text) {
  static const Regex placeholder_pattern(get_placeholder_expression() + "|(^|:)~(/|:|$)");
  return placeholder_pattern.is_found_in(text);
}

}  // namespace hangtrap::analysis
