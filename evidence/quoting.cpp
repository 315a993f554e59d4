#include "evidence/quoting.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <numeric>
#include <utility>

namespace hangtrap {
namespace {

size_t compute_edit_distance(std::string_view left, std::string_view right) {
  std::vector<size_t> row(right.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char character : left) {
    size_t diagonal = row[0]++;
    for (size_t index = 1; index < row.size(); ++index) {
      const size_t replaced = diagonal + (std::tolower(character) == std::tolower(right[index - 1]) ? 0 : 1);
      diagonal = std::exchange(row[index], std::min({replaced, row[index] + 1, row[index - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string escape_unprintable(std::string_view text) {
  if (std::ranges::all_of(text, [](char character) { return character >= ' ' && character <= '~'; })) {
    return std::string(text);
  }
  const std::string quoted = fmt::format("{:?}", text);
  // Quotes and backslashes are harmless, and their escapes would accumulate if a text is escaped twice.
  std::string plain;
  for (size_t index = 1; index + 1 < quoted.size(); ++index)
    plain += quoted[index] == '\\' && (quoted[index + 1] == '"' || quoted[index + 1] == '\\')
                 ? quoted[++index]
                 : quoted[index];
  return plain;
}

std::string escape_unprintable_lines(std::string_view text) {
  std::string lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\n\t"), text.size());
    lines.append(escape_unprintable(text.substr(0, end))).append(text.substr(end, 1));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

std::string quote_for_shell(std::string_view word) {
  const bool is_plain = !word.empty() && std::ranges::all_of(word, [](unsigned char character) {
    return std::isalnum(character) != 0 ||
           std::string_view("/._-+=,:%@").find(static_cast<char>(character)) != std::string_view::npos;
  });
  if (is_plain) return std::string(word);
  if (escape_unprintable(word) == word)
    return '\'' + boost::replace_all_copy(std::string(word), "'", R"('\'')") + '\'';
  std::string quoted = "$'";
  for (const char character : word)
    quoted += character >= ' ' && character <= '~' && character != '\'' && character != '\\'
                  ? std::string(1, character)
                  : fmt::format("\\{:03o}", static_cast<unsigned char>(character));
  return quoted + '\'';
}

std::string suggest_name(std::string_view name, const std::vector<std::string>& valid_names) {
  if (valid_names.empty()) return "there are none";
  const auto distance = [&](const std::string& candidate) {
    return compute_edit_distance(name.substr(0, 100), candidate);
  };
  const std::string& closest_name = *std::ranges::min_element(valid_names, {}, distance);
  return distance(closest_name) <= std::max<size_t>(2, closest_name.size() / 2)
             ? fmt::format("did you mean '{}'?", closest_name)
             : fmt::format("there are {}", fmt::join(valid_names, ", "));
}

}  // namespace hangtrap
