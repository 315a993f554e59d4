#pragma once

#include <charconv>
#include <optional>
#include <string_view>

// Zero-copy parsing of the line-and-field text in /proc and sysfs.
namespace hangtrap::os {

inline std::string_view trim_whitespace(std::string_view text, std::string_view whitespace = " \t\r\n") {
  const size_t first = text.find_first_not_of(whitespace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(whitespace) - first + 1);
}

/// Removes the prefix of `text` up to and including `separator`, and returns it without the separator.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), field.size() + 1));
  return field;
}

inline std::string_view get_file_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

/// Parses all of `text` as an integer. Base 16 accepts a "0x" prefix.
template <class Number>
std::optional<Number> parse_integer(std::string_view text, int base = 10) {
  if (base == 16 && text.starts_with("0x")) text.remove_prefix(2);
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

/// Returns the value from the first line of the form "key: value".
inline std::optional<std::string_view> find_field_value(std::string_view lines, std::string_view key,
                                                        char separator = ':') {
  while (!lines.empty()) {
    std::string_view line = take_until(lines, '\n');
    if (trim_whitespace(take_until(line, separator)) == key) return trim_whitespace(line);
  }
  return std::nullopt;
}

template <class Number>
std::optional<Number> parse_field_integer(std::string_view lines, std::string_view key,
                                          char separator = ':') {
  return parse_integer<Number>(find_field_value(lines, key, separator).value_or(""));
}

}  // namespace hangtrap::os
