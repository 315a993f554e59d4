#pragma once

#include <string>

#include "evidence/classified_text.hpp"
#include "evidence/quoting.hpp"

namespace hangtrap::reports {

enum class ColorMode { plain, colored };
enum class Emphasis { none, bold, dim, error };

/// Builds text for a terminal or a file. Control characters in a line are escaped, so that it cannot inject
/// terminal sequences or line breaks.
class TextWriter {
 public:
  explicit TextWriter(ColorMode color_mode) : color_mode_(color_mode) {}

  void write_line(std::string_view text = {}, Emphasis emphasis = Emphasis::none) {
    constexpr std::string_view escape_codes[] = {"", "\x1b[1m", "\x1b[2m", "\x1b[1;31m"};
    const std::string_view escape_code =
        color_mode_ == ColorMode::colored ? escape_codes[static_cast<size_t>(emphasis)] : "";
    text_.append(escape_code)
        .append(escape_unprintable(text))
        .append(escape_code.empty() ? "\n" : "\x1b[0m\n");
  }

  /// Appends an empty line, unless the text is empty or already ends with one.
  void start_paragraph() {
    if (!text_.empty() && !text_.ends_with("\n\n")) text_ += '\n';
  }

  const std::string& get_text() const { return text_; }

 private:
  ColorMode color_mode_;
  std::string text_;
};

}  // namespace hangtrap::reports
