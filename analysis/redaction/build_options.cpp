#include "analysis/redaction/build_options.hpp"

#include <fmt/format.h>

#include <utility>

#include "analysis/regex.hpp"

namespace hangtrap::analysis {

std::string redact_build_options(std::string_view options) {
  static const Regex token_pattern(R"((?s)(\\.|"(\\.|[^"\\])*"?|'[^']*'?|[^\s"'\\])+)");
  static const Regex known_flag(
      R"(-(w|g|Werror|O[0-3s]|create-library|enable-link-options)|-cl-(std=(CL|CLC\+\+|clc\+\+)[\d.]{0,4}|)"
      R"(single-precision-constant|denorms-are-zero|fp32-correctly-rounded-divide-sqrt|opt-disable|mad-enable|strict-aliasing|)"
      R"(no-signed-zeros|unsafe-math-optimizations|finite-math-only|fast-relaxed-math|uniform-work-group-size|)"
      R"(no-subgroup-ifp|kernel-arg-info|nv-(verbose|opt-level=\d|maxrregcount=\d{1,3}))|)"
      R"(-(cl|ze)-(intel|opt)-(greater-than-4GB-buffer-required|large-register-file|(128|256)-GRF-per-thread|)"
      R"(enable-auto-large-GRF-mode|has-buffer-offset-arg|disable|level=\d))");
  std::vector<std::string> kept_options;
  size_t definition_count = 0;
  bool is_option_value = false;
  token_pattern.replace_all(options, [&](const Regex::Match& match) {
    if (!std::exchange(is_option_value, match.text == "-D" || match.text == "-I")) {
      if (match.text.starts_with("-D")) kept_options.push_back(fmt::format("-DD{}=1", ++definition_count));
      if (known_flag.matches_fully(match.text)) kept_options.emplace_back(match.text);
    }
    return std::string();
  });
  return fmt::format("{}", fmt::join(kept_options, " "));
}

}  // namespace hangtrap::analysis
