#include "harness/cores/core_snapshot.hpp"

#include <sys/resource.h>

#include <filesystem>
#include <set>

#include "analysis/diagnosis/diagnose.hpp"
#include "capture/core/core_input.hpp"
#include "capture/core/core_target.hpp"
#include "capture/process/stack_sampler.hpp"
#include "capture/system/library_info_cache.hpp"
#include "evidence/decision_log.hpp"
#include "harness/gpu_cores/core_files.hpp"
#include "os/files/stall_guard.hpp"
#include "os/text_fields.hpp"
#include "symbolizer/offline_symbolizer.hpp"

namespace hangtrap::harness {
namespace {

/// The open core files of one job.
struct CoreSet {
  std::shared_ptr<const symbolizer::ModuleFinder> finder;
  std::vector<capture::CoreProcess> processes;
  std::vector<ProcessGpuCore> gpu_cores;
  std::optional<Crash> crash;
  Identity identity;
  Timestamp dump_time{};
};

/// Each core stays open, and a job can have thousands.
void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

void add_core_file(CoreSet& cores, const std::string& path) {
  capture::CoreInput input = capture::open_core_input(path);
  cores.dump_time = std::max(cores.dump_time, input.dump_time);
  if (!input.host_name.empty()) merge_identity(cores.identity, {.hosts = {input.host_name}});
  if (input.kind == capture::CoreKind::nvidia_gpu) {
    log_decision("input", "{} is an NVIDIA GPU core", path);
    cores.gpu_cores.push_back(
        {path, 0, symbolizer::read_gpu_core(os::get_descriptor_path(input.file.get()))});
    return;
  }
  const auto memory =
      std::make_shared<symbolizer::CoreMemory>(std::move(input.file), input.dump_time, cores.finder);
  const symbolizer::CoreContents& contents = memory->get_contents();
  log_decision("input", "{} is the core of process {}: {} threads, {} segments, signal {}, truncated {}",
               path, contents.pid, contents.threads.size(), contents.segments.size(),
               contents.signal ? contents.signal->si_signo : 0, contents.is_truncated);
  if (!contents.host_name.empty()) merge_identity(cores.identity, {.hosts = {contents.host_name}});
  cores.processes.push_back(capture::read_core_process(memory));
  if (input.is_damaged)
    cores.processes.back().missing_evidence.push_back(
        {"some memory",
         "the compressed file is damaged or incomplete, so what was read from it can be wrong"});
}

/// A GPU core has no process id. Newer drivers record the launching thread, and the default file name ends in
/// the id. Returns 0 if the process is unknown.
pid_t find_gpu_core_process(const ProcessGpuCore& core, const std::vector<capture::CoreProcess>& processes) {
  if (processes.size() == 1) return processes.front().raw.pid;
  std::set<pid_t> ids;
  for (const GpuQueue& queue : core.content.queues) {
    for (const QueueCommand& command : queue.commands) ids.insert(command.thread.value_or(0));
  }
  static const analysis::Regex id_pattern(R"(\d+\D*$)");
  if (const auto suffix = id_pattern.find_first(os::get_file_name(core.path)))
    ids.insert(
        os::parse_integer<pid_t>(suffix->substr(0, suffix->find_first_not_of("0123456789"))).value_or(0));
  const auto has_id = [&](const capture::CoreProcess& process) {
    return std::ranges::any_of(process.raw.threads, [&](const capture::RawThread& thread) {
      return ids.contains(thread.inner_tid);
    });
  };
  return std::ranges::count_if(processes, has_id) == 1 ? std::ranges::find_if(processes, has_id)->raw.pid : 0;
}

CoreSet open_cores(const CoreReadOptions& options) {
  raise_descriptor_limit();
  CoreSet cores;
  {
    const os::StallGuard guard("--debug-dir");
    cores.finder = std::make_shared<symbolizer::ModuleFinder>(options.sysroot, options.debug_directories);
  }
  for (std::set<std::string> seen_paths; const std::string& path : options.paths) {
    const os::StallGuard guard(path);
    std::error_code error_code;
    const std::string canonical_path = std::filesystem::canonical(path, error_code);
    if (!error_code && !seen_paths.insert(canonical_path).second) continue;
    try {
      add_core_file(cores, path);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(fmt::format("cannot read the core {}: {}", path, error.what()));
    }
  }
  capture::make_ids_unique(cores.processes);
  cores.crash = capture::select_crash(cores.processes);
  for (ProcessGpuCore& core : cores.gpu_cores) core.pid = find_gpu_core_process(core, cores.processes);
  return cores;
}

void add_core_limitations(Snapshot& snapshot, const CoreSet& cores) {
  for (const capture::CoreProcess& process : cores.processes) {
    for (MissingEvidence entry : process.missing_evidence) {
      entry.pid = process.raw.pid;
      snapshot.missing_evidence.push_back(std::move(entry));
    }
    if (!process.memory->get_contents().is_saved_by_hangtrap)
      add_missing_evidence(snapshot.missing_evidence,
                           {"thread names, kernel stacks and open files", "a core does not have them"});
  }
  if (cores.processes.empty())
    snapshot.missing_evidence.push_back(
        {"threads", "a GPU core has none; also give the core of the process"});
  if (!snapshot.crash)
    snapshot.missing_evidence.push_back(
        {"progress over time",
         "a core is one sample, so it cannot show whether a running thread spins or computes, whether a wait "
         "would have ended, or whether a GPU queue advances"});
}

void complete_core_snapshot(Snapshot& snapshot, const CoreSet& cores, const CoreReadOptions& options) {
  snapshot.capture_time = cores.dump_time;
  snapshot.source_cores.assign(options.paths.begin(), options.paths.end());
  merge_identity(snapshot.identity, cores.identity);
  // The sampler's entry would say that a process has exited.
  if (cores.processes.empty()) snapshot.missing_evidence.clear();
  for (const ProcessGpuCore& core : cores.gpu_cores) add_core_queues(snapshot, core);
  if (!options.debug_directories.empty()) {
    const os::StallGuard guard("--debug-dir");
    symbolizer::OfflineSymbolizer(cores.finder->get_index(), options.with_lines).symbolize_frames(snapshot);
  }
  add_core_limitations(snapshot, cores);
}

void add_core_library_info(Snapshot& snapshot) {
  capture::LibraryInfoCache libraries;
  for (Process& process : snapshot.samples.front().processes) {
    std::vector<Module> described = process.modules;
    libraries.add_library_info(described, 0, snapshot.missing_evidence);
    for (size_t index = 0; index < described.size(); ++index) {
      Module& module = process.modules[index];
      module.version = described[index].version;
      // Without a build id, this machine's file can be another one.
      if (!module.build_id.empty()) module.architectures = described[index].architectures;
    }
  }
}

/// `bundle` masks the values of its own environment, which a live process mostly shares. The environment in a
/// core can be another user's, so its values are searched for in all text.
void record_core_private_values(Snapshot& snapshot, const analysis::PrivateValues& private_values) {
  std::set<std::string_view> texts;
  for (const Process& process : snapshot.get_processes()) {
    texts.insert(process.arguments.begin(), process.arguments.end());
    for (const Module& module : process.modules) texts.insert(module.path);
    for (const Frame& frame : process.frames) texts.insert(frame.file);
    for (const Thread& thread : process.threads) texts.insert(thread.python_name);
    for (const AsyncTask& task : process.tasks) texts.insert(task.name);
  }
  for (const std::string_view text : texts) private_values.find_in(text, snapshot.identity.private_values);
}

}  // namespace

Snapshot read_core_stacks(const CoreReadOptions& options, symbolizer::Symbolizer& symbolizer) {
  const CoreSet cores = open_cores(options);
  Snapshot snapshot =
      capture::StackSampler(capture::make_core_target(cores.processes), symbolizer).capture_stacks();
  snapshot.crash = cores.crash;
  complete_core_snapshot(snapshot, cores, options);
  return snapshot;
}

Snapshot diagnose_cores(const CoreReadOptions& options, symbolizer::Symbolizer& symbolizer,
                        const analysis::Rules& rules) {
  const CoreSet cores = open_cores(options);
  capture::StackSampler sampler(capture::make_core_target(cores.processes), symbolizer);
  Snapshot snapshot = sampler.capture_cores(cores.crash);
  complete_core_snapshot(snapshot, cores, options);
  snapshot.missing_evidence.push_back(
      {"the machine, its drivers and its kernel log", "a core does not have them"});
  add_core_library_info(snapshot);
  record_core_private_values(snapshot, sampler.get_private_values());
  snapshot.diagnosis = analysis::diagnose_snapshot(snapshot, rules);
  return snapshot;
}

}  // namespace hangtrap::harness
