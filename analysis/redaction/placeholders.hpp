#pragma once

#include <fmt/core.h>

#include <map>
#include <string>

#include "evidence/reflection.hpp"

namespace hangtrap::analysis {

BOOST_DEFINE_ENUM_CLASS(PlaceholderKind, user, host, ip, mac, id, url, email, process, variable, value, name,
                        path, text)

/// Assigns placeholders such as <user1>. The same original always gets the same placeholder.
class PlaceholderMap {
 public:
  const std::string& get_placeholder(PlaceholderKind kind, const std::string& original) {
    auto& entries = by_kind_[kind];
    const auto [entry, is_new] = entries.try_emplace(original);
    if (is_new) entry->second = fmt::format("<{}{}>", get_enum_name(kind), entries.size());
    return entry->second;
  }

  /// Returns, for each kind, the map from original to placeholder.
  const std::map<PlaceholderKind, std::map<std::string, std::string>>& get_entries() const {
    return by_kind_;
  }

 private:
  std::map<PlaceholderKind, std::map<std::string, std::string>> by_kind_;
};

bool is_placeholder(std::string_view text);

/// Whether `text` contains a placeholder, or a "~" that replaced a home directory.
bool contains_placeholder(std::string_view text);

}  // namespace hangtrap::analysis
