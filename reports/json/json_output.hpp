#pragma once

#include "evidence/scenario.hpp"
#include "reports/model/report_data.hpp"

// The output of --json, one line per document. docs/json.md lists the keys.
namespace hangtrap::reports {

/// Pairs of top-level key, such as "folder", and path.
using NamedPaths = std::vector<std::pair<std::string, std::string>>;

std::string render_snapshot_json(const Snapshot& snapshot, const NamedPaths& paths = {},
                                 const std::vector<analysis::Hint>& hints = {});
std::string render_report_json(const ReportData& report_data, const NamedPaths& paths = {});
std::string render_scenarios_json(const std::vector<Scenario>& scenarios,
                                  const std::vector<ScenarioAvailability>& availability);
std::string render_doctor_json(const SystemState& state, const std::vector<EvidenceAccess>& access);

}  // namespace hangtrap::reports
