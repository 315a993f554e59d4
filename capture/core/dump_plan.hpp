#pragma once

#include "os/process/procfs.hpp"

// Selects the memory that --save-core copies from a live process.
namespace hangtrap::capture {

struct DumpRange {
  uint64_t start = 0;
  uint64_t end = 0;
};

/// An entry of /proc/PID/smaps.
struct MappingUsage {
  os::Mapping mapping;
  bool is_writable = false;
  bool is_shared = false;
  bool has_resident_pages = false;
  bool has_anonymous_pages = false;
  bool has_swapped_pages = false;
  /// It is I/O memory, or MADV_DONTDUMP was applied to it.
  bool is_excluded = false;
};

/// Accepts arbitrary bytes.
std::vector<MappingUsage> parse_smaps(std::string_view text);

/// One segment of a core.
struct DumpSegment {
  DumpRange range;
  /// PF_R, PF_W and PF_X.
  uint32_t flags = 0;
  /// The parts to read; the rest is zeros. If there is none, the segment takes no space in the file.
  std::vector<DumpRange> populated_ranges;

  uint64_t get_file_size() const { return populated_ranges.empty() ? 0 : range.end - range.start; }
};

struct DumpPlan {
  /// Disjoint, and most important first: ELF headers, stacks, and then mappings in ascending size.
  std::vector<DumpSegment> segments;
  /// A mapping was omitted because its page table took too long to read.
  bool has_scan_timed_out = false;
};

/// The stacks are those above `stack_pointers`. Omits device mappings, and pages that a read would have to
/// fault in from anywhere but swap or a module's file. Blocks while the mmap lock of `thread` is held.
DumpPlan plan_dump_segments(pid_t thread, std::vector<uint64_t> stack_pointers);

}  // namespace hangtrap::capture
