#include "reproducer/reproducer_builder.hpp"

#include "evidence/decision_log.hpp"
#include "os/files/file_io.hpp"

namespace hangtrap::reproducer {

void ReproducerBuilder::write_and_verify(const std::string& output_directory,
                                         const std::optional<VerificationOptions>& verification_options) {
  const std::vector<NamedFile> initial_files = generate_files();
  write_files(initial_files, output_directory);
  if (!verification_options) return;
  log_decision("verify", "verifying {} with a time limit of {}", output_directory,
               hangtrap::format_duration(verification_options->time_limit));
  run_verification(output_directory, *verification_options);
  log_decision("verify", "{}", get_verification().value().summary);
  const std::vector<NamedFile> final_files = generate_files();
  for (size_t index = 0; index < final_files.size(); ++index) {
    const NamedFile& file = final_files[index];
    if (file.content != initial_files.at(index).content)
      os::replace_file(output_directory + '/' + file.name, file.content);
  }
}

void ReproducerBuilder::write_summary(reports::TextWriter& writer) const {
  describe_contents(writer);
  const std::optional<Verification> verification = get_verification();
  if (!verification) return;
  const ReproducerTrial* trial = get_campaign_trial();
  writer.write_line("  " + verification->summary,
                    trial != nullptr ? reports::Emphasis::bold : reports::Emphasis::none);
  if (trial != nullptr) writer.write_line("  Verification runs: " + trial->directory);
}

ReproducerJson ReproducerBuilder::build_json() const {
  ReproducerJson json = build_program_json();
  if (const std::optional<Verification> verification = get_verification()) {
    json.verified = verification->is_verified;
    json.result = JsonString{verification->result};
  }
  if (const ReproducerTrial* trial = get_campaign_trial()) {
    json.runs = trial->run_count;
    json.same = trial->same_failure_count;
    json.different = trial->different_failure_count;
    json.campaign = trial->directory;
  }
  return json;
}

FailureConditions get_failure_conditions(const reports::ReportData& report_data,
                                         const reports::FindingDetails& finding, uint32_t configuration_index,
                                         Duration default_stall_timeout) {
  const auto& verdict = finding.run.verdict;
  const uint64_t run_count = report_data.results.at(configuration_index).rate.run_count;
  return {report_data.campaign->configurations.at(configuration_index),
          finding.run.outcome == Outcome::pass ? run_count
                                               : finding.get_count_in_configuration(configuration_index),
          run_count,
          verdict && verdict->is_no_progress_timeout() ? std::max<Duration>(verdict->timeout, 1s)
                                                       : default_stall_timeout};
}

}  // namespace hangtrap::reproducer
