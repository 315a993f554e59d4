#pragma once

#include <cstdint>

// The memory that hangtrap shares with all processes of one run under --chaos. A count is the number of
// reserved entries, and can exceed the capacity of its array.
namespace hangtrap::probes::chaos {

/// Its value is "NAME:PATH": the name of the memory file, which verifies PATH, and its path under /proc.
constexpr const char* state_variable = "HANGTRAP_CHAOS";

constexpr uint32_t max_frame_count = 6;
constexpr uint32_t max_site_thread_count = 8;
constexpr uint32_t max_site_count = 8192;
constexpr uint32_t max_module_count = 256;
constexpr uint32_t max_rule_count = 64;
constexpr uint32_t max_logged_delay_count = 512;
constexpr uint32_t max_inversion_count = 16;
constexpr uint32_t any_thread = UINT32_MAX;
constexpr int min_python_minor = 9;
constexpr int max_python_minor = 12;

/// The offset of a NUL-terminated string in SharedState::text. 0 is the empty string.
using TextOffset = uint32_t;

struct ModuleEntry {
  uint64_t key;
  TextOffset path;
  TextOffset build_id;
};

struct FrameEntry {
  uint32_t module_index;
  /// The link-time address of the return address.
  uint32_t offset;
};

enum SiteFlag : uint32_t {
  /// Another thread used the same object at nearly the same time.
  near_collision = 1,
  /// The site acquires one of two locks that were acquired in both orders.
  inverted_order = 2,
  /// The Python location is outside the standard library.
  in_python_script = 4,
  /// That location makes the call itself, and not through the standard library.
  called_by_python_script = 8,
};

/// Identifies one visit of a site in two ways. Either can be the more repeatable one.
struct VisitId {
  /// Among the visits of all threads and processes, from 1.
  uint32_t number;
  uint32_t thread_index;
  /// Among the visits of that thread, from 1; 0 if the site does not count them.
  uint32_t number_in_thread;

  uint32_t get_number(bool is_thread_specific) const {
    return is_thread_specific ? number_in_thread : number;
  }
};

struct ThreadVisits {
  /// The thread's index plus 1; 0 if the entry is unused.
  uint32_t thread_number;
  uint32_t count;
};

struct SiteEntry {
  /// 0 if the entry is unused.
  uint64_t key;
  uint64_t instruction_key;
  uint32_t context;
  uint32_t visit_count;
  uint32_t flags;
  uint16_t call;
  uint16_t frame_count;
  /// Innermost first, without the frames of the C and C++ libraries.
  FrameEntry frames[max_frame_count];
  TextOffset python_file;
  TextOffset python_function;
  int32_t python_line;
  /// For the first threads that visited the site.
  ThreadVisits thread_visits[max_site_thread_count];
  /// A visit that acquired two locks before another thread acquired them in the opposite order.
  VisitId inverted_visit;
};

/// A fixed delay, which applies regardless of the seed.
struct DelayRule {
  uint64_t instruction_key;
  uint32_t context;
  uint32_t duration_us;
  /// 0 for every visit. It counts only the visits of `thread_index`, unless that is `any_thread`.
  uint32_t visit;
  uint32_t thread_index;
  bool has_context;
  bool is_after;
};

struct DelayEntry {
  uint32_t site_index;
  VisitId visit;
  uint16_t is_thread_specific;
  uint16_t is_after;
  /// Written last; 0 if the entry is incomplete.
  uint32_t duration_us;
};

/// The sites that acquired the inner lock in each of the two orders, as indexes plus 1.
struct InversionEntry {
  uint32_t first_site;
  uint32_t second_site;
};

/// Offsets in CPython's structures, named as in symbolizer/python/python_layout.hpp.
struct PythonOffsets {
  uint32_t frame, caller, code, instruction, file, name, bytecode;
  /// Negative if `frame` points to the frame itself.
  int32_t frame_in_record;
};

struct SharedState {
  // Written by hangtrap before the run starts.
  uint64_t seed;
  uint64_t rule_budget_us;
  uint32_t rule_count;
  uint32_t restricts_affinity;
  PythonOffsets python_offsets[max_python_minor - min_python_minor + 1];
  DelayRule rules[max_rule_count];

  // Written by the probe.
  /// The length of the union of all delays, including the remainder of those in progress.
  uint64_t injected_ns;
  /// The CLOCK_MONOTONIC time at which the last delay ends.
  uint64_t delay_end_ns;
  uint64_t focus_spent_us;
  uint64_t background_spent_us;
  /// The number of jitter delays that may still be injected.
  uint32_t jitter_count;
  uint32_t thread_count;
  uint32_t module_count;
  uint32_t site_count;
  uint32_t delay_count;
  uint32_t inversion_count;
  uint32_t text_size;
  InversionEntry inversions[max_inversion_count];
  ModuleEntry modules[max_module_count];
  DelayEntry delays[max_logged_delay_count];
  /// An open-addressing table of indexes into `sites`, plus 1.
  uint16_t site_slots[2 * max_site_count];
  SiteEntry sites[max_site_count];
  char text[512 * 1024];
};

}  // namespace hangtrap::probes::chaos
