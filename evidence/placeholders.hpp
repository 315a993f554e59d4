#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace hangtrap {

/// Returns `word` with each {NAME} replaced by its value in `settings`. Uses a single pass, so braces within
/// a value are not expanded. ${NAME} is left for the shell.
template <class Setting>
std::string expand_placeholders(std::string_view word, const std::vector<Setting>& settings) {
  std::string expanded;
  while (!word.empty()) {
    const auto match = std::ranges::find_if(settings, [&](const Setting& setting) {
      return word[0] == '{' && !expanded.ends_with('$') && !setting.name.starts_with("env.") &&
             word.starts_with('{' + setting.name + '}');
    });
    expanded += match != settings.end() ? std::string_view(match->value) : word.substr(0, 1);
    word.remove_prefix(match != settings.end() ? match->name.size() + 2 : 1);
  }
  return expanded;
}

}  // namespace hangtrap
