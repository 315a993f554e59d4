#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Parsers for the formats in which the kernel log can be read.
namespace hangtrap::capture {

struct KernelLogRecord {
  /// The lines of a multi-line record are joined with spaces.
  std::string text;
  /// The syslog level, from 0 (emergency) to 7 (debug).
  std::optional<unsigned> level;
  /// The time since boot.
  std::optional<std::chrono::microseconds> time;
};

/// Parses one line of /dev/kmsg: "priority,sequence,microseconds,flags;text". A line without that header is
/// all text. Returns nullopt for the indented properties that follow a record.
std::optional<KernelLogRecord> parse_kmsg_line(std::string_view line);

/// Parses a pstore file, whose lines are "<priority>[seconds] text".
std::vector<KernelLogRecord> parse_pstore_log(std::string_view content);

/// Parses the output of "journalctl --output=export". A truncated last entry is omitted.
std::vector<KernelLogRecord> parse_journal_export(std::string_view content);

}  // namespace hangtrap::capture
