#include "capture/core/dump_plan.hpp"

#include <algorithm>
#include <set>

#include "os/concurrency/deadline.hpp"
#include "os/files/file_io.hpp"
#include "os/text_fields.hpp"
#include "symbolizer/memory_page_cache.hpp"

namespace hangtrap::capture {
namespace {

/// The granularity of the size limit and of the timeout of a read.
constexpr uint64_t max_dump_segment_size = 4 * os::MiB;
/// A smaller gap between populated pages is stored as zeros, to limit the number of segments.
constexpr uint64_t min_dump_gap_size = 64 * os::KiB;
constexpr uint64_t prioritized_stack_size = 1 * os::MiB;
constexpr size_t max_smaps_size = 256 * os::MiB;
/// For all mappings together, after the first batch of pages of each. A sparse one can span terabytes.
constexpr Duration page_scan_timeout = 4s;

enum class DumpPriority { header, stack, other, empty };

class DumpPlanner {
 public:
  DumpPlanner(pid_t thread, std::vector<uint64_t> stack_pointers)
      : stack_pointers_(std::move(stack_pointers)) {
    std::ranges::sort(stack_pointers_);
    if (auto file = os::open_for_reading(os::make_proc_path(thread, "pagemap"))) page_map_ = std::move(*file);
  }

  /// `is_module` is true if the mapping's file is also mapped as code.
  void add_mapping(const MappingUsage& usage, bool is_module) {
    const os::Mapping& mapping = usage.mapping;
    const bool is_kernel_page = mapping.path.starts_with("[vvar") || mapping.path == "[vsyscall]";
    if (!mapping.readable || mapping.is_device() || usage.is_excluded || is_kernel_page) return;
    const bool is_file = mapping.path.starts_with('/');
    const DumpRange whole{mapping.start, mapping.end};
    if (mapping.path == "[vdso]") return add_ranges(usage, {whole}, true);
    if (usage.is_shared) {
      // Unpopulated pages of shared memory need not be zeros, so they are not described at all.
      if (mapping.deleted || mapping.path.starts_with("/dev/shm/") || !is_file)
        add_populated_ranges(usage, false);
    } else if (!is_file) {
      add_populated_ranges(usage, true);
    } else if (!is_module && (usage.has_anonymous_pages || usage.has_swapped_pages)) {
      // A debugger reads the unmodified pages from the file.
      add_populated_ranges(usage, false);
    } else if (usage.has_anonymous_pages || usage.has_swapped_pages || (is_module && mapping.deleted)) {
      add_ranges(usage, {whole}, true);
    } else if (is_module && mapping.file_offset == 0) {
      add_ranges(usage, {{mapping.start, mapping.start + symbolizer::page_size}}, true);
    } else {
      add_ranges(usage, {}, true);
    }
  }

  DumpPlan take_plan() && {
    std::ranges::stable_sort(
        entries_, {}, [](const Entry& entry) { return std::pair(entry.priority, entry.mapping_size); });
    std::vector<DumpSegment> segments;
    segments.reserve(entries_.size());
    for (Entry& entry : entries_) segments.push_back(std::move(entry.segment));
    return {std::move(segments), has_scan_timed_out_};
  }

 private:
  struct Entry {
    DumpSegment segment;
    DumpPriority priority;
    /// The populated size of the whole mapping.
    uint64_t mapping_size;
  };

  /// pagemap also shows a page that has migrated to a GPU as swapped, but smaps does not count it. Returns
  /// nothing at the timeout.
  std::optional<std::vector<DumpRange>> list_populated_ranges(const MappingUsage& usage) const {
    using symbolizer::page_size;
    constexpr uint64_t present_bit = uint64_t{1} << 63;
    constexpr uint64_t swapped_bit = uint64_t{1} << 62;
    constexpr uint64_t file_page_bit = uint64_t{1} << 61;
    constexpr uint64_t batch_page_count = 64 * 1024;
    const os::Mapping& mapping = usage.mapping;
    if (!usage.has_resident_pages && !usage.has_swapped_pages) return std::vector<DumpRange>();
    if (!page_map_) return std::vector{DumpRange{mapping.start, mapping.end}};
    const uint64_t excluded_mask = usage.is_shared ? 0 : file_page_bit;
    const uint64_t mask = present_bit | (usage.has_swapped_pages ? swapped_bit : 0);
    std::vector<DumpRange> ranges;
    std::vector<uint64_t> entries;
    for (uint64_t page = mapping.start; page < mapping.end;) {
      if (page != mapping.start && Clock::now() > scan_deadline_) return std::nullopt;
      entries.assign(std::min(batch_page_count, (mapping.end - page) / page_size), 0);
      if (::pread(page_map_.get(), entries.data(), entries.size() * sizeof(uint64_t),
                  static_cast<off_t>(page / page_size * sizeof(uint64_t))) <= 0)
        break;
      for (const uint64_t entry : entries) {
        if ((entry & mask) != 0 && (entry & excluded_mask) == 0) {
          if (ranges.empty() || ranges.back().end != page) ranges.push_back({page, page});
          ranges.back().end += page_size;
        }
        page += page_size;
      }
    }
    return ranges;
  }

