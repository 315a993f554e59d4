#include "watchdog/progress/heartbeat.hpp"

#include "os/text_fields.hpp"

namespace hangtrap::watchdog {

Heartbeat parse_heartbeat(std::string_view line) {
  constexpr std::string_view timeout_prefix = "within=";
  constexpr size_t max_name_length = 100;
  const auto get_last_word = [&] {
    line = os::trim_whitespace(line);
    return line.substr(line.find_last_of(" \t") + 1);
  };
  Heartbeat heartbeat;
  if (const std::string_view word = get_last_word(); word.starts_with(timeout_prefix)) {
    heartbeat.timeout = parse_duration(word.substr(timeout_prefix.size()));
    if (heartbeat.timeout) line.remove_suffix(word.size());
  }
  const std::string_view word = get_last_word();
  heartbeat.phase.iteration = os::parse_integer<uint64_t>(word);
  if (heartbeat.phase.iteration) line.remove_suffix(word.size());
  heartbeat.phase.name = os::trim_whitespace(line).substr(0, max_name_length);
  return heartbeat;
}

}  // namespace hangtrap::watchdog
