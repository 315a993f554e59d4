#pragma once

#include "reproducer/codegen/program_generator.hpp"
#include "reproducer/reproducer_builder.hpp"

namespace hangtrap::reproducer {

/// Generates a reproducer from the recorded API calls of a run. Verification and shrinking run it as a
/// campaign, and store their result beside the recording for later commands.
class RecordingReproducerBuilder final : public ReproducerBuilder {
 public:
  /// `finding` is an element of `report_data`; both must outlive the builder. Starts from the calls that an
  /// earlier `shrink_program` selected, if any. Throws if no program can be generated from the recording.
  RecordingReproducerBuilder(hangtrap::OutputDirectory input_directory,
                             const reports::ReportData& report_data, const reports::FindingDetails& finding,
                             KernelMode kernel_mode);

  std::vector<NamedFile> generate_files() const override;
  std::optional<Verification> get_verification() const override;

  /// Removes calls while the failure persists. Calls `report_progress` before each trial.
  void shrink_program(TrialRunner& runner, Duration time_limit,
                      const std::function<void(const std::string&)>& report_progress);

 private:
  void run_verification(const std::string& output_directory, const VerificationOptions& options) override;
  void describe_contents(reports::TextWriter& writer) const override;
  ReproducerJson build_program_json() const override;
  const ReproducerTrial* get_campaign_trial() const override { return trial_ ? &*trial_ : nullptr; }

  std::vector<NamedFile> generate_program_files(const GeneratedProgram& program) const;
  /// `request` supplies the directory and the limits. A stop reason other than `done` rules out more trials.
  std::pair<ReproducerTrial, StopReason> run_trial(TrialRunner& runner, const GeneratedProgram& program,
                                                   TrialRequest request) const;
  bool is_same_failure(const reports::FindingDetails& trial_finding, const GeneratedProgram& program) const;
  bool waits_for_unset_event() const;
  std::string format_trial_summary(const ReproducerTrial& trial) const;
  std::string get_trial_file() const;
  void store_trial(ReproducerTrial trial);

  hangtrap::OutputDirectory input_directory_;
  const reports::FindingDetails& finding_;
  FailureConditions conditions_;
  KernelMode kernel_mode_;
  CallTrace call_trace_;
  GeneratedProgram program_;
  std::optional<ReproducerTrial> trial_;
  /// Empty unless `shrink_program` has run.
  std::string shrink_summary_;
};

}  // namespace hangtrap::reproducer
