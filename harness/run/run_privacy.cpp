#include "harness/run/run_privacy.hpp"

namespace hangtrap::harness {

void protect_private_text(Run& run, const analysis::KnownSecrets& secrets, analysis::PrivateValues& values,
                          const std::vector<std::string>& environment) {
  secrets.mask(run.exception_message);
  secrets.mask(run.message);
  secrets.mask(run.test);
  for (OutputMatch& match : run.matches) secrets.mask(match.line);
  if (run.phase) secrets.mask(run.phase->name);

  std::vector<std::string_view> texts{run.exception_message, run.test};
  if (run.failure_location) texts.emplace_back(run.failure_location->file);
  if (run.phase) texts.emplace_back(run.phase->name);
  for (const OutputMatch& match : run.matches) texts.insert(texts.end(), {match.test, match.line});
  texts.insert(texts.end(), run.orphaned_processes.begin(), run.orphaned_processes.end());
  if (std::ranges::all_of(texts, &std::string_view::empty)) return;
  values.add_environment(environment);
  for (const std::string_view text : texts) values.find_in(text, run.private_values);
}

}  // namespace hangtrap::harness
