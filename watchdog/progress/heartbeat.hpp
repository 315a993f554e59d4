#pragma once

#include "evidence/snapshot.hpp"

namespace hangtrap::watchdog {

struct Heartbeat {
  Phase phase;
  /// The maximum time until the next heartbeat, as declared by the program.
  std::optional<Duration> timeout;
};

/// Parses "PHASE [ITERATION] [within=DURATION]". Any text is a valid heartbeat.
Heartbeat parse_heartbeat(std::string_view line);

}  // namespace hangtrap::watchdog
