#include "harness/gpu_cores/run_gpu_cores.hpp"

#include <sys/stat.h>

#include <filesystem>

#include "analysis/diagnosis/signature.hpp"
#include "harness/gpu_cores/cuda_usage.hpp"
#include "harness/gpu_cores/dump_trigger.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness {
namespace {

constexpr Duration dump_file_timeout = 5s;
constexpr Duration core_reading_timeout = 60s;
constexpr const char* mps_reason = "MPS is in use, and a dump would fault its other clients";

/// Returns text such as "failed assertion in kernel gather(int*) at rows.cu:40".
std::string describe_core_fault(const GpuQueue& queue, const WarpGroup& warps) {
  std::string text = fmt::format("{} in {}", warps.exception,
                                 queue.kernel.empty() ? "an unknown kernel" : "kernel " + queue.kernel);
  if (warps.line) text += fmt::format(" at {}:{}", os::get_file_name(warps.file), *warps.line);
  return text;
}

/// The abort is only a side effect of a dump, but the other threads show where the host was.
void remove_driver_abort(Snapshot& snapshot) {
  const auto is_aborting_driver_thread = [crash = *snapshot.crash](const Thread& thread) {
    return thread.tid == crash.tid && crash.tid != crash.pid && thread.name.starts_with("cuda");
  };
  for (auto* samples : {&snapshot.samples, &snapshot.running_thread_samples}) {
    for (Sample& sample : *samples) {
      for (Process& process : sample.processes) std::erase_if(process.threads, is_aborting_driver_thread);
    }
  }
  snapshot.crash.reset();
}

/// This is how CUDA fails if the driver cannot set up dumps, for example in a container without the paths.
bool mentions_unavailable_devices(std::string_view output) {
  return output.find("busy or unavailable") != std::string_view::npos ||
         output.find("DevicesUnavailable") != std::string_view::npos;
}

}  // namespace

RunGpuCores::RunGpuCores(const CampaignContext& context, GpuDumpPolicy& policy, Run& run,
                         std::function<void(const std::string&)> report_message)
    : context_(context),
      policy_(policy),
      run_(run),
      report_message_(std::move(report_message)),
      core_directory_(context.output_directory.get_path() + '/' + OutputDirectory::dumps_subdirectory) {}

const char* RunGpuCores::find_obstacle(const std::vector<std::string>& environment) const {
  if (context_.is_trial) return "a trial runs without dumps, which change how a GPU fault ends a run";
  if (has_user_dump_settings(environment))
    return "the run's own CUDA core dump settings do not include CUDA_ENABLE_USER_TRIGGERED_COREDUMP=1";
  if (!are_dump_paths_usable(core_directory_))
    return "/dev/shm is not writable, or the path of the output directory is too long or contains %";
  return is_mps_in_use(environment) ? mps_reason : nullptr;
}

void RunGpuCores::configure_environment(std::vector<std::string>& environment) {
  std::ranges::copy_if(environment, std::back_inserter(environment_),
                       [](const std::string& entry) { return entry.starts_with("CUDA_"); });
  const bool is_requested = policy_.are_dumps_enabled();
  if (!is_requested && !has_user_dump_settings(environment_)) return;
  std::error_code ignored;
  core_directory_ = std::filesystem::absolute(core_directory_, ignored);
  is_automatic_ = is_requested && find_obstacle(environment_) == nullptr;
  if (is_automatic_) enable_triggered_dumps(environment);
  settings_ = complete_dump_settings(environment, core_directory_);
  if (settings_.core.is_owned)
    os::run_with_timeout(dump_file_timeout,
                         [directory = core_directory_] { return ::mkdir(directory.c_str(), 0700); });
  if (is_automatic_ && policy_.take_announcement())
    report_message_(
        "GPU core dumps are now enabled, to find the kernel and line of the earlier failure; a GPU fault now "
        "aborts the program. Set CUDA_ENABLE_USER_TRIGGERED_COREDUMP=1 to have them from the first run");
}

bool RunGpuCores::handle_crash(const Snapshot& crash_snapshot) {
  const pid_t process = crash_snapshot.crash->pid;
  if (settings_.core.text.empty() || crash_snapshot.crash->signal != "SIGABRT") return false;
  const auto has_core = [pattern = settings_.core, process, start_time = run_.started] {
    return !pattern.find_files(process, start_time).empty();
  };
  if (!os::run_with_timeout(dump_file_timeout, has_core).value_or(false)) return false;
  if (settings_.core.is_owned) disable_cpu_core(process);
  dumped_processes_.push_back(process);
  if (!abort_snapshot_) remove_driver_abort(abort_snapshot_.emplace(crash_snapshot));
  return true;
}

void RunGpuCores::trigger_dumps(const Snapshot& snapshot, const capture::CaptureTarget& target) {
  if (settings_.pipe.text.empty()) return;
  if (is_mps_in_use(environment_)) {
    if (has_cuda_process(snapshot)) missing_cores_.push_back({gpu_core_item, mps_reason});
    return;
  }
  DumpRequest request{.settings = settings_,
                      .processes = target.list_processes(),
                      .run_start_time = run_.started,
                      .timeout = context_.rules.limits.health_probe_timeout};
  for (const Process& process : snapshot.get_processes()) {
    if (is_cuda_process(process)) request.cuda_processes.push_back(process.pid);
  }
  const DumpResult result =
      os::run_with_timeout(request.timeout + dump_file_timeout, [request] {
        return trigger_gpu_dumps(request);
      }).value_or(DumpResult{.missing_evidence = {{gpu_core_item, "its file system did not respond"}}});
  std::ranges::copy(result.triggered_processes, std::back_inserter(dumped_processes_));
  missing_cores_ = result.missing_evidence;
}

