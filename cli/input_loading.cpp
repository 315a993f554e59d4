#include "cli/input_loading.hpp"
#include "evidence/decision_log.hpp"

#include <filesystem>

#include "evidence/quoting.hpp"
#include "harness/launchers/container_clients.hpp"
#include "harness/storage/session_recovery.hpp"
#include "os/files/file_io.hpp"
#include "os/files/stall_guard.hpp"
#include "os/text_fields.hpp"
#include "reports/bundle/bundle_evidence.hpp"

namespace hangtrap::cli {

namespace {

constexpr const char* built_in_rules =
#include "rules.toml.inc"
    ;

void recover_campaign_sessions(const std::vector<OutputDirectory>& directories) {
  const analysis::Rules rules = load_rules({});
  for (const OutputDirectory& directory : directories) {
    for (const OutputDirectory& campaign : directory.list_campaign_directories())
      harness::recover_sessions(campaign, rules);
  }
}

}  // namespace

std::vector<std::string> list_rule_files(const std::vector<std::string>& option_files) {
  std::vector<std::string> files;
  const char* site_rule_paths = std::getenv("HANGTRAP_RULES");
  for (std::string_view remaining = site_rule_paths != nullptr ? site_rule_paths : ""; !remaining.empty();) {
    if (const std::string_view file = os::take_until(remaining, ':'); !file.empty()) files.emplace_back(file);
  }
  files.insert(files.end(), option_files.begin(), option_files.end());
  return files;
}

analysis::Rules load_rule_files(const std::vector<std::string>& files) {
  analysis::Rules rules;
  const auto add = [&](const std::string& path) {
    log_decision("input", "loading rules from {}", path);
    const std::string content = os::read_whole_file(path, 1 * os::MiB);
    // Most commands use few of the expressions. Only the unmodified built-in file is known to have no invalid
    // one.
    rules.add_file(content, path,
                   content == built_in_rules ? analysis::RegexCompilation::on_first_use
                                             : analysis::RegexCompilation::immediate);
  };
  add(os::get_installation_directory() + "/rules.toml");
  std::ranges::for_each(files, add);
  return rules;
}

analysis::Rules load_rules(const std::vector<std::string>& option_files) {
  return load_rule_files(list_rule_files(option_files));
}

reports::ReportData open_report_data(const std::string& path) {
  const os::StallGuard guard(path);
  if (reports::is_bundle(path)) {
    log_decision("input", "{} is a bundle", path);
    return reports::read_bundle(path);
  }
  const OutputDirectory directory = OutputDirectory::open(path);
  log_decision("input", "{} is an output directory", path);
  recover_campaign_sessions({directory});
  return reports::load_report_data(directory);
}

reports::ReportData open_report_data(const std::vector<std::string>& paths) {
  if (paths.size() == 1) return open_report_data(paths.front());
  const os::StallGuard guard(fmt::format("{}", fmt::join(paths, ", ")));
  std::vector<OutputDirectory> directories;
  for (const std::string& path : paths) {
    if (reports::is_bundle(path))
      throw std::runtime_error(path + " is a bundle, but only output directories of run can be merged");
    directories.push_back(OutputDirectory::open(path));
  }
  log_decision("input", "merging the output directories {}", fmt::join(paths, ", "));
  recover_campaign_sessions(directories);
  return reports::load_report_data(directories);
}

capture::CaptureTarget resolve_target(const std::vector<pid_t>& pids) {
  for (const pid_t process : pids) harness::reject_container_client(process);
  if (!pids.empty())
    log_decision("input", "selected processes {} and their descendants", fmt::join(pids, ", "));
  return capture::make_attach_target(pids, capture::TargetScope::with_descendants);
}

harness::CaptureOptions make_node_capture_options(const CaptureOptions& options, Duration window) {
  return {window, resolve_sysroot(options.sysroot), list_rule_files(options.rule_files),
          options.use_debuginfod, options.hosts};
}

const reports::FindingDetails& select_finding(const reports::ReportData& report_data,
                                              const FindingSelector& selector) {
  if (!report_data.campaign)
    throw std::runtime_error(selector.input_path + " contains a snapshot, not a campaign");
  if (report_data.findings.empty())
    throw std::runtime_error(report_data.rate.run_count == 0 ? "no run in " + selector.input_path +
                                                                   " has a result; hangtrap report shows why"
                                                             : "no run failed in " + selector.input_path);
  std::vector<std::string> known_signatures;
  for (const reports::FindingDetails& finding : report_data.findings) {
    if (selector.signature.empty() || finding.run.signature == selector.signature) {
      log_decision("input", "selected finding {} ({}, {} of {} runs) out of {}: {}", finding.run.signature,
                   get_enum_name(finding.run.outcome), finding.count, report_data.rate.run_count,
                   report_data.findings.size(),
                   selector.signature.empty() ? "it is the most frequent" : "it has the requested signature");
      return finding;
    }
    if (known_signatures.size() < 10) known_signatures.push_back(finding.run.signature);
  }
  throw std::runtime_error(fmt::format("no finding has the signature {}; {}", selector.signature,
                                       suggest_name(selector.signature, known_signatures)));
}

std::string resolve_sysroot(const std::string& path) {
  if (path.empty()) return {};
  std::error_code error;
  if (!std::filesystem::is_directory(path, error))
    throw std::runtime_error("--sysroot: " + path + " is not a directory");
  return std::filesystem::absolute(path);
}

analysis::Regex compile_progress_pattern(const std::string& pattern) {
  try {
    return pattern.empty() ? analysis::Regex() : analysis::Regex(pattern);
  } catch (const std::exception& error) {
    throw std::runtime_error(std::string("--progress: ") + error.what());
  }
}

}  // namespace hangtrap::cli
