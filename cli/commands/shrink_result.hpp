#pragma once

#include "harness/shrink/campaign_shrinker.hpp"
#include "reproducer/reproducer_builder.hpp"

namespace hangtrap::cli {

/// Formats `settings` as "devices=2 env.A=1", with secret values masked.
std::string format_shrink_settings(const std::vector<harness::Assignment>& settings);

std::string render_shrink_result_text(const harness::ShrinkResult& result);
std::string render_shrink_result_json(const harness::ShrinkResult& result,
                                      const harness::ShrinkTarget& target,
                                      const std::optional<reproducer::ReproducerJson>& reproducer_json,
                                      const reports::FindingDetails& finding);

}  // namespace hangtrap::cli
