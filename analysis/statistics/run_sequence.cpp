#include "analysis/statistics/run_sequence.hpp"

namespace hangtrap::analysis {
namespace {

constexpr size_t max_preceding_run_count = 5;
constexpr size_t max_pending_run_count = 20'000;

}  // namespace

void RunSequence::process_entry(const Entry& entry) {
  const RunSummary& run = entry.run;
  next_run_number_ = std::max(next_run_number_, run.number + 1);
  if (entry.failed || run.outcome == Outcome::pass)
    pattern_detector_.add_run(run.number, run.configuration, entry.failed);
  if (entry.is_example) {
    std::ranges::copy_if(recent_runs_, std::back_inserter(preceding_runs_[run.number]),
                         [&](const RunSummary& recent_run) { return recent_run.number < run.number; });
  }
  if (recent_runs_.size() == max_preceding_run_count) recent_runs_.pop_front();
  recent_runs_.push_back(run);
}

void RunSequence::add_run(const Run& run, bool is_example) {
  const Entry entry{{run.number, run.configuration, run.outcome}, is_failure(run), is_example};
  run.number <= next_run_number_ ? process_entry(entry) : void(pending_runs_.emplace(run.number, entry));
  while (!pending_runs_.empty() &&
         (pending_runs_.begin()->first <= next_run_number_ || pending_runs_.size() > max_pending_run_count))
    process_entry(pending_runs_.extract(pending_runs_.begin()).mapped());
}

void RunSequence::flush() {
  for (const auto& entry : std::exchange(pending_runs_, {})) process_entry(entry.second);
}

}  // namespace hangtrap::analysis
