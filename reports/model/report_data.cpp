#include "reports/model/report_data.hpp"

#include "analysis/diagnosis/queue_diagnosis.hpp"
#include "evidence/journal_reader.hpp"
#include "evidence/json.hpp"
#include "evidence/partial_dumps.hpp"
#include "evidence/watched_job.hpp"
#include "os/files/file_io.hpp"
#include "reports/model/chaos_statistics.hpp"
#include "reports/model/finding_loader.hpp"

namespace hangtrap::reports {
namespace {

constexpr size_t max_loaded_snapshot_count = 100;

/// Derives hints from the libraries in `snapshot`, or from `first_run_modules` if `snapshot` is null.
std::vector<analysis::Hint> collect_hints(const Snapshot* snapshot,
                                          const std::vector<Module>& first_run_modules,
                                          const SystemState& state,
                                          const std::vector<Variable>& first_run_variables) {
  std::vector<analysis::Hint> hints;
  const auto add = [&](const std::vector<Module>& modules, const std::vector<Variable>& variables) {
    for (const auto& found : {analysis::find_missing_code(modules, state.devices, variables),
                              analysis::find_mixed_runtimes(modules)}) {
      for (const analysis::Hint& hint : found) {
        const auto is_duplicate = [&](const analysis::Hint& existing) {
          return existing.libraries == hint.libraries && existing.isa == hint.isa;
        };
        if (std::ranges::none_of(hints, is_duplicate)) hints.push_back(hint);
      }
    }
  };
  if (snapshot == nullptr) add(first_run_modules, first_run_variables);
  for (size_t index = 0; snapshot != nullptr && index < snapshot->get_processes().size(); ++index)
    add(snapshot->get_processes()[index].modules, snapshot->get_processes()[index].environment);
  return hints;
}

/// Marks the partial ones of `dumps`, and makes their paths relative to the report.
std::vector<DriverDump> resolve_dumps(const CampaignSource& source, std::vector<DriverDump> dumps,
                                      ReportData& report_data) {
  mark_partial_dumps(dumps, source.directory.get_path(), report_data.missing_evidence);
  for (DriverDump& dump : dumps) dump.file.insert(0, dump.file.empty() ? "" : source.path_prefix);
  return dumps;
}

void read_journals(const std::vector<CampaignSource>& sources, analysis::CampaignStatistics& statistics,
                   ReportData& report_data) {
  const size_t configuration_count = sources.front().campaign.configurations.size();
  analysis::HardwareStatistics hardware_statistics(configuration_count);
  Identity identity;
  // Each run can add its own values, which would be too many to merge one run at a time into `identity`.
  std::set<std::string> private_values;
  const auto stopped_early = [](const std::optional<SessionResult>& session_result) {
    return session_result && (session_result->stop_reason == StopReason::gpu_unresponsive ||
                              session_result->stop_reason == StopReason::disk_full ||
                              session_result->stop_reason == StopReason::error);
  };
  for (uint32_t index = 0; index < sources.size(); ++index) {
    merge_identity(identity, sources[index].campaign.identity);
    std::vector<CampaignSession> sessions = list_sessions(sources[index].directory);
    check_journals_exist(sources[index].directory, sessions, report_data.missing_evidence);
    for (CampaignSession& session : sessions) {
      if (session.number == 1) set_gpu_info(session.header, sources[index].campaign.state);
      hardware_statistics.select_hardware(session.header);
      // The stalls of a watched job are reported while its only run is still active.
      const bool is_active_job = session.is_live && is_watched_job(sources[index].campaign);
      CampaignSession readable_session = session;
      readable_session.is_live = session.is_live && !is_active_job;
      const auto add = [&](Run& run) {
        if (is_active_job && run.outcome == Outcome::lost) run.outcome = Outcome::interrupted;
        run.node = session.header.node;
        run.source = index;
        private_values.insert(run.private_values.begin(), run.private_values.end());
        add_chaos_run(report_data, run);
        // Groups of hardware get one rate each, which must not mix provoked and natural runs.
        const bool is_pooled = !run.chaos || !has_mixed_chaos(sources[index].campaign.configurations);
        if (!is_pooled) run.gpus.clear();
        statistics.add_run(run);
        if (is_pooled) hardware_statistics.add_run(run);
      };
      for_each_run(sources[index].directory, readable_session, configuration_count, add,
                   report_data.missing_evidence);
      merge_identity(identity, session.header.identity);
    }
    if (sessions.empty()) continue;
    report_data.is_running = report_data.is_running || sessions.back().is_live;
    if (stopped_early(report_data.session_result) ||
        (report_data.session_result && report_data.session_result->stop_reason != StopReason::done &&
         !stopped_early(sessions.back().result)))
      continue;
    report_data.session_result = sessions.back().result;
    report_data.stopped_node = sessions.back().header.node;
    report_data.post_run_state.unresponsive_gpu_events =
        sources[index].post_run_state.unresponsive_gpu_events;
  }
  report_data.hardware_groups = hardware_statistics.list_groups();
  report_data.hardware_effects = hardware_statistics.find_group_effects();
  identity.private_values.insert(identity.private_values.end(), private_values.begin(), private_values.end());
  report_data.campaign = Campaign{.identity = std::move(identity)};
}

/// Call after `read_journals`, which collects the identity and the unresponsive-GPU events.
void copy_machine_state(const std::vector<CampaignSource>& sources, size_t source_index,
                        ReportData& report_data) {
  const CampaignSource& source = sources[source_index];
  Identity identity = std::move(report_data.campaign->identity);
  report_data.campaign = source.campaign;
  report_data.campaign->identity = std::move(identity);
  report_data.campaign->state.dumps = resolve_dumps(source, source.campaign.state.dumps, report_data);
  const PostRunState& source_state = source.post_run_state;
  report_data.post_run_state.libraries = source_state.libraries;
  report_data.post_run_state.loaded_library_indexes = source_state.loaded_library_indexes;
  for (const CampaignSource& other_source : sources) {
    if (other_source.has_damaged_post_run_state)
      add_missing_evidence(report_data.missing_evidence,
                           {"the first run's libraries", "aftermath.json is damaged"});
    add_dumps(report_data.post_run_state.dumps,
              resolve_dumps(other_source, other_source.post_run_state.dumps, report_data));
    std::ranges::copy(other_source.post_run_state.memory_leaks,
                      std::back_inserter(report_data.post_run_state.memory_leaks));
  }
  // Check each configuration separately, since a campaign may vary the runtime installation intentionally.
  for (size_t index = 0; index < source.campaign.configurations.size() && report_data.hints.empty(); ++index)
    report_data.hints = analysis::find_mixed_runtimes(source_state.get_libraries(index));
}

}  // namespace

ReportData make_snapshot_report_data(Snapshot snapshot) {
  ReportData report_data;
  if (!snapshot.diagnosis->is_working()) report_data.hints = collect_hints(&snapshot, {}, snapshot.state, {});
  report_data.post_run_state.dumps = snapshot.state.dumps;
  report_data.snapshot = std::move(snapshot);
  return report_data;
}

ReportData load_report_data(const OutputDirectory& directory) {
  if (!directory.list_campaign_directories().empty()) return load_report_data(std::vector{directory});
  Snapshot snapshot = load_diagnosed_snapshot(directory.get_snapshot_path());
  mark_partial_dumps(snapshot.state.dumps, directory.get_path(), snapshot.missing_evidence);
  return make_snapshot_report_data(std::move(snapshot));
}

ReportData load_report_data(const std::vector<OutputDirectory>& directories) {
  const std::vector<CampaignSource> sources = load_campaign_sources(directories);
  const std::vector<Configuration>& configurations = sources.front().campaign.configurations;
  ReportData report_data;
  analysis::CampaignStatistics statistics(configurations);
  read_journals(sources, statistics, report_data);
  const std::vector<analysis::Finding> findings = statistics.list_findings();
  copy_machine_state(sources, findings.empty() ? 0 : findings.front().get_example_run().source, report_data);
  report_data.results = statistics.get_results();
  report_data.results_by_gpus = statistics.get_gpu_results();
  report_data.effects = find_unmixed_effects(configurations, report_data.results);
  // With many directories, one of them would show an order pattern by chance. Chaos creates one, since it
  // repeats the delays of a failed run.
  if (sources.size() == 1 && !report_data.delayed_run_count)
    report_data.order_patterns = statistics.flush_sequence(0).find_patterns();
  report_data.timeline = statistics.get_timeline();
  report_data.run_count = statistics.get_run_count();
  for (const Outcome outcome : list_enumerators<Outcome>())
    report_data.outcomes.push_back({outcome, statistics.count_outcome(outcome)});
  report_data.rate = statistics.get_rate();
  for (const analysis::Finding& finding : findings) {
    report_data.findings.push_back(
        load_finding_details(sources, finding, report_data.missing_evidence,
                             report_data.findings.size() < max_loaded_snapshot_count));
    FindingDetails& details = report_data.findings.back();
    details.preceding_runs =
        statistics.flush_sequence(details.run.source).get_preceding_runs(details.run.number);
    std::ranges::sort(details.run_numbers);
    details.possible_false_positive_count = statistics.count_doubtful_verdicts(finding);
    const CampaignSource& source = sources[details.run.source];
    details.hints =
        collect_hints(details.snapshot ? &*details.snapshot : nullptr,
                      source.post_run_state.get_libraries(details.run.configuration), source.campaign.state,
                      source.campaign.configurations[details.run.configuration].environment);
    if (details.snapshot)
      add_dumps(report_data.post_run_state.dumps,
                resolve_dumps(source, details.snapshot->state.dumps, report_data));
  }
  for (const analysis::Finding& stall : statistics.list_stalls()) {
    report_data.stalls.push_back(load_finding_details(sources, stall, report_data.missing_evidence,
                                                      report_data.stalls.size() < max_loaded_snapshot_count));
  }
  if (statistics.get_survived_crashes().count != 0)
    report_data.passes_with_crashes =
        load_finding_details(sources, statistics.get_survived_crashes(), report_data.missing_evidence, true);
  if (statistics.get_passes_with_kernel_events().count != 0)
    report_data.passes_with_kernel_errors = load_finding_details(
        sources, statistics.get_passes_with_kernel_events(), report_data.missing_evidence, true);
  for (const auto& [configuration, run] : statistics.get_first_passes()) {
    const CampaignSource& source = sources[run.source];
    if (const std::string file = source.directory.get_recording_path(run); ::access(file.c_str(), F_OK) == 0)
      report_data.recorded_passes.push_back({.run = run,
                                             .recording_file = SystemText(source.get_report_path(file)),
                                             .subdirectory = SystemText(source.path_prefix)});
  }
  add_dumps(report_data.post_run_state.dumps, report_data.get_system_state().dumps);
  for (DriverDump& dump : report_data.post_run_state.dumps)
    dump.is_preexisting =
        std::ranges::count(report_data.get_system_state().dumps, dump.file, &DriverDump::file) != 0;
  if (std::ranges::count(report_data.hardware_groups, analysis::HardwareGroupKind::node,
                         &analysis::HardwareGroup::kind) == 0) {
    for (auto* finding_list : {&report_data.findings, &report_data.stalls}) {
      for (FindingDetails& finding : *finding_list) finding.node_counts.clear();
    }
    report_data.stopped_node.clear();
    for (analysis::GpuResult& gpu_result : report_data.results_by_gpus) gpu_result.node.clear();
  }
  report_data.leaked_process_names = statistics.get_orphan_process_names();
  report_data.process_leak_run_count = statistics.get_orphaning_run_count();
  report_data.suspended_run_count = statistics.get_stopped_run_count();
  report_data.unkillable_pids = statistics.get_unkillable_pids();
  report_data.kept_alive_pid = statistics.get_kept_alive_pid();
  if (!report_data.findings.empty())
    report_data.missing_evidence.insert(report_data.missing_evidence.end(),
                                        report_data.get_system_state().missing_evidence.begin(),
                                        report_data.get_system_state().missing_evidence.end());
  for (const MissingEvidence& missing_item : statistics.get_missing_evidence())
    add_missing_evidence(report_data.missing_evidence, missing_item);
  return report_data;
}

ConfigurationRunCount find_worst_configuration(const ReportData& report_data, const FindingDetails& finding) {
  if (finding.configuration_counts.empty())
    throw std::runtime_error("the evidence is damaged: a finding has no runs");
  return std::ranges::max(finding.configuration_counts, {}, [&](const ConfigurationRunCount& entry) {
    return analysis::FailureRate{entry.run_count, report_data.results.at(entry.configuration).rate.run_count}
        .get_confidence_interval()
        .first;
  });
}

const Snapshot* ReportData::get_primary_snapshot() const {
  const std::optional<Snapshot>& primary = findings.empty() ? snapshot : findings.front().snapshot;
  return primary ? &*primary : nullptr;
}

Attribution ReportData::get_primary_attribution() const {
  return !findings.empty() ? findings.front().attribution
         : snapshot        ? snapshot->diagnosis->attribution
                           : Attribution::unknown;
}

size_t ReportData::get_primary_configuration() const {
  return findings.empty() ? 0 : find_worst_configuration(*this, findings.front()).configuration;
}

bool is_caused_by_unset_event(const FindingDetails& finding) {
  // The calls also show a thread that waits for the event itself, with no queue in between.
  return finding.attribution == Attribution::application &&
         ((finding.calls && finding.calls->waits_for_unset_event) ||
          (finding.snapshot && analysis::waits_for_unset_user_event(finding.snapshot->diagnosis.value())));
}

void for_each_snapshot(ReportData& report_data, const std::function<void(Snapshot&)>& visit) {
  const auto visit_finding = [&](FindingDetails& finding) {
    if (finding.snapshot) visit(*finding.snapshot);
    if (finding.earlier_crash) visit(*finding.earlier_crash);
  };
  if (report_data.snapshot) visit(*report_data.snapshot);
  std::ranges::for_each(report_data.findings, visit_finding);
  std::ranges::for_each(report_data.stalls, visit_finding);
  if (report_data.passes_with_crashes) visit_finding(*report_data.passes_with_crashes);
  if (report_data.passes_with_kernel_errors) visit_finding(*report_data.passes_with_kernel_errors);
}

}  // namespace hangtrap::reports
