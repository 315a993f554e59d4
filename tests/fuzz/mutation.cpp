#include "tests/fuzz/mutation.hpp"

#include <algorithm>
#include <cstring>

namespace hangtrap::fuzz {
namespace {

constexpr size_t no_position = std::string::npos;
constexpr std::string_view delimiters = " \t\n\r,:;=.-/()[]{}\"'\\#$@\x1b";
// clang-format off
constexpr const char* decimal_boundary_values[] = {
    "0", "1", "2", "3", "-1", "255", "2147483647", "-2147483648", "4294967295", "1099511627775",
    "9223372036854775807", "-9223372036854775808", "18446744073709551615", "1e300", "0.0001"};
constexpr uint64_t binary_boundary_values[] = {
    0, 1, 3, 24, 0x7f, 0xff, 0x1000, 0xffff, INT32_MAX, UINT32_MAX, INT64_MAX, uint64_t{1} << 63, UINT64_MAX};
// clang-format on

/// Returns the length of the JSON value, field or line at the start of `text`.
size_t get_item_length(std::string_view text) {
  int depth = 0;
  bool is_quoted = false;
  for (size_t position = 0; position < text.size(); ++position) {
    if (text[position] == '"') is_quoted = !is_quoted;
    if (is_quoted) continue;
    depth += text[position] == '[' || text[position] == '{'   ? 1
             : text[position] == ']' || text[position] == '}' ? -1
                                                              : 0;
    if (depth < 0 || (depth == 0 && (text[position] == ',' || text[position] == '\n'))) return position;
  }
  return text.size();
}

void apply_random_mutation(std::string& bytes, std::mt19937& random) {
  const auto pick_random = [&](const auto& choices) { return choices[random() % std::size(choices)]; };
  const size_t position = random() % (bytes.size() + 1);
  const auto get_item_length_after = [&](size_t delimiter_position) {
    return get_item_length(std::string_view(bytes).substr(delimiter_position + 1));
  };
  switch (random() % 12) {
    case 0:
      bytes.replace(position, 1, 1, static_cast<char>(random()));
      return;
    case 1:
      bytes.insert(position, 1, pick_random(delimiters));
      return;
    case 2:
      bytes.erase(position, random() % 4 == 0 ? no_position : random() % 16);
      return;
    case 3: {
      const std::string fragment = bytes.substr(position, random() % 64);
      bytes.insert(random() % (bytes.size() + 1), fragment);
      return;
    }
    case 4:
    case 5: {
      const size_t width = size_t{1} << random() % 4;
      const uint64_t boundary_value = pick_random(binary_boundary_values);
      if (position >= width) std::memcpy(&bytes[(position - width) / width * width], &boundary_value, width);
      return;
    }
    case 6:
    case 7:
    case 8:
      if (const size_t digit = bytes.find_first_of("0123456789", position); digit != no_position)
        bytes.replace(digit, bytes.find_first_not_of("0123456789.", digit) - digit,
                      pick_random(decimal_boundary_values));
      return;
    case 9:
      if (const size_t delimiter_position = bytes.find_first_of(",\n", position);
          delimiter_position != no_position)
        bytes.erase(delimiter_position, get_item_length_after(delimiter_position) + 1);
      return;
    case 10:
      if (const size_t delimiter_position = bytes.find_first_of(",\n", position);
          delimiter_position != no_position)
        bytes.insert(delimiter_position,
                     bytes.substr(delimiter_position, get_item_length_after(delimiter_position) + 1));
      return;
    default:
      if (const size_t delimiter_position = bytes.find_first_of(":=[", position);
          delimiter_position != no_position) {
        constexpr const char* empty_values[] = {"null", "[]", "{}", "[{}]", "\"\"", "true", ""};
        bytes.replace(delimiter_position + 1, get_item_length_after(delimiter_position),
                      pick_random(empty_values));
      }
  }
}

}  // namespace

std::string mutate_input(std::string bytes, std::mt19937& random) {
  do {
    apply_random_mutation(bytes, random);
  } while (random() % 2 == 0);
  return bytes;
}

}  // namespace hangtrap::fuzz
