#include "reports/text/kernel_log_text.hpp"

#include <set>

#include "analysis/kernel_log.hpp"
#include "evidence/units.hpp"

namespace hangtrap::reports {
namespace {

constexpr size_t max_quoted_driver_error_count = 3;

/// Includes the dropped lines that `line` counts.
uint64_t count_represented_lines(const KernelLogLine& line) {
  return 1 + line.dropped_line_count.value_or(0);
}

std::string describe_dropped_lines(const KernelLogLine& line) {
  const uint64_t count = line.dropped_line_count.value_or(0);
  return fmt::format(
      "[{} dropped]",
      !line.event.empty()
          ? fmt::format("{} of {}", format_count(count, "line"), line.event)
          : format_count(count, line.is_unrecognized_gpu_error ? "similar line" : "earlier line"));
}

}  // namespace

void write_kernel_log(TextWriter& writer, const std::vector<KernelLogLine>& lines) {
  uint64_t omitted_count = 0;
  uint64_t omitted_error_count = 0;
  for (bool is_after_termination = false; const KernelLogLine& line : lines) {
    if (line.is_after_termination && !std::exchange(is_after_termination, true))
      writer.write_line("After the run was terminated:", Emphasis::bold);
    if (line.text.empty() && line.matched_text.empty()) {
      omitted_count += count_represented_lines(line);
      if (line.is_unrecognized_gpu_error) omitted_error_count += count_represented_lines(line);
      continue;
    }
    if (line.dropped_line_count) writer.write_line(describe_dropped_lines(line));
    writer.write_line(line.text.empty() ? line.pci + ' ' + line.matched_text : std::string(line.text));
  }
  if (omitted_count != 0)
    writer.write_line(format_count(omitted_count, "other line") +
                      " omitted: such lines can name other users' programs");
  if (omitted_error_count != 0)
    writer.write_line(fmt::format("They include {}, which the unredacted report shows",
                                  format_count(omitted_error_count, "unrecognized GPU driver error")));
}

std::vector<std::string> describe_unrecognized_gpu_errors(const std::vector<KernelLogLine>& lines,
                                                          const std::string& node) {
  const std::string location = node.empty() ? "" : " on node " + node;
  std::vector<std::string> details;
  std::set<std::string> quoted_keys;
  uint64_t error_count = 0;
  for (const KernelLogLine& line : lines) {
    if (!line.is_unrecognized_gpu_error) continue;
    error_count += count_represented_lines(line);
    if (!line.text.empty() && details.size() < max_quoted_driver_error_count &&
        quoted_keys.insert(analysis::get_driver_error_key(line)).second)
      details.push_back(fmt::format("Unrecognized GPU driver error{}: {}", location, line.text));
  }
  if (error_count > details.size())
    details.push_back(fmt::format("The kernel log{} has {}{}", location,
                                  format_count(error_count, "unrecognized GPU driver error"),
                                  details.empty() ? "" : " in total"));
  return details;
}

}  // namespace hangtrap::reports
