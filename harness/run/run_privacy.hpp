#pragma once

#include "analysis/redaction/private_values.hpp"
#include "analysis/redaction/secrets.hpp"
#include "evidence/campaign.hpp"

namespace hangtrap::harness {

/// Masks the secrets in the text fields of `run`, and records the private values that occur in them. Call it
/// before `run` is stored. `environment` is that of the run's command.
void protect_private_text(Run& run, const analysis::KnownSecrets& secrets, analysis::PrivateValues& values,
                          const std::vector<std::string>& environment);

}  // namespace hangtrap::harness
