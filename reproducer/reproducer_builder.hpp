#pragma once

#include <functional>
#include <memory>

#include "evidence/json_writer.hpp"
#include "reports/model/report_data.hpp"
#include "reports/text/text_writer.hpp"
#include "reproducer/codegen/shell_scripts.hpp"
#include "reproducer/trial_runner.hpp"

namespace hangtrap::reproducer {

struct VerificationOptions {
  /// Empty selects a count from the failure rate. Only the reproducer of a recording accepts a value.
  std::optional<uint64_t> run_count;
  Duration time_limit{};
  /// Called only for a reproducer that runs as a campaign. The runner is destroyed when that has ended.
  std::function<std::unique_ptr<TrialRunner>()> create_trial_runner;
};

struct Verification {
  /// Whether the reproducer behaved as the original program did.
  bool is_verified = false;
  /// The sentence for the terminal and the bundle.
  std::string summary;
  /// The value of the JSON key "result".
  std::string result;
};

/// The JSON result. A member that does not apply is empty, and is omitted.
struct ReproducerJson {
  /// Set only at the top level of a document. `reproducer` is the output directory.
  std::optional<int> format;
  std::string reproducer;
  /// Set only for a recording.
  std::optional<size_t> lines;
  std::optional<size_t> calls;
  std::optional<size_t> threads;
  std::optional<std::vector<std::string>> left_out;
  std::optional<std::vector<std::string>> changed;
  std::optional<bool> real_kernels;
  std::string shrinking;
  /// Set only after a verification.
  std::optional<bool> verified;
  std::optional<JsonString> result;
  /// Set only after a verification that ran as a campaign.
  std::optional<uint64_t> runs;
  std::optional<uint64_t> same;
  std::optional<uint64_t> different;
  std::string campaign;
};
BOOST_DESCRIBE_STRUCT(ReproducerJson, (),
                      (format, reproducer, lines, calls, threads, left_out, changed, real_kernels, shrinking,
                       verified, result, runs, same, different, campaign))

/// Writes, verifies and describes the reproducer of one finding. A subclass generates it from a scenario or
/// from a recording.
class ReproducerBuilder {
 public:
  ReproducerBuilder() = default;
  ReproducerBuilder(const ReproducerBuilder&) = delete;
  virtual ~ReproducerBuilder() = default;

  virtual std::vector<NamedFile> generate_files() const = 0;
  /// Returns `std::nullopt` if the reproducer has never been run.
  virtual std::optional<Verification> get_verification() const = 0;

  /// Writes the files to `output_directory`, which must be new or empty. With `verification_options`, then
  /// runs the reproducer and updates the files that state the result.
  void write_and_verify(const std::string& output_directory,
                        const std::optional<VerificationOptions>& verification_options);

  void write_summary(reports::TextWriter& writer) const;
  ReproducerJson build_json() const;

 private:
  /// Runs the reproducer and sets the result of `get_verification`.
  virtual void run_verification(const std::string& output_directory, const VerificationOptions& options) = 0;
  virtual void describe_contents(reports::TextWriter& writer) const = 0;
  /// Returns the members that describe the generated program.
  virtual ReproducerJson build_program_json() const { return {}; }
  /// Returns null unless the last verification ran as a campaign.
  virtual const ReproducerTrial* get_campaign_trial() const { return nullptr; }
};

/// Returns the conditions of `finding` in the configuration at `configuration_index`. `default_stall_timeout`
/// applies if no hang timeout terminated its run.
FailureConditions get_failure_conditions(const reports::ReportData& report_data,
                                         const reports::FindingDetails& finding, uint32_t configuration_index,
                                         Duration default_stall_timeout);

}  // namespace hangtrap::reproducer
