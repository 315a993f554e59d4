#include "analysis/statistics/campaign_statistics.hpp"

#include "evidence/gpu_cores.hpp"

namespace hangtrap::analysis {
namespace {

constexpr size_t max_listed_entry_count = 20;
constexpr ptrdiff_t max_example_count = 5;
constexpr size_t max_finding_count = 1000;
constexpr size_t max_finding_match_count = 1000;

void add_example(std::vector<ExampleRun>& examples, const Run& run, std::optional<size_t> stall) {
  // The runs with the most complete evidence come first.
  const auto rank_losses = [](const Run& candidate) {
    return std::pair(has_loss(candidate.missing_evidence, EvidenceLoss::snapshot), lacks_gpu_core(candidate));
  };
  const auto position = std::ranges::find_if(
      examples, [&](const ExampleRun& example) { return rank_losses(example.run) > rank_losses(run); });
  if (position - examples.begin() >= max_example_count) return;
  // The finding has the matches of all runs.
  std::vector<OutputMatch>& matches = examples.insert(position, {run, stall})->run.matches;
  matches.resize(std::min<size_t>(matches.size(), 1));
  matches.shrink_to_fit();
  if (std::ssize(examples) > max_example_count) examples.pop_back();
}

Finding& add_to_finding(Finding& finding, const Run& run, std::optional<size_t> stall = {}) {
  ++finding.count;
  add_example(finding.examples, run, stall);
  if (finding.runs.size() < max_listed_entry_count && std::ranges::count(finding.runs, run.number) == 0)
    finding.runs.push_back(run.number);
  ++finding.by_configuration[run.configuration];
  ++finding.by_node[run.node];
  return finding;
}

void append_sorted_by_count(const std::map<std::string, Finding>& findings, std::vector<Finding>& list) {
  for (const auto& entry : findings) list.push_back(entry.second);
  std::ranges::sort(list, {}, [](const Finding& finding) {
    return std::pair(~finding.count, finding.get_example_run().number);
  });
}

}  // namespace

bool CampaignStatistics::add_failure(const Run& run) {
  const std::string key = get_enum_name(run.outcome) + run.signature;
  // Bounds memory use if all messages differ: findings beyond max_finding_count share one finding without a
  // signature.
  const bool is_over_limit = findings_.size() >= max_finding_count && !findings_.contains(key);
  Finding& finding = add_to_finding(findings_[is_over_limit ? get_enum_name(run.outcome) : key], run);
  for (size_t index = 0; is_over_limit && index < finding.examples.size(); ++index)
    finding.examples[index].run.signature.clear();
  if (run.verdict && run.verdict->reason == VerdictReason::known_signature) ++finding.early_termination_count;
  if (run.verdict && run.verdict->is_unconfirmed()) {
    ++finding.unconfirmed_count;
    finding.max_unconfirmed_duration =
        std::max(finding.max_unconfirmed_duration, run.max_no_progress_duration);
  }
  for (const OutputMatch& match : run.matches) {
    const std::pair<std::string, std::string> match_key{match.test, match.line};
    if (finding.matches.size() < max_finding_match_count || finding.matches.contains(match_key))
      finding.matches[match_key] += match.count;
  }
  return finding.count == 1;
}

bool CampaignStatistics::add_run(const Run& run) {
  ++run_count_;
  ++outcome_counts_[run.outcome];
  const FailureRate run_rate{is_failure(run) ? 1U : 0U,
                             has_result(run) && run.outcome != Outcome::skip ? 1U : 0U};
  rate_ += run_rate;
  if (!run.gpus.empty() && run_rate.run_count != 0) {
    const auto [entry_iterator, is_new] =
        gpu_result_indexes_.try_emplace({run.node, run.gpus}, gpu_results_.size());
    (is_new ? gpu_results_.emplace_back(GpuResult{run.gpus, {}, run.node})
            : gpu_results_[entry_iterator->second])
        .rate += run_rate;
  }
  results_[run.configuration].add_run(run);
  timeline_.add_run(run);
  const bool is_new = is_failure(run) && add_failure(run);
  sequences_.try_emplace(run.source, configurations_).first->second.add_run(run, is_new);
  for (size_t index = 0; index < run.stalls.size(); ++index) {
    const Stall& stall = run.stalls[index];
    Finding& finding = add_to_finding((stall.recovered ? recoveries_ : stalls_)[stall.signature], run, index);
    finding.max_stall_duration = std::max(finding.max_stall_duration, stall.duration);
  }
  if (run.outcome == Outcome::pass && !run.kernel_log.empty())
    add_to_finding(passes_with_kernel_events_, run);
  if (run.outcome == Outcome::pass) first_passes_.try_emplace(run.configuration, run);
  if (run.passed_despite_crash) add_to_finding(survived_crashes_, run);
  if (!run.orphaned_processes.empty()) ++orphaning_run_count_;
  for (const LabelText& name : run.orphaned_processes) {
    if (orphan_process_names_.size() < max_listed_entry_count &&
        std::ranges::count(orphan_process_names_, name) == 0)
      orphan_process_names_.push_back(name);
  }
  if (run.stopped_duration) ++stopped_run_count_;
  if (unkillable_pids_.size() < max_finding_count)
    unkillable_pids_.insert(unkillable_pids_.end(), run.unkillable_pids.begin(), run.unkillable_pids.end());
  if (run.kept_pid) kept_alive_pid_ = run.kept_pid;
  for (const MissingEvidence& missing : run.missing_evidence)
    add_missing_evidence(missing_evidence_, missing);
  return is_new;
}

const RunSequence& CampaignStatistics::flush_sequence(uint32_t source) {
  RunSequence& sequence = sequences_.try_emplace(source, configurations_).first->second;
  return sequence.flush(), sequence;
}

uint64_t CampaignStatistics::count_outcome(Outcome outcome) const {
  return outcome_counts_.contains(outcome) ? outcome_counts_.at(outcome) : 0;
}

std::vector<Finding> CampaignStatistics::list_findings() const {
  std::vector<Finding> list;
  append_sorted_by_count(findings_, list);
  return list;
}

std::vector<Finding> CampaignStatistics::list_stalls() const {
  std::vector<Finding> list;
  append_sorted_by_count(stalls_, list);
  append_sorted_by_count(recoveries_, list);
  return list;
}

uint64_t CampaignStatistics::count_doubtful_verdicts(const Finding& finding) const {
  return recoveries_.contains(finding.get_example_run().signature) ? finding.early_termination_count : 0;
}

}  // namespace hangtrap::analysis
