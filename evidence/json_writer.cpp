#include "evidence/json_writer.hpp"

#include <boost/nowide/utf/utf.hpp>
#include <cmath>
#include <utility>

namespace hangtrap {
namespace {

namespace utf = boost::nowide::utf;

/// Removes the first character from `text`, or only its first byte if that starts no valid UTF-8.
std::optional<utf::code_point> take_code_point(std::string_view& text) {
  const char* next = text.data();
  const utf::code_point point = utf::utf_traits<char>::decode(next, text.data() + text.size());
  const bool is_valid = point != utf::illegal && point != utf::incomplete;
  text.remove_prefix(is_valid ? static_cast<size_t>(next - text.data()) : 1);
  return is_valid ? std::optional(point) : std::nullopt;
}

void append_escape(std::string& text, utf::code_point point) {
  constexpr std::u32string_view short_escaped = U"\"\\\b\f\n\r\t";
  constexpr std::string_view short_escapes = R"("\bfnrt)";
  if (const size_t index = short_escaped.find(point); index != std::u32string_view::npos) {
    text.append({'\\', short_escapes[index]});
    return;
  }
  std::u16string units;
  utf::utf_traits<char16_t>::encode(point, std::back_inserter(units));
  for (const char16_t unit : units) text += fmt::format("\\u{:04x}", static_cast<unsigned>(unit));
}

}  // namespace

void JsonWriter::write_token(std::string_view token) {
  if (std::exchange(needs_comma_, true)) text_ += ',';
  text_ += token;
}

void JsonWriter::write_string(std::string_view text) {
  const auto needs_escape = [](unsigned char byte) {
    return byte < ' ' || byte > '~' || byte == '"' || byte == '\\';
  };
  write_token("\"");
  while (!text.empty()) {
    const auto plain_size = static_cast<size_t>(std::ranges::find_if(text, needs_escape) - text.begin());
    text_ += text.substr(0, plain_size);
    text.remove_prefix(plain_size);
    if (!text.empty()) append_escape(text_, take_code_point(text).value_or(U'\uFFFD'));
  }
  text_ += '"';
}

void JsonWriter::write_double(double number) {
  if (!std::isfinite(number)) return write_token("null");
  const std::string digits = fmt::format("{}", number);
  write_token(digits);
  // A reader with static types must see the same type for 1 s as for 1.5 s.
  if (digits.find_first_of(".e") == std::string::npos) text_ += ".0";
}

void JsonWriter::open_container(char bracket) {
  write_token({&bracket, 1});
  needs_comma_ = false;
}

void JsonWriter::close_container(char bracket) {
  text_ += bracket;
  needs_comma_ = true;
}

JsonWriter& JsonWriter::write_key(std::string_view key) {
  write_string(key);
  text_ += ':';
  needs_comma_ = false;
  return *this;
}

void JsonWriter::copy_members(const JsonWriter& members) {
  if (!members.text_.empty()) write_token(members.text_);
}

std::string JsonWriter::take_line() {
  return std::move(text_ += '\n');
}

bool is_valid_utf8(std::string_view text) {
  while (!text.empty()) {
    if (!take_code_point(text)) return false;
  }
  return true;
}

}  // namespace hangtrap
