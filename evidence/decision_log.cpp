#include "evidence/decision_log.hpp"

#include <unistd.h>

#include <optional>

#include "evidence/quoting.hpp"
#include "os/files/standard_streams.hpp"

namespace hangtrap {
namespace {

std::optional<Clock::time_point> decision_log_start;

}  // namespace

void enable_decision_log() {
  decision_log_start = Clock::now();
}

bool is_decision_log_enabled() {
  return decision_log_start.has_value();
}

void write_decision(std::string_view component, std::string_view message) {
  const std::chrono::duration<double> elapsed = Clock::now() - decision_log_start.value_or(Clock::now());
  os::write_to_stream(
      STDERR_FILENO,
      fmt::format("[{:9.3f}] {}: {}\n", elapsed.count(), component, escape_unprintable(message)), 1s);
}

}  // namespace hangtrap
