#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

// An environment is a list of NAME=VALUE strings.
namespace hangtrap::os {

std::vector<std::string> get_current_environment();

/// Returns true if variable `name` has the same value in `environment` as in this process, or is unset in
/// both.
bool matches_current_environment(const std::vector<std::string>& environment, const char* name);

inline std::optional<std::string> find_variable(const std::vector<std::string>& environment,
                                                std::string_view name) {
  const std::string prefix = std::string(name) + '=';
  const auto found =
      std::ranges::find_if(environment, [&](const std::string& entry) { return entry.starts_with(prefix); });
  return found != environment.end() ? std::optional(found->substr(prefix.size())) : std::nullopt;
}

inline void unset_variable(std::vector<std::string>& environment, std::string_view name) {
  std::erase_if(environment, [&](const std::string& entry) {
    return entry.starts_with(name) && entry[name.size()] == '=';
  });
}

inline void set_variable(std::vector<std::string>& environment, std::string_view name,
                         std::string_view value) {
  unset_variable(environment, name);
  environment.push_back(std::string(name).append("=").append(value));
}

inline void append_to_variable(std::vector<std::string>& environment, std::string_view name,
                               std::string_view item, char separator) {
  std::string list = find_variable(environment, name).value_or("");
  if (!list.empty()) list += separator;
  set_variable(environment, name, list.append(item));
}

}  // namespace hangtrap::os
