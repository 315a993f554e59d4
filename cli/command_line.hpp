#pragma once

#include <functional>

#include "cli/commands.hpp"

namespace hangtrap::cli {

/// Parses `tokens` and returns the action to execute, which may be to print help. Throws on a usage error.
std::function<ExitStatus()> parse_command_line(std::vector<std::string> tokens,
                                               harness::JobConnection* job_connection = nullptr);

/// Returns true for `watch -- COMMAND`, for which parse_command_line needs a `job_connection`.
bool is_job_watch_command(const std::vector<std::string>& tokens);

}  // namespace hangtrap::cli
