#pragma once

#include "reports/model/report_data.hpp"

// A bundle contains its redacted `ReportData`, so that `report` and `compare` can read it on another machine.
namespace hangtrap::reports {

constexpr const char* evidence_file_name = "evidence.json";
constexpr const char* checksums_file_name = "SHA256SUMS";

std::string serialize_report_data(const ReportData& report_data);

/// Returns true if `path` is a regular file, taken to be a zip, or a directory with an extracted bundle.
bool is_bundle(const std::string& path);
/// Throws if the bundle is damaged, too large or in a newer format.
ReportData read_bundle(const std::string& path);

}  // namespace hangtrap::reports
