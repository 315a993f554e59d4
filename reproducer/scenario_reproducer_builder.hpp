#pragma once

#include "evidence/scenario.hpp"
#include "reproducer/reproducer_builder.hpp"

namespace hangtrap::reproducer {

/// Generates a reproducer from the sources of a built-in scenario. Verification runs its loop.sh, which needs
/// no stored plan and therefore also works for a bundle.
class ScenarioReproducerBuilder final : public ReproducerBuilder {
 public:
  /// `finding` is an element of `report_data` and must outlive the builder. File parameters are relative to
  /// `working_directory`; without one, no input file is read. Throws if `scenario` was not built.
  ScenarioReproducerBuilder(const reports::ReportData& report_data, const reports::FindingDetails& finding,
                            const Scenario& scenario, const std::string& source_directory,
                            const std::optional<std::string>& working_directory);

  std::vector<NamedFile> generate_files() const override { return files_; }
  std::optional<Verification> get_verification() const override { return verification_; }

 private:
  void run_verification(const std::string& output_directory, const VerificationOptions& options) override;
  void describe_contents(reports::TextWriter& writer) const override;

  const reports::FindingDetails& finding_;
  std::vector<NamedFile> files_;
  bool has_input_files_ = false;
  std::optional<Verification> verification_;
};

}  // namespace hangtrap::reproducer
