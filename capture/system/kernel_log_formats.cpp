#include "capture/system/kernel_log_formats.hpp"

#include <syslog.h>
#include <boost/algorithm/string/replace.hpp>
#include <boost/endian/conversion.hpp>
#include <utility>

#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

/// The higher bits of a priority are its facility.
std::optional<unsigned> parse_log_level(std::string_view priority) {
  const auto value = os::parse_integer<unsigned>(priority);
  return value ? std::optional(*value & LOG_PRIMASK) : std::nullopt;
}

std::string join_record_lines(std::string_view lines) {
  // NVIDIA's driver repeats its prefix on each line of a record.
  constexpr std::string_view repeated_prefix = "NVRM: ";
  std::string text;
  while (!lines.empty()) {
    std::string_view line = os::take_until(lines, '\n');
    if (!text.empty() && line.starts_with(repeated_prefix)) line.remove_prefix(repeated_prefix.size());
    line = os::trim_whitespace(line);
    if (!text.empty() && !line.empty()) text += ' ';
    text += line;
  }
  std::ranges::replace(text, '\t', ' ');
  return text;
}

/// Removes a little-endian 64-bit size, that many bytes and a newline from `content`, and returns the bytes.
std::optional<std::string_view> take_binary_journal_value(std::string_view& content) {
  if (content.size() <= sizeof(uint64_t)) return std::nullopt;
  const uint64_t size =
      boost::endian::load_little_u64(reinterpret_cast<const unsigned char*>(content.data()));
  content.remove_prefix(sizeof size);
  if (size >= content.size()) return std::nullopt;
  return std::exchange(content, content.substr(size + 1)).substr(0, size);
}

}  // namespace

std::optional<KernelLogRecord> parse_kmsg_line(std::string_view line) {
  if (line.empty() || line.starts_with(' ')) return std::nullopt;
  KernelLogRecord record;
  std::string_view header = line;
  if (line.find(';') != std::string_view::npos) record.level = parse_log_level(os::take_until(header, ','));
  if (record.level) {
    os::take_until(header, ',');
    record.time.emplace(os::parse_integer<int64_t>(os::take_until(header, ',')).value_or(0));
    os::take_until(line, ';');
  }
  // The kernel escapes every unprintable byte, and the backslash. Only whitespace is restored.
  std::string text(line);
  boost::replace_all(text, "\\x0a", "\n");
  boost::replace_all(text, "\\x09", "\t");
  record.text = join_record_lines(text);
  return record;
}

std::vector<KernelLogRecord> parse_pstore_log(std::string_view content) {
  std::vector<KernelLogRecord> records;
  while (!content.empty()) {
    std::string_view line = os::take_until(content, '\n');
    KernelLogRecord record;
    if (line.starts_with('<')) {
      std::string_view text = line.substr(1);
      record.level = parse_log_level(os::take_until(text, '>'));
      if (record.level) line = text;
    }
    // With CONFIG_PRINTK_CALLER, "[ T123]" follows the time.
    while (record.level && line.starts_with('[') &&
           line.find_first_not_of("[ .0123456789CT") == line.find(']'))
      os::take_until(line, ']');
    record.text = join_record_lines(line);
    if (!record.text.empty()) records.push_back(std::move(record));
  }
  return records;
}

std::vector<KernelLogRecord> parse_journal_export(std::string_view content) {
  std::vector<KernelLogRecord> records;
  for (KernelLogRecord record; !content.empty();) {
    std::string_view value = os::take_until(content, '\n');
    if (value.empty()) {
      if (!record.text.empty()) records.push_back(record);
      record = {};
      continue;
    }
    const bool is_binary = value.find('=') == std::string_view::npos;
    const std::string_view name = os::take_until(value, '=');
    if (is_binary) {
      const auto bytes = take_binary_journal_value(content);
      if (!bytes) break;
      value = *bytes;
    }
    if (name == "MESSAGE") record.text = join_record_lines(value);
    if (name == "PRIORITY") record.level = parse_log_level(value);
  }
  return records;
}

}  // namespace hangtrap::capture