  void add_populated_ranges(const MappingUsage& usage, bool describes_gaps) {
    const auto ranges = list_populated_ranges(usage);
    if (ranges) add_ranges(usage, *ranges, describes_gaps);
    has_scan_timed_out_ = has_scan_timed_out_ || !ranges;
  }

  DumpPriority get_priority(const os::Mapping& mapping, const DumpSegment& segment) const {
    if (segment.populated_ranges.empty()) return DumpPriority::empty;
    if (mapping.path == "[vdso]" || (mapping.path.starts_with('/') && mapping.file_offset == 0 &&
                                     segment.get_file_size() == symbolizer::page_size))
      return DumpPriority::header;
    // The kernel can merge a thread's stack with an adjacent mapping.
    const auto pointer = std::ranges::lower_bound(
        stack_pointers_,
        std::max(mapping.start + prioritized_stack_size, segment.range.start) - prioritized_stack_size);
    return mapping.path == "[stack]" || (pointer != stack_pointers_.end() && *pointer < segment.range.end)
               ? DumpPriority::stack
               : DumpPriority::other;
  }

  /// With `describes_gaps`, the rest of the mapping gets empty segments.
  void add_ranges(const MappingUsage& usage, const std::vector<DumpRange>& ranges, bool describes_gaps) {
    const os::Mapping& mapping = usage.mapping;
    const uint32_t flags = PF_R | (usage.is_writable ? PF_W : 0U) | (mapping.executable ? PF_X : 0U);
    std::vector<DumpSegment> segments;
    uint64_t populated_size = 0;
    uint64_t previous_end = mapping.start;
    const auto add_gap = [&](uint64_t end) {
      if (describes_gaps && previous_end < end) segments.push_back({{previous_end, end}, flags});
    };
    for (const DumpRange& range : ranges) {
      for (uint64_t start = range.start; start < range.end; start = previous_end) {
        const uint64_t end = std::min(range.end, start + max_dump_segment_size);
        if (segments.empty() || start - previous_end >= (describes_gaps ? min_dump_gap_size : 1) ||
            end - segments.back().range.start > max_dump_segment_size) {
          add_gap(start);
          segments.push_back({{start, end}, flags});
        }
        segments.back().range.end = previous_end = end;
        segments.back().populated_ranges.push_back({start, end});
        populated_size += end - start;
      }
    }
    add_gap(mapping.end);
    for (DumpSegment& segment : segments) {
      const DumpPriority priority = get_priority(mapping, segment);
      entries_.push_back({std::move(segment), priority, populated_size});
    }
  }

  std::vector<uint64_t> stack_pointers_;
  os::FileDescriptor page_map_;
  std::vector<Entry> entries_;
  const Deadline scan_deadline_ = make_deadline(page_scan_timeout);
  bool has_scan_timed_out_ = false;
};

}  // namespace

std::vector<MappingUsage> parse_smaps(std::string_view text) {
  std::vector<MappingUsage> usages;
  while (!text.empty()) {
    const std::string_view line = os::take_until(text, '\n');
    std::string_view value = line;
    const std::string_view key = os::take_until(value, ' ');
    if (!key.ends_with(':')) {
      std::vector<os::Mapping> mappings = os::parse_maps(line);
      if (mappings.empty()) continue;
      // A map that changes while it is read can repeat a range; the later entry is the newer.
      while (!usages.empty() && usages.back().mapping.end > mappings.front().start) usages.pop_back();
      usages.push_back({std::move(mappings.front()), value[1] == 'w', value[3] == 's'});
    } else if (!usages.empty()) {
      MappingUsage& usage = usages.back();
      const bool is_nonzero = !os::trim_whitespace(value).starts_with('0');
      if (key == "Rss:" || key.ends_with("_Hugetlb:")) usage.has_resident_pages |= is_nonzero;
      if (key == "Anonymous:") usage.has_anonymous_pages = is_nonzero;
      if (key == "Swap:") usage.has_swapped_pages = is_nonzero;
      while (key == "VmFlags:" && !value.empty()) {
        const std::string_view flag = os::take_until(value, ' ');
        usage.is_excluded = usage.is_excluded || flag == "dd" || flag == "io" || flag == "pf";
      }
    }
  }
  return usages;
}

DumpPlan plan_dump_segments(pid_t thread, std::vector<uint64_t> stack_pointers) {
  const auto smaps = os::read_file(os::make_proc_path(thread, "smaps"), max_smaps_size);
  std::vector<MappingUsage> usages = smaps ? parse_smaps(*smaps) : std::vector<MappingUsage>();
  // The largest are scanned last, so that the timeout affects only them.
  std::ranges::stable_sort(usages, {},
                           [](const MappingUsage& usage) { return usage.mapping.end - usage.mapping.start; });
  std::set<std::string_view> module_paths;
  for (const MappingUsage& usage : usages) {
    if (usage.mapping.is_file_backed_code()) module_paths.insert(usage.mapping.path);
  }
  DumpPlanner planner(thread, std::move(stack_pointers));
  for (const MappingUsage& usage : usages)
    planner.add_mapping(usage, module_paths.contains(usage.mapping.path));
  return std::move(planner).take_plan();
}

}  // namespace hangtrap::capture
