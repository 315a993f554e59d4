#include "reports/json/json_output.hpp"

#include <array>

#include "evidence/json_writer.hpp"
#include "reports/text/finding_text.hpp"
#include "reports/text/next_steps.hpp"
#include "reports/text/statistics_text.hpp"
#include "reports/text/system_state_text.hpp"

namespace hangtrap::reports {
namespace {

template <class WriteMembers>
std::string format_document(const NamedPaths& paths, const WriteMembers& write_members) {
  return format_json_object([&](JsonWriter& json) {
    json.write_member("format", format_version);
    for (const auto& [key, path] : paths) json.write_key(key).write_value(path);
    write_members(json);
  });
}

void write_hints_member(JsonWriter& json, const std::vector<analysis::Hint>& hints) {
  json.write_key("hints").write_objects(hints, [&](const analysis::Hint& hint) {
    json.write_fields(hint);
    json.write_member("summary", to_string(hint));
  });
}

JsonWriter format_frame_members(const Process& process, const Frame& frame) {
  JsonWriter json;
  json.write_member("pc", frame.pc);
  json.write_member("function", frame.function);
  if (frame.module) {
    json.write_member("module", process.modules[*frame.module].path);
    json.write_member("offset", frame.offset);
    json.write_member("build_id", process.modules[*frame.module].build_id);
  }
  json.write_member("file", frame.file);
  json.write_member("line", frame.line);
  if (frame.origin != FrameOrigin::python) json.write_member("inlined", frame.inlined);
  if (frame.origin != FrameOrigin::unwound) json.write_member("origin", frame.origin);
  return json;
}

/// `frames` has the members of each of `process.frames`.
void write_thread_members(JsonWriter& json, const Process& process, const Thread& thread,
                          const std::vector<JsonWriter>& frames) {
  json.write_member("tid", thread.tid);
  json.write_member("name", thread.name);
  json.write_member("python_name", thread.python_name);
  json.write_member("is_daemon", thread.is_daemon);
  if (thread.holds_gil) json.write_member("holds_gil", true);
  json.write_member("state", thread.state);
  json.write_member("wchan", thread.wchan);
  if (thread.call) json.write_member("waiting_in", hangtrap::format_call(*thread.call));
  json.write_member("lock", thread.lock);
  if (!thread.kernel_frames.empty()) json.write_member("kernel_frames", thread.kernel_frames);

  struct PythonFrame {
    uint32_t index;
    size_t preceding_native_count;
  };
  std::vector<PythonFrame> python_frames;
  json.write_key("frames").write_array([&] {
    size_t native_count = 0;
    for (const uint32_t index : thread.stack) {
      if (process.frames[index].origin == FrameOrigin::python) {
        python_frames.push_back({index, native_count});
      } else {
        json.write_object([&] { json.copy_members(frames[index]); });
        ++native_count;
      }
    }
  });
  if (python_frames.empty()) return;
  json.write_key("python_frames").write_objects(python_frames, [&](const PythonFrame& frame) {
    json.copy_members(frames[frame.index]);
    json.write_member("before_frame", frame.preceding_native_count);
  });
}

void write_process_members(JsonWriter& json, const Process& process) {
  // Thousands of threads share a few frames, so each frame is formatted once.
  std::vector<JsonWriter> frames;
  frames.reserve(process.frames.size());
  for (const Frame& frame : process.frames) frames.push_back(format_frame_members(process, frame));

  json.write_member("pid", process.pid);
  json.write_member("parent", process.parent);
  json.write_member("rank", process.rank);
  json.write_member("node", process.node);
  json.write_member("name", process.name);
  json.write_member("executable", process.executable);
  json.write_member("arguments", process.arguments);
  json.write_member("environment", process.environment);
  json.write_member("test", process.test);
  json.write_member("gpu_files", process.gpu_files);
  json.write_member("limits", process.limits);
  json.write_member("modules", process.modules);
  json.write_key("threads").write_objects(
      process.threads, [&](const Thread& thread) { write_thread_members(json, process, thread, frames); });
  if (process.tasks.empty()) return;
  json.write_key("tasks").write_objects(process.tasks, [&](const AsyncTask& task) {
    json.write_member("name", task.name);
    if (task.tid != 0) json.write_member("tid", task.tid);
    json.write_member("awaited_tasks", task.awaited_tasks);
    json.write_key("python_frames").write_objects(task.stack, [&](uint32_t index) {
      json.copy_members(frames[index]);
    });
  });
}

void write_finding_members(JsonWriter& json, const ReportData& report, const FindingDetails& finding) {
  json.write_member("outcome", finding.run.outcome);
  const bool is_diagnosed = finding.snapshot && finding.snapshot->diagnosis;
  if (finding.stall || finding.run.outcome == Outcome::hang)
    json.write_member("kind", is_diagnosed ? finding.snapshot->diagnosis->kind : HangKind::unknown);
  json.write_member("tags", is_diagnosed ? finding.snapshot->diagnosis->tags : std::vector<HangTag>());
  json.write_member("attribution", finding.attribution);
  json.write_member("summary", format_summary(finding));
  json.write_member("signature", finding.stall ? finding.stall->signature : finding.run.signature);
  if (!finding.stall) {
    json.write_member("test", finding.run.test);
    json.write_member("failure_location", finding.run.failure_location);
    json.write_member("exception_type", finding.run.exception_type);
    json.write_member("rank", finding.run.failed_rank);
  } else if (is_diagnosed) {
    json.write_member("test", finding.snapshot->diagnosis->test);
  }
  json.write_member("count", finding.count);
  json.write_member("runs", finding.run_numbers);
  json.write_member("configurations", finding.configuration_counts);
  json.write_member("nodes", finding.node_counts);
  json.write_member("before", finding.preceding_runs);
  json.write_member("matches", finding.matches);
  if (const auto baseline = find_passing_baseline(report, finding)) {
    json.write_member("passing_configuration", baseline->configuration);
    json.write_member("differences", baseline->differences);
  }
  write_hints_member(json, finding.hints);
  json.write_member("kernel_log", finding.snapshot ? finding.snapshot->kernel_log : finding.run.kernel_log);
  json.write_member("details", format_details(finding));
  if (finding.stall) {
    json.write_member("recovered", finding.stall->recovered);
    json.write_member("longest", finding.stall->duration);
  } else {
    json.write_member("doubtful", finding.possible_false_positive_count);
    json.write_member("unconfirmed", finding.unconfirmed_count);
    json.write_member("verdict", finding.run.verdict);
    json.write_member("phase", finding.run.phase);
    json.write_member("exit_code", finding.run.exit_code);
    json.write_member("signal", finding.run.signal);
  }
  if (is_diagnosed) {
    json.write_member("devices", finding.snapshot->state.devices);
    json.write_member("culprits", finding.snapshot->diagnosis->root_cause_threads);
    json.write_member("wait_for", finding.snapshot->diagnosis->wait_for);
    json.write_member("candidates", finding.snapshot->diagnosis->candidates);
    json.write_member("dead_child", finding.snapshot->diagnosis->dead_child);
    json.write_member("ranks", finding.snapshot->diagnosis->ranks);
    json.write_member("collectives", finding.snapshot->diagnosis->collectives);
    json.write_member("queues", finding.snapshot->diagnosis->queues);
    json.write_member("gaps", finding.snapshot->missing_evidence);
    if (!finding.snapshot->saved_cores.empty())
      json.write_member("saved_cores", finding.snapshot->saved_cores);
  }
  json.write_member("chaos", finding.run.chaos);
  json.write_member("reduced_delays", finding.reduced_delays);
  json.write_member("calls", finding.calls);
  json.write_member("snapshot", finding.snapshot_file);
  json.write_member("output", finding.output_file);
}

void write_memory_leak_members(JsonWriter& json, const GpuMemoryLeak& leak) {
  json.write_member("outcome", "leftover");
  json.write_member("tags", std::vector<HangTag>());
  json.write_member("attribution", Attribution::unknown);
  json.write_member("summary", to_string(leak));
  json.write_member("signature", "v1-leftover-" + leak.pci);
  json.write_member("count", 1);
}

void write_configuration_members(JsonWriter& json, const ReportData& report, size_t index) {
  const analysis::ConfigurationResult& result = report.results[index];
  json.write_key("values").write_object([&] {
    for (const ConfigurationValue& configuration_value : report.campaign->configurations[index].values)
      json.write_key(configuration_value.name).write_value(configuration_value.value);
  });
  json.write_member("runs", result.rate.run_count);
  json.write_member("failures", result.rate.failure_count);
  if (result.rate.run_count != 0) {
    const auto [low, high] = result.rate.get_confidence_interval();
    json.write_member("rate", result.rate.get_value());
    json.write_member("interval", std::array{low, high});
  }
  json.write_key("outcomes").write_object([&] {
    json.write_member("pass", result.rate.run_count - result.rate.failure_count);
    json.write_member("skip", result.skip_count);
    for (const analysis::OutcomeCount& count : result.failures)
      json.write_member(get_enum_name(count.outcome), count.run_count);
  });
  json.write_member("summary", describe_configuration_result(report, index));
}

void write_effect_object(JsonWriter& json, const analysis::FactorEffect& effect, const std::string& factor,
                         const std::vector<std::string>& values, const std::string& summary) {
  json.write_object([&] {
    json.write_member("factor", factor);
    json.write_fields(effect, {"factor", "levels"});
    json.write_member("summary", summary);
    json.write_member("values", values);
  });
}

void write_effect_objects(JsonWriter& json, const ReportData& report) {
  for (const analysis::FactorEffect& effect : report.effects) {
    std::string factor;
    std::vector<std::string> values;
    for (const uint32_t level : effect.levels) {
      const ConfigurationValue& configuration_value =
          get_level_choice(*report.campaign, {effect.factor, level});
      factor = configuration_value.name;
      values.push_back(configuration_value.value);
    }
    write_effect_object(json, effect, factor, values, to_string(effect, *report.campaign));
  }
  for (const analysis::FactorEffect& effect : report.hardware_effects) {
    std::string factor;
    std::vector<std::string> values;
    for (const uint32_t level : effect.levels) {
      const analysis::HardwareGroup& group = report.hardware_groups[level];
      factor = get_enum_name(group.kind);
      values.push_back(group.node + group.name);
    }
    write_effect_object(json, effect, factor, values, to_string(effect, report.hardware_groups));
  }
}

void write_statistics_members(JsonWriter& json, const ReportData& report) {
  json.write_key("configurations").write_array([&] {
    for (size_t index = 0; index < report.results.size(); ++index)
      json.write_object([&] { write_configuration_members(json, report, index); });
  });
  json.write_key("effects").write_array([&] { write_effect_objects(json, report); });
  json.write_key("patterns").write_objects(report.order_patterns, [&](const analysis::OrderPattern& pattern) {
    json.write_member("kind", pattern.kind);
    json.write_member("summary", to_string(pattern, *report.campaign));
  });
  json.write_member("places", report.hardware_groups);
  json.write_member("answers", describe_effects(report));
  json.write_member("by_gpus", report.results_by_gpus);
  json.write_member("running", report.is_running);
  if (report.session_result) json.write_member("stop", report.session_result->stop_reason);
  json.write_member("stopped", describe_early_stop(report));
}

}  // namespace

std::string render_snapshot_json(const Snapshot& snapshot, const NamedPaths& paths,
                                 const std::vector<analysis::Hint>& hints) {
  return format_document(paths, [&](JsonWriter& json) {
    if (!hints.empty()) write_hints_member(json, hints);
    if (snapshot.diagnosis) {
      json.write_key("diagnosis").write_object([&] {
        json.write_fields(*snapshot.diagnosis);
        json.write_member("summary", format_summary(snapshot));
      });
      json.write_fields(snapshot.state, {"gaps"});
      json.write_member("kernel_log", snapshot.kernel_log);
    }
    if (!snapshot.nodes.empty()) {
      json.write_key("nodes").write_objects(snapshot.nodes, [&](const NodeSummary& node) {
        json.write_fields(node, {"groups", "identity"});
        json.write_member("answered", node.capture_error.empty());
      });
    }
    if (!snapshot.queues.empty()) json.write_member("queues", snapshot.queues);
    json.write_member("silence", snapshot.no_progress_duration);
    json.write_member("phase", snapshot.phase);
    json.write_member("crash", snapshot.crash);
    if (!snapshot.source_cores.empty()) json.write_member("source_cores", snapshot.source_cores);
    if (!snapshot.saved_cores.empty()) json.write_member("saved_cores", snapshot.saved_cores);
    json.write_member("gaps", snapshot.missing_evidence);
    json.write_key("processes").write_objects(snapshot.get_processes(), [&](const Process& process) {
      write_process_members(json, process);
    });
  });
}

std::string render_report_json(const ReportData& report_data, const NamedPaths& paths) {
  if (report_data.snapshot) return render_snapshot_json(*report_data.snapshot, paths, report_data.hints);
  return format_document(paths, [&](JsonWriter& json) {
    const auto write_finding = [&](const FindingDetails& finding) {
      write_finding_members(json, report_data, finding);
    };
    json.write_member("runs", report_data.run_count);
    json.write_key("outcomes").write_object([&] {
      for (const analysis::OutcomeCount& count : report_data.outcomes)
        json.write_member(get_enum_name(count.outcome), count.run_count);
    });
    json.write_key("stalls").write_objects(report_data.stalls, write_finding);
    json.write_key("findings").write_array([&] {
      for (const FindingDetails& finding : report_data.findings)
        json.write_object([&] { write_finding(finding); });
      for (const GpuMemoryLeak& leak : report_data.post_run_state.memory_leaks)
        json.write_object([&] { write_memory_leak_members(json, leak); });
    });
    write_statistics_members(json, report_data);
    if (report_data.delayed_run_count)
      json.write_member("lock_order_inversions", report_data.lock_order_inversions);
    json.write_member("remarks", format_remarks(report_data));
    json.write_member("next", suggest_next_steps(report_data));
    json.write_member("kept_alive", report_data.kept_alive_pid);
    json.write_fields(report_data.get_system_state(), {"dumps", "gaps"});
    json.write_fields(report_data.post_run_state, {"loaded"});
    write_hints_member(json, report_data.hints);
    json.write_member("gaps", report_data.missing_evidence);
  });
}

std::string render_scenarios_json(const std::vector<Scenario>& scenarios,
                                  const std::vector<ScenarioAvailability>& availability) {
  return format_document({}, [&](JsonWriter& json) {
    json.write_key("scenarios").write_array([&] {
      for (size_t index = 0; index < scenarios.size(); ++index) {
        json.write_object([&] {
          json.write_fields(scenarios[index]);
          json.write_member("can_run", availability[index].can_run);
          json.write_member("why_not", availability[index].unavailable_reason);
        });
      }
    });
  });
}

std::string render_doctor_json(const SystemState& state, const std::vector<EvidenceAccess>& access) {
  std::vector<MissingEvidence> missing_evidence = state.missing_evidence;
  for (const EvidenceAccess& source : access) {
    if (!source.available) missing_evidence.push_back({source.evidence, source.advice});
  }
  return format_document({}, [&](JsonWriter& json) {
    json.write_fields(state, {"gaps"});
    json.write_member("gaps", missing_evidence);
    json.write_member("access", access);
  });
}

}  // namespace hangtrap::reports
