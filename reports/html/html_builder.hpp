#pragma once

#include <fmt/format.h>

#include <kainjow/mustache.hpp>

#include "evidence/classified_text.hpp"
#include "evidence/quoting.hpp"

namespace hangtrap::reports {

/// Builds HTML. Only format string literals are markup; all string arguments are escaped.
class HtmlBuilder {
 public:
  template <class... Values>
  void add(fmt::format_string<const Values&...> markup, const Values&... values) {
    fmt::format_to(std::back_inserter(text_), fmt::runtime(markup), escape_value(values)...);
  }

  bool empty() const { return text_.empty(); }
  const std::string& get_text() const { return text_; }

 private:
  template <class Value>
  static decltype(auto) escape_value(const Value& value) {
    if constexpr (std::same_as<Value, HtmlBuilder> || std::is_arithmetic_v<Value>) {
      return (value);
    } else {
      return kainjow::mustache::html_escape(escape_unprintable(value));
    }
  }

  std::string text_;
};

}  // namespace hangtrap::reports

template <>
struct fmt::formatter<hangtrap::reports::HtmlBuilder> : fmt::formatter<std::string_view> {
  auto format(const hangtrap::reports::HtmlBuilder& html, format_context& context) const {
    return formatter<std::string_view>::format(html.get_text(), context);
  }
};
