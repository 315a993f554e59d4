#pragma once

#include <fmt/format.h>

// toml++ 3.3 asserts of some mistakes, such as "[]]", that they cannot occur, just before it reports them.
// With NDEBUG it would assume so.
#pragma push_macro("NDEBUG")
#undef NDEBUG
#define TOML_ASSERT(condition) static_cast<void>(0)
#define TOML_MAX_NESTED_VALUES 16
#include <toml++/toml.h>
#pragma pop_macro("NDEBUG")

#include <cmath>

#include "analysis/pattern.hpp"
#include "evidence/fields.hpp"
#include "evidence/quoting.hpp"
#include "evidence/text.hpp"
#include "evidence/units.hpp"
#include "os/fields.hpp"

// Typed values from TOML. Whatever is wrong is thrown with its file and line.
namespace hangtrap::analysis {

[[noreturn]] inline void refuse(const toml::source_region& where, std::string_view problem) {
  throw std::runtime_error(
      fmt::format("{}:{}: {}", where.path ? *where.path : "", where.begin.line, problem));
}

/// toml++ has no limit of its own on these, and recurses into the tables that they make.
inline void refuse_deep_keys(std::string_view text, const std::string& file_name) {
  static const Pattern deep_key(R"((\.[ \t]*([\w-]+|"([^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*){16})");
  if (const auto key = deep_key.first_in(text))
    throw std::runtime_error(fmt::format("{}:{}: a key can have at most 16 parts", file_name,
                                         1 + std::count(text.data(), key->data(), '\n')));
}

inline void refuse_long_lists(const toml::node& node) {
  constexpr size_t most_entries = 1000;
  const toml::table* table = node.as_table();
  const toml::array* list = node.as_array();
  if ((table != nullptr && table->size() > most_entries) || (list != nullptr && list->size() > most_entries))
    refuse(node.source(), fmt::format("a table or list can have at most {} entries", most_entries));
  if (list != nullptr) std::for_each(list->begin(), list->end(), refuse_long_lists);
  if (table == nullptr) return;
  for (const auto& entry : *table) refuse_long_lists(entry.second);
}

inline toml::table parse_toml(std::string_view text, const std::string& file_name) {
  refuse_deep_keys(text, file_name);
  try {
    toml::table document = toml::parse(text, file_name);
    refuse_long_lists(document);
    return document;
  } catch (const toml::parse_error& error) {
    if (error.description().find("TOML_MAX_NESTED_VALUES") != std::string_view::npos)
      refuse(error.source(), "values can be nested at most 16 deep");
    const bool is_in_value = error.description().starts_with("Error while parsing key-value pair") ||
                             error.description().find("integer") != std::string_view::npos ||
                             error.description().find("parsing value") != std::string_view::npos;
    refuse(error.source(),
           fmt::format("{}{}", error.description(),
                       is_in_value ? R"( (text, sizes and times need straight quotes, as in "8 h"))" : ""));
  }
}

inline std::string text_of(const toml::node& node) {
  if (!node.is_string()) refuse(node.source(), "expected text in quotes");
  return node.ref<std::string>();
}

inline void read(const toml::node& node, std::string& text) {
  text = text_of(node);
}

inline void read(const toml::node& node, bool& flag) {
  if (!node.is_boolean()) refuse(node.source(), "expected true or false");
  flag = node.ref<bool>();
}

template <class Number>
requires std::is_arithmetic_v<Number>
void read(const toml::node& node, Number& number) {
  constexpr Number most = std::is_integral_v<Number> ? 1'000'000'000 : 1'000'000;
  const double given = node.is_number()
                           ? node.value_or(0.0)
                           : os::to_number<uint32_t>(os::trimmed(node.value_or(std::string()))).value_or(0);
  if (!(given >= 1 && given <= most) || (std::is_integral_v<Number> && given != std::floor(given)))
    refuse(node.source(), fmt::format("expected a number from 1 to {}", most));
  number = static_cast<Number>(given);
}

inline void read(const toml::node& node, Duration& duration) {
  const auto parsed =
      parse_duration(node.is_number() ? fmt::format("{}", node.value_or(0.0)) : text_of(node));
  if (!parsed) refuse(node.source(), R"(expected a duration such as "30s")");
  duration = *parsed;
}

inline void read(const toml::node& node, Pattern& pattern) {
  const std::string expression = text_of(node);
  try {
    pattern = Pattern(expression);
  } catch (const std::exception& error) {
    refuse(node.source(), error.what());
  }
}

template <NamedEnum E>
void read(const toml::node& node, std::optional<E>& value) {
  value = from_name<E>(text_of(node));
  if (value) return;
  std::vector<std::string> names;
  for (const E each : all_of<E>()) names.push_back(name_of(each));
  refuse(node.source(), fmt::format("expected one of {}", fmt::join(names, ", ")));
}

template <class T>
requires(!NamedEnum<T>) void read(const toml::node& node, std::optional<T>& value) {
  read(node, value.emplace());
}

/// One item needs no brackets.
template <class T>
void read(const toml::node& node, std::vector<T>& list) {
  if (!node.is_array()) return read(node, list.emplace_back());
  for (const toml::node& item : *node.as_array()) read(item, list.emplace_back());
}

/// A table in which every key must be asked for.
class Table {
 public:
  explicit Table(const toml::node& node) : table_(node.as_table()) {
    if (table_ == nullptr) refuse(node.source(), "expected a table");
  }

  const toml::node* find(std::string_view key) {
    asked_.emplace_back(key);
    const auto found = std::find_if(table_->begin(), table_->end(),
                                    [&](const auto& entry) { return spelled(entry.first) == key; });
    return found != table_->end() ? &found->second : nullptr;
  }

  template <class T>
  Table& allow(std::string_view key, T& value) {
    if (const toml::node* node = find(key)) read(*node, value);
    return *this;
  }

  template <class T>
  Table& need(std::string_view key, T& value) {
    if (!table_->contains(key)) missing_ = key;
    return allow(key, value);
  }

  bool knows(const std::string& key) const { return std::ranges::count(asked_, key) != 0; }

  void finish() const {
    for (const auto& [key, node] : *table_) {
      if (std::ranges::count(asked_, spelled(key)) != 0) continue;
      refuse(key.source(), fmt::format("unknown key '{}'; {}", key.str(), suggestion_for(key.str(), asked_)));
    }
    if (!missing_.empty()) refuse(table_->source(), fmt::format("this rule needs '{}'", missing_));
  }

 private:
  /// A key can have the dashes of its option.
  static std::string spelled(const toml::key& key) {
    std::string name(key.str());
    std::ranges::replace(name, '-', '_');
    return name;
  }

  const toml::table* table_;
  std::vector<std::string> asked_;
  std::string_view missing_;
};

}  // namespace hangtrap::analysis
