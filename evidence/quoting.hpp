#pragma once

#include <string>
#include <string_view>
#include <vector>

// Escapes and quotes user-supplied text for use in hangtrap's output.
namespace hangtrap {

/// Escapes control characters and invalid UTF-8, so that a terminal does not interpret them.
std::string escape_unprintable(std::string_view text);

/// Like escape_unprintable, but preserves newlines and tabs.
std::string escape_unprintable_lines(std::string_view text);

/// Quotes `word` so that a shell parses it as one argument and a terminal does not interpret it.
std::string quote_for_shell(std::string_view word);

/// For a `name` that is not in `valid_names`, returns "did you mean 'x'?" if one is similar, and otherwise
/// lists them all.
std::string suggest_name(std::string_view name, const std::vector<std::string>& valid_names);

}  // namespace hangtrap
