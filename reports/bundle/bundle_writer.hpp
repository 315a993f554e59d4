#pragma once

#include <functional>

#include "analysis/redaction/redactor.hpp"
#include "evidence/named_file.hpp"
#include "reports/model/vendor_detection.hpp"

namespace hangtrap::reports {

struct BundledReproducer {
  std::vector<NamedFile> files;
  /// Result of verifying the reproducer; empty if it was not verified.
  std::string verification;
};

struct BundleOptions {
  std::string path;
  analysis::PrivacyLevel privacy = analysis::PrivacyLevel::standard;
  /// If unset, the vendor is inferred from the evidence.
  std::optional<Vendor> vendor;
  bool with_output = false;
  bool with_dumps = false;
  /// Paths of files to include without redaction.
  std::vector<std::string> added_paths;
  /// NAME=VALUE strings whose values are redacted in addition to those recorded at capture time.
  std::vector<std::string> environment;
  /// Called with the redacted report data.
  std::function<BundledReproducer(const ReportData&)> build_reproducer;
};

struct BundleManifest {
  std::vector<std::string> part_paths;
  std::optional<Vendor> vendor;
  std::string issue_draft_name;
  bool has_finding = false;
  std::vector<std::string> files;
  /// Lines of the summary that is printed for the user.
  std::vector<std::string> redaction_notes;
  std::vector<std::string> optional_content_notes;
  std::vector<std::string> unredacted_content_notes;
  /// Maps each placeholder to its original value. Not included in the zip.
  std::string placeholder_map;
};

/// Writes the redacted zip for a vendor.
BundleManifest write_bundle(const OutputDirectory& directory, ReportData report_data,
                            const analysis::Rules& rules, const BundleOptions& options);

}  // namespace hangtrap::reports
