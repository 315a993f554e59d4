// The core files of a run with --save-core.
#include "harness/cores/core_saving.hpp"
#include "harness/run/supervised_run.hpp"

namespace hangtrap::harness {

void SupervisedRun::save_cores(Snapshot& snapshot) {
  const Plan& plan = campaign_context_.plan;
  if (!plan.save_core) return;
  // An earlier crash of this run is no longer its finding, and can have the same signature.
  discard_unused_cores();
  // Saving would delay the crashed process in every passing run.
  if (snapshot.crash && snapshot.crash->pid != pid_ &&
      job_context_.survived_crash_signatures.contains(snapshot.diagnosis->signature))
    return snapshot.missing_evidence.push_back(
        {"a core file", "an earlier run passed despite the same crash"});
  executor_.run_while_draining_output([&] {
    save_finding_cores(snapshot, job_context_.supervisor->make_target(), job_context_.symbolizer,
                       campaign_context_.output_directory, plan.core_size_limit,
                       !plan.keep && !snapshot.crash);
  });
  std::ranges::copy(snapshot.saved_cores, std::back_inserter(saved_cores_));
}

void SupervisedRun::discard_unused_cores() {
  std::erase_if(saved_cores_, [&](const SystemText& file) {
    return snapshot_ && std::ranges::count(snapshot_->saved_cores, file) != 0;
  });
  if (run_.outcome == Outcome::pass && crash_)
    job_context_.survived_crash_signatures.insert(crash_->diagnosis->signature);
  if (!saved_cores_.empty())
    remove_finding_cores(std::exchange(saved_cores_, {}), campaign_context_.output_directory);
}

}  // namespace hangtrap::harness
