#include "analysis/kernel_log.hpp"

#include <syslog.h>
#include <boost/algorithm/string/replace.hpp>

namespace hangtrap::analysis {
namespace {

SystemText find_pci_address(std::string_view text) {
  static const Regex address(R"([[:xdigit:]]{4}:[[:xdigit:]]{2}:[[:xdigit:]]{2}(\.\d)?)");
  SystemText pci(address.find_first(text).value_or(""));
  // An Xid's address has no function number.
  if (!pci.empty() && pci.find('.') == std::string::npos) pci += ".0";
  return pci;
}

bool is_driver_error(std::string_view text, std::optional<unsigned> level, const Rules& rules) {
  // NVIDIA's driver sets no level, so its errors have the default level, which is the warning level.
  if (!level || *level > LOG_WARNING) return false;
  const auto rule = std::ranges::find_if(
      rules.driver_errors, [&](const DriverErrorRule& entry) { return entry.line.is_found_in(text); });
  return rule != rules.driver_errors.end() && !rule->is_ignored;
}

}  // namespace

KernelLogLine classify_kernel_log_line(std::string_view text, std::optional<unsigned> level,
                                       const Rules& rules) {
  KernelLogLine line{text};
  for (const LogRule& rule : rules.log) {
    const auto matched_text = rule.line.find_first(text);
    if (!matched_text) continue;
    line.event =
        boost::replace_first_copy(rule.event, "{}", matched_text->substr(matched_text->rfind(' ') + 1));
    line.matched_text = *matched_text;
    if (const auto detail =
            rule.detail ? rule.detail.find_first({matched_text->end(), text.end()}) : std::nullopt)
      line.matched_text += " ... " + std::string(*detail);
    line.pci = find_pci_address(text);
    return line;
  }
  line.is_unrecognized_gpu_error = is_driver_error(text, level, rules);
  if (line.is_unrecognized_gpu_error) line.pci = find_pci_address(text);
  return line;
}

std::string get_driver_error_key(const KernelLogLine& line) {
  static const Regex number(R"(\b[[:xdigit:]]*\d[[:xdigit:]]*\b|0x[[:xdigit:]]+|\d+)");
  return line.pci + number.replace_all(std::string(line.text), "0");
}

std::vector<SettingText> list_kernel_events(const std::vector<KernelLogLine>& lines) {
  std::vector<SettingText> events;
  for (const KernelLogLine& line : lines) {
    const SettingText event = line.pci.empty() ? std::string(line.event) : line.event + " on " + line.pci;
    if (!line.event.empty() && std::ranges::count(events, event) == 0) events.push_back(event);
  }
  return events;
}

bool has_unrecognized_gpu_error(const std::vector<KernelLogLine>& lines) {
  return std::ranges::any_of(lines, &KernelLogLine::is_unrecognized_gpu_error);
}

}  // namespace hangtrap::analysis