void RunGpuCores::classify_fault(const ProcessGpuCore& core, std::optional<Snapshot>& snapshot) {
  const std::string description = describe_core_fault(core.content.queues.front(), *core.find_fault());
  if (is_automatic_) policy_.disable_dumps();
  if (run_.outcome != Outcome::crash && run_.outcome != Outcome::fail)
    return report_message_("the driver aborted one of its processes after a GPU fault: " + description);
  run_.outcome = Outcome::fail;
  run_.signal = "SIGABRT";
  run_.exception_type.clear();
  run_.scenario_message.clear();
  run_.message = description;
  run_.exception_message = description;
  run_.signature = SystemText(analysis::compute_stack_signature("GPU fault", {description}));
  std::erase_if(run_.missing_evidence,
                [](const MissingEvidence& entry) { return entry.loss == EvidenceLoss::crash_stacks; });
  snapshot = std::move(abort_snapshot_);
  if (!snapshot)
    snapshot = {.capture_time = run_.started + run_.duration,
                .samples = {Sample{}},
                .missing_evidence = {
                    {"stacks at the GPU fault", "the crash hook did not receive the driver's abort"}}};
}

void RunGpuCores::add_cores(const std::vector<ProcessGpuCore>& cores, Snapshot& snapshot) {
  for (const ProcessGpuCore& core : cores) add_core_queues(snapshot, core);
  if (!settings_.core.is_owned || !is_failure(run_)) return;
  const auto store_cores = [cores, directory = core_directory_, signature = run_.signature] {
    return store_finding_cores(cores, directory, signature);
  };
  const StoredGpuCores stored =
      os::run_with_timeout(dump_file_timeout, store_cores).value_or(StoredGpuCores{});
  add_dumps(snapshot.state.dumps, stored.dumps);
  std::ranges::copy(stored.missing_evidence, std::back_inserter(snapshot.missing_evidence));
}

const char* RunGpuCores::explain_missing_core(const Snapshot* snapshot, std::string_view output_tail) const {
  if (run_.outcome == Outcome::fail || run_.outcome == Outcome::crash) {
    if (!mentions_cuda_fault(output_tail)) return nullptr;
    if (!settings_.core.text.empty()) return "dumps were enabled, but no core of the fault was found";
  } else {
    // A cycle of locks needs no further explanation.
    if (snapshot == nullptr || !has_cuda_process(*snapshot) ||
        (snapshot->diagnosis && snapshot->diagnosis->kind == HangKind::deadlock))
      return nullptr;
    if (run_.kept_pid) return "a dump would destroy the CUDA context that --keep preserves";
    if (run_.outcome == Outcome::interrupted)
      return "the run was interrupted, and a dump would prevent a checkpoint";
    if (run_.outcome != Outcome::hang) return nullptr;
    if (!snapshot->nodes.empty()) return "hangtrap cannot trigger a dump in the tasks of a multi-node job";
    if (!settings_.pipe.text.empty())
      return "the processes that used CUDA were gone when the dump was triggered";
  }
  const char* const obstacle = find_obstacle(environment_);
  return obstacle != nullptr ? obstacle : gpu_dumps_disabled_reason;
}

void RunGpuCores::finish_run(std::optional<Snapshot>& snapshot, std::string_view output_tail) {
  std::vector<ProcessGpuCore> cores;
  if (!settings_.core.text.empty()) {
    const auto read_cores = [pattern = settings_.core, processes = dumped_processes_,
                             start_time = run_.started] {
      return read_run_cores(pattern, processes, start_time);
    };
    if (auto result = os::run_with_timeout(core_reading_timeout, read_cores)) {
      cores = std::move(*result);
    } else {
      missing_cores_.push_back({gpu_core_item, "reading it timed out"});
    }
  }
  if (!cores.empty() && cores.front().find_fault() != nullptr) classify_fault(cores.front(), snapshot);
  if (!cores.empty() && snapshot) {
    add_cores(cores, *snapshot);
    std::ranges::copy(missing_cores_, std::back_inserter(snapshot->missing_evidence));
  } else if (!missing_cores_.empty()) {
    // Without process ids, the entries of all runs merge into one line of the report.
    for (const MissingEvidence& entry : missing_cores_)
      add_missing_evidence(run_.missing_evidence, {entry.item, entry.reason});
  } else if (const char* const reason = explain_missing_core(snapshot ? &*snapshot : nullptr, output_tail)) {
    run_.missing_evidence.push_back({gpu_core_item, reason});
  }
  // The driver leaves its pipe behind when a process exits.
  if (!run_.kept_pid && (settings_.pipe.is_owned || settings_.core.is_owned)) {
    os::run_with_timeout(dump_file_timeout, [settings = settings_] {
      settings.pipe.remove_owned_files();
      settings.core.remove_owned_files();
      return true;
    });
  }
  if (is_automatic_ && is_failure(run_) && mentions_unavailable_devices(output_tail)) {
    policy_.disable_dumps();
    report_message_(
        "CUDA did not initialize, possibly because of the GPU core dumps, which are now disabled");
  }
  policy_.observe_run(run_);
}

}  // namespace hangtrap::harness
