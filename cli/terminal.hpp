#pragma once

#include "reports/text/text_writer.hpp"

namespace hangtrap::cli {

/// Returns a writer for standard output, with color if that is a terminal and NO_COLOR is not set.
reports::TextWriter make_stdout_writer();

/// Writes `text` to standard output. Throws on a write error, unless the reader has closed the stream.
void print_result(std::string_view text);

/// Writes one line to standard error.
void log_message(std::string_view line);

bool is_terminal(int stream);

/// Quotes `path` for a shell, and prefixes "./" if it would be parsed as an option.
std::string quote_path_argument(const std::string& path);

}  // namespace hangtrap::cli
