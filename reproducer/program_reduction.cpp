#include "reproducer/program_reduction.hpp"

#include <set>
#include <span>

namespace hangtrap::reproducer {
namespace {

class ProgramReducer {
 public:
  ProgramReducer(const CallTrace& trace, GeneratedProgram program,
                 const std::function<ReductionTrialResult(const GeneratedProgram&)>& run_trial)
      : reduction{std::move(program)}, trace_(trace), run_trial_(run_trial) {}

  ReductionResult reduction;

  /// Removes large groups first and then bisects, since a trial that passes is expensive.
  template <class GetKey>
  void remove_calls_by_key(GetKey get_key) {
    using Key = decltype(get_key(size_t{}));
    std::set<Key> all_keys;
    for (const size_t call : reduction.program.calls) all_keys.insert(get_key(call));
    const auto make_exclusion_filter = [&](std::span<const Key> keys) {
      return [&, keys](size_t call) {
        return call == trace_.fatal_call_index || !std::ranges::binary_search(keys, get_key(call));
      };
    };
    std::vector<Key> keys;
    std::ranges::copy_if(all_keys, std::back_inserter(keys), [&](const Key& key) {
      return make_candidate(make_exclusion_filter({&key, 1})).has_value();
    });
    for (std::vector<std::span<const Key>> parts{keys}; !parts.empty() && reduction.is_complete;) {
      const std::span<const Key> part = parts.back();
      parts.pop_back();
      if (try_reduction(make_exclusion_filter(part)) || part.size() < 2) continue;
      parts.push_back(part.subspan(part.size() / 2));
      parts.push_back(part.first(part.size() / 2));
    }
  }

  void shorten_history() {
    // Calls after the fatal one exist only if they come from a passing run.
    try_reduction([&](size_t call) { return call <= trace_.fatal_call_index.value_or(call); });
    for (size_t count = reduction.program.calls.size() / 2; count > 0; count /= 2) {
      const std::vector<size_t>& calls = reduction.program.calls;
      const size_t first = calls[calls.size() - std::min(count, calls.size())];
      const CallSelection recent_calls =
          select_last_calls(trace_, trace_.calls.size() - first, analysis::UnusedObjects::dropped);
      const auto is_recent = [&](size_t call) { return recent_calls[call]; };
      if (make_candidate(is_recent) && !try_reduction(is_recent)) return;
    }
  }

 private:
  /// Returns `std::nullopt` if the program would not be smaller, or would lose the fatal call.
  std::optional<GeneratedProgram> make_candidate(const std::function<bool(size_t)>& is_kept) const {
    CallSelection selection = reduction.program.selection;
    for (size_t call = 0; call < selection.size(); ++call) selection[call] = selection[call] && is_kept(call);
    GeneratedProgram program = generate_program(trace_, std::move(selection), KernelMode::stub);
    const auto has_fatal = [&](const GeneratedProgram& checked_program) {
      return trace_.fatal_call_index &&
             std::ranges::binary_search(checked_program.calls, *trace_.fatal_call_index);
    };
    const bool is_useful = !program.calls.empty() && program.calls.size() < reduction.program.calls.size() &&
                           has_fatal(program) == has_fatal(reduction.program);
    return is_useful ? std::optional(std::move(program)) : std::nullopt;
  }

  bool try_reduction(const std::function<bool(size_t)>& is_kept) {
    std::optional<GeneratedProgram> program = reduction.is_complete ? make_candidate(is_kept) : std::nullopt;
    if (!program || !tried_sources_.insert(program->source).second) return false;
    const ReductionTrialResult trial_result = run_trial_(*program);
    reduction.is_complete = trial_result != ReductionTrialResult::budget_exhausted;
    if (trial_result == ReductionTrialResult::still_fails) reduction.program = std::move(*program);
    return trial_result == ReductionTrialResult::still_fails;
  }

  const CallTrace& trace_;
  const std::function<ReductionTrialResult(const GeneratedProgram&)>& run_trial_;
  std::set<std::string> tried_sources_;
};

}  // namespace

ReductionResult reduce_program(
    const CallTrace& trace, GeneratedProgram program,
    const std::function<ReductionTrialResult(const GeneratedProgram&)>& run_trial) {
  ProgramReducer reducer(trace, std::move(program), run_trial);
  reducer.remove_calls_by_key([&](size_t call) { return trace.thread_indexes[call]; });
  reducer.shorten_history();
  reducer.remove_calls_by_key([&](size_t call) {
    return std::pair(trace.thread_indexes[call], std::string(trace.calls[call].name));
  });
  return std::move(reducer.reduction);
}

}  // namespace hangtrap::reproducer
