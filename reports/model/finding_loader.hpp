#pragma once

#include "reports/model/campaign_sources.hpp"
#include "reports/model/report_data.hpp"

namespace hangtrap::reports {

Snapshot load_diagnosed_snapshot(const std::string& file);

/// Returns the details of `finding`. If `load_files`, also loads the files of its first run that has an
/// intact snapshot. A damaged file is added to `missing_evidence`.
FindingDetails load_finding_details(const std::vector<CampaignSource>& sources,
                                    const analysis::Finding& finding,
                                    std::vector<MissingEvidence>& missing_evidence, bool load_files);

}  // namespace hangtrap::reports
