#pragma once

#include "evidence/output_directory.hpp"

namespace hangtrap::reports {

/// One of the campaigns from which a `ReportData` is loaded.
struct CampaignSource {
  OutputDirectory directory;
  Campaign campaign;
  PostRunState post_run_state;
  /// Prefix of this campaign's file paths in the report.
  std::string path_prefix;
  bool has_damaged_post_run_state = false;

  std::string get_report_path(const std::string& file) const {
    return path_prefix + file.substr(directory.get_path().size() + 1);
  }
};

/// Returns the campaigns sorted by start time. Throws unless all have the same command and configurations.
std::vector<CampaignSource> load_campaign_sources(const std::vector<OutputDirectory>& directories);

}  // namespace hangtrap::reports
