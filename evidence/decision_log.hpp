#pragma once

#include <fmt/core.h>

#include <string_view>

// The --verbose log: each decision and its inputs, as one line on standard error.
namespace hangtrap {

/// Must be called before any thread starts.
void enable_decision_log();
bool is_decision_log_enabled();
void write_decision(std::string_view component, std::string_view message);

/// `component` names the part that decides, such as "watchdog". Thread-safe.
template <class... Arguments>
void log_decision(std::string_view component, fmt::format_string<Arguments...> format,
                  Arguments&&... arguments) {
  if (is_decision_log_enabled())
    write_decision(component, fmt::format(format, std::forward<Arguments>(arguments)...));
}

}  // namespace hangtrap
