#pragma once

#include "symbolizer/unwind/call_site_analyzer.hpp"
#include "symbolizer/unwind/cfi_walker.hpp"

namespace hangtrap::symbolizer {

constexpr size_t max_stack_depth = 50'000;

struct UnwoundStack {
  std::vector<UnwindStep> steps;
  WalkResult::EndReason end_reason = WalkResult::EndReason::unreadable;
  /// A register was guessed and the guess could not be verified; its real value may give a better stack.
  bool is_uncertain = false;
  /// The value that unwinding derived for the frame pointer, if that register was needed and not captured.
  std::optional<uint64_t> recovered_frame_pointer;
};

/// Unwinds with the unwind tables, and recovers heuristically where they fail: at a frame pointer that was
/// not captured, and in code without a table. Every stack contains stale frames, so each recovery is checked
/// against the call instructions in the code.
class Unwinder {
 public:
  Unwinder(AddressSpace& space, CallSiteAnalyzer& call_sites)
      : space_(space), call_sites_(call_sites), walker_(space) {}
  UnwoundStack unwind_thread(const ThreadImage& thread);

 private:
  UnwoundStack unwind_from(const os::Registers& registers, bool is_exact, size_t max_step_count,
                           int remaining_recovery_count);
  UnwoundStack recover_register(const WalkResult& partial_walk, size_t max_step_count,
                                int remaining_recovery_count);
  UnwoundStack search_for_caller(const WalkResult& partial_walk, size_t max_step_count,
                                 int remaining_recovery_count);
  uint64_t get_search_end(uint64_t stack_pointer) const;

  AddressSpace& space_;
  CallSiteAnalyzer& call_sites_;
  CfiWalker walker_;
  int remaining_attempt_count_ = 0;
};

}  // namespace hangtrap::symbolizer
