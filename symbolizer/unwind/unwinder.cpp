#include "symbolizer/unwind/unwinder.hpp"

#include "os/files/file_io.hpp"

namespace hangtrap::symbolizer {
namespace {

using os::Register;
using Reachability = CallSiteAnalyzer::Reachability;

constexpr uint64_t stack_word_size = sizeof(uint64_t);
constexpr uint64_t max_stack_search_size = 1 * os::MiB;
constexpr int max_recovery_count = 256;
constexpr int max_unwind_attempt_count = 512;

bool is_stack_complete(const UnwoundStack& stack) {
  return stack.end_reason == WalkResult::EndReason::root || stack.end_reason == WalkResult::EndReason::limit;
}

}  // namespace

UnwoundStack Unwinder::unwind_thread(const ThreadImage& thread) {
  if (!thread.registers[Register::pc]) return {};
  walker_.set_thread(thread);
  remaining_attempt_count_ = max_unwind_attempt_count;
  return unwind_from(thread.registers, true, max_stack_depth, max_recovery_count);
}

uint64_t Unwinder::get_search_end(uint64_t stack_pointer) const {
  const os::Mapping* stack = os::find_mapping(space_.get_maps(), stack_pointer);
  return stack != nullptr ? std::min(stack->end, stack_pointer + max_stack_search_size) : 0;
}

UnwoundStack Unwinder::unwind_from(const os::Registers& registers, bool is_exact, size_t max_step_count,
                                   int remaining_recovery_count) {
  WalkResult walk = walker_.walk_stack(registers, is_exact, max_step_count);
  const bool lacks_register = walk.end_reason == WalkResult::EndReason::unknown_register;
  UnwoundStack rest{.end_reason = walk.end_reason, .is_uncertain = lacks_register};
  if (remaining_recovery_count > 0 && walk.registers[Register::sp]) {
    max_step_count -= walk.steps.size();
    if (lacks_register) rest = recover_register(walk, max_step_count, remaining_recovery_count - 1);
    if (walk.end_reason == WalkResult::EndReason::no_table)
      rest = search_for_caller(walk, max_step_count, remaining_recovery_count - 1);
  }
  walk.steps.insert(walk.steps.end(), rest.steps.begin(), rest.steps.end());
  return {std::move(walk.steps), rest.end_reason, rest.is_uncertain, rest.recovered_frame_pointer};
}

UnwoundStack Unwinder::recover_register(const WalkResult& partial_walk, size_t max_step_count,
                                        int remaining_recovery_count) {
  const UnwindStep& last = partial_walk.steps.back();
  const CodeRange function = *space_.find_function(last.get_lookup_address());
  const bool is_frame_pointer_missing = partial_walk.missing_register == Register::fp;
  const FrameLayout layout =
      is_frame_pointer_missing ? call_sites_.get_frame_layout(function) : FrameLayout{};
  // Starting above the function's local variables skips the stale frames among them.
  const uint64_t search_start = *partial_walk.registers[Register::sp] + layout.size;
  const uint64_t end = get_search_end(*partial_walk.registers[Register::sp]);

  UnwoundStack fallback{.end_reason = partial_walk.end_reason, .is_uncertain = true};
  for (uint64_t candidate_value = search_start; candidate_value < end && remaining_attempt_count_ > 0;
       candidate_value += stack_word_size) {
    const auto return_address = walker_.read_word_at(candidate_value + stack_word_size);
    if (!return_address) break;
    if (is_frame_pointer_missing &&
        call_sites_.check_reachability(*return_address, last.get_lookup_address()) ==
            Reachability::impossible)
      continue;
    os::Registers registers = partial_walk.registers;
    registers[partial_walk.missing_register] = candidate_value;
    const WalkResult caller_walk = walker_.walk_stack(registers, last.is_exact, 2);
    const Reachability reachability =
        caller_walk.steps.size() == 2
            ? call_sites_.check_reachability(caller_walk.steps[1].pc, last.get_lookup_address())
            : Reachability::impossible;
    if (reachability == Reachability::impossible) continue;

    --remaining_attempt_count_;
    UnwoundStack rest = unwind_from(caller_walk.registers, false, max_step_count, remaining_recovery_count);
    if (is_frame_pointer_missing) rest.recovered_frame_pointer = candidate_value;
    const bool is_computed = layout.is_fixed && candidate_value == search_start;
    if (!is_computed && rest.steps.front().origin == FrameOrigin::unwound)
      rest.steps.front().origin = FrameOrigin::searched;
    rest.is_uncertain = rest.is_uncertain ||
                        (!is_computed && (reachability != Reachability::proven || !is_stack_complete(rest)));
    // A stale frame of an earlier callee of this function unwinds back into this function.
    const bool reenters_function = std::ranges::any_of(
        rest.steps, [&](const UnwindStep& step) { return function.contains(step.get_lookup_address()); });
    if (is_computed ||
        (is_stack_complete(rest) && (reachability == Reachability::proven || !reenters_function)))
      return rest;
    if (!is_stack_complete(fallback) && (fallback.steps.empty() || is_stack_complete(rest)))
      fallback = std::move(rest);
  }
  return fallback;
}

UnwoundStack Unwinder::search_for_caller(const WalkResult& partial_walk, size_t max_step_count,
                                         int remaining_recovery_count) {
  const UnwindStep& last = partial_walk.steps.back();
  const uint64_t sp = *partial_walk.registers[Register::sp];
  const uint64_t end = get_search_end(sp);
  const auto fp = partial_walk.registers[Register::fp];

  const auto try_return_slot = [&](uint64_t slot,
                                   std::optional<uint64_t> caller_fp) -> std::optional<UnwoundStack> {
    const auto address = walker_.read_word_at(slot);
    if (!address ||
        call_sites_.check_reachability(*address, last.get_lookup_address()) == Reachability::impossible ||
        remaining_attempt_count_-- <= 0)
      return {};
    os::Registers registers;
    registers[Register::pc] = address;
    registers[Register::sp] = slot + stack_word_size;
    registers[Register::fp] = caller_fp;
    UnwoundStack rest = unwind_from(registers, false, max_step_count, remaining_recovery_count);
    if (!is_stack_complete(rest)) return {};
    rest.steps.front().origin = FrameOrigin::searched;
    rest.is_uncertain = rest.is_uncertain || !fp;
    return rest;
  };

  if (auto rest = last.is_exact ? try_return_slot(sp, fp) : std::nullopt) return *rest;
  if (fp && sp <= *fp && *fp < end) {
    if (auto rest = try_return_slot(*fp + stack_word_size, walker_.read_word_at(*fp))) return *rest;
  }
  for (uint64_t slot = sp; slot < end && remaining_attempt_count_ > 0 && walker_.read_word_at(slot);
       slot += stack_word_size) {
    if (auto rest = try_return_slot(slot, std::nullopt)) return *rest;
  }
  return {.end_reason = partial_walk.end_reason, .is_uncertain = !fp};
}

}  // namespace hangtrap::symbolizer
