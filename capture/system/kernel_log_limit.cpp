#include "capture/system/kernel_log_limit.hpp"

#include <map>

#include "analysis/kernel_log.hpp"

namespace hangtrap::capture {
namespace {

/// Indexes into the kernel log, in ascending order.
using LogLineGroup = std::vector<size_t>;

/// The lines of events, or of unrecognized errors, grouped by a key.
class LogLineGroups {
 public:
  /// The groups share `max_line_count` equally, and each keeps at most `max_group_size` lines.
  LogLineGroups(size_t max_line_count, size_t max_group_size)
      : max_line_count_(max_line_count), max_group_size_(max_group_size) {}

  /// Keys that would reduce the share below a first and a last line have one common group.
  void add_line(const std::string& key, size_t index) {
    const bool has_capacity = groups_.size() + 1 < max_line_count_ / 2;
    groups_[has_capacity || groups_.contains(key) ? key : std::string()].push_back(index);
  }

  const std::map<std::string, LogLineGroup>& get_groups() const { return groups_; }
  size_t get_group_limit() const { return std::min(max_group_size_, max_line_count_ / groups_.size()); }

 private:
  size_t max_line_count_;
  size_t max_group_size_;
  std::map<std::string, LogLineGroup> groups_;
};

/// Marks all but the first `head_count` and the last `tail_count` lines of `group` in `is_dropped`.
void drop_middle_lines(std::vector<KernelLogLine>& lines, const LogLineGroup& group, size_t head_count,
                       size_t tail_count, std::vector<bool>& is_dropped) {
  if (group.size() <= head_count + tail_count) return;
  const size_t tail_start = group.size() - tail_count;
  auto& dropped_count = lines[group[tail_start]].dropped_line_count;
  for (size_t member = head_count; member < tail_start; ++member) {
    is_dropped[group[member]] = true;
    dropped_count = dropped_count.value_or(0) + 1 + lines[group[member]].dropped_line_count.value_or(0);
  }
}

}  // namespace

void limit_kernel_log(std::vector<KernelLogLine>& lines, size_t max_other_line_count) {
  constexpr size_t max_error_line_count = 200;
  constexpr size_t max_event_line_count =
      max_kernel_log_line_count - max_error_line_count - max_other_log_line_count;
  // The first 24 lines of an event hold two of amdgpu's page fault reports.
  LogLineGroups events(max_event_line_count, 30);
  LogLineGroups errors(max_error_line_count, 5);
  LogLineGroup other_lines;
  for (size_t index = 0; index < lines.size(); ++index) {
    const KernelLogLine& line = lines[index];
    if (!line.event.empty()) {
      events.add_line(line.pci + line.event, index);
    } else if (line.is_unrecognized_gpu_error) {
      errors.add_line(analysis::get_driver_error_key(line), index);
    } else {
      other_lines.push_back(index);
    }
  }

  std::vector<bool> is_dropped(lines.size());
  drop_middle_lines(lines, other_lines, 0, max_other_line_count, is_dropped);
  for (const LogLineGroups* groups : {&events, &errors}) {
    for (const auto& entry : groups->get_groups()) {
      // The first lines show the cause, and the last ones the outcome, such as a failed reset.
      const size_t tail_count = std::max<size_t>(1, groups->get_group_limit() / 5);
      drop_middle_lines(lines, entry.second, groups->get_group_limit() - tail_count, tail_count, is_dropped);
    }
  }
  std::vector<KernelLogLine> kept_lines;
  for (size_t index = 0; index < lines.size(); ++index) {
    if (!is_dropped[index]) kept_lines.push_back(std::move(lines[index]));
  }
  lines = std::move(kept_lines);
}

}  // namespace hangtrap::capture
