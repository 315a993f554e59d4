#include "capture/system/system_monitor.hpp"

#include <thread>

#include "capture/system/kernel_log_limit.hpp"
#include "os/concurrency/launch_policy.hpp"
#include "os/process/environment.hpp"

namespace hangtrap::capture {
namespace {

/// A driver often logs the cause only when it tears the process down.
constexpr Duration driver_log_delay = 500ms;
constexpr Duration gpu_memory_release_timeout = 2s;
/// Rate limit, so that a program that fails a hundred times a second does not trigger as many GPU checks.
constexpr Duration min_gpu_check_interval = 10s;
/// The limit for lines that are neither events nor GPU driver errors, in a run without a snapshot.
constexpr size_t max_journal_log_line_count = 20;
constexpr std::string_view post_run_evidence_items[] = {"devcoredump", "i915 error state", "memory used",
                                                        "driver and machine state"};

bool has_kernel_event(const std::vector<KernelLogLine>& lines) {
  return std::ranges::any_of(lines, [](const KernelLogLine& line) { return !line.event.empty(); });
}

}  // namespace

SystemMonitor::SystemMonitor(const std::string& sysroot, const OutputDirectory& output_directory,
                             const analysis::Rules& rules)
    : is_real_machine_(sysroot.empty()),
      shared_(std::make_shared<SharedState>(sysroot, output_directory)),
      kernel_log_(sysroot, rules) {}

void SystemMonitor::share_state_with(const SystemMonitor& baseline_monitor) {
  shared_ = baseline_monitor.shared_;
  baseline_ = baseline_monitor.baseline_;
  kernel_log_.skip_to_end();
}

const SystemState& SystemMonitor::capture_baseline(const os::Command& command, PostRunState stored,
                                                   bool queries_runtimes) {
  get_post_run_store().restore_state(std::move(stored));
  baseline_ = shared_->inspector.collect_state(
      {.prefixes = list_package_prefixes(command.executable, command.environment),
       .machine_is_healthy = queries_runtimes,
       .environment = command.environment});
  if (kernel_log_.get_open_error()) baseline_->missing_evidence.push_back(*kernel_log_.get_open_error());
  kernel_log_.skip_to_end();
  return *baseline_;
}

void SystemMonitor::add_system_state(Snapshot& snapshot) {
  // Each node of a multi-node job has already added its own state.
  if (!snapshot.nodes.empty()) return;
  InspectionRequest request;
  Duration max_process_age{};
  for (const Process& process : snapshot.get_processes()) {
    request.processes.push_back(process.pid);
    get_post_run_store().record_run_process(process.pid);
    max_process_age = std::max(max_process_age, process.age.value_or(0s));
  }
  if (!baseline_) {
    request.prefixes =
        list_package_prefixes(snapshot.get_processes().empty() ? "" : snapshot.get_processes()[0].executable,
                              os::get_current_environment());
  }
  // Kernel log timestamps exclude suspend time, as Clock does, and can drift from Clock.
  const auto uptime = std::chrono::floor<Duration>(Clock::now().time_since_epoch());
  kernel_log_.read_new_lines(
      run_log_, baseline_ || !is_real_machine_
                    ? 0s
                    : uptime - max_process_age - (get_current_timestamp() - snapshot.capture_time) - 1s);
  snapshot.kernel_log = run_log_;

  auto state = std::async(os::async_or_deferred, [&] {
    return has_gpus() ? shared_->inspector.collect_state(request) : SystemState{baseline_->machine};
  });
  for (const Deadline deadline = make_deadline(5s); Process & process : snapshot.samples.front().processes) {
    if (Clock::now() > deadline) {
      add_missing_evidence(snapshot.missing_evidence, {"the versions and GPU code of some libraries",
                                                       "there were too many to read within 5 s"});
      break;
    }
    libraries_.add_library_info(process.modules, process.pid, snapshot.missing_evidence);
  }
  snapshot.state = state.get();
  if (snapshot.state.devices.empty() && snapshot.state.missing_evidence.empty() &&
      std::ranges::any_of(snapshot.get_processes(),
                          [](const Process& process) { return !process.gpu_files.empty(); })) {
    snapshot.missing_evidence.push_back(
        {"driver state", "a process has a GPU device open, but /sys lists no AMD, Intel or NVIDIA GPU"});
  }
  for (MissingEvidence& missing_item : std::exchange(snapshot.state.missing_evidence, {}))
    add_missing_evidence(snapshot.missing_evidence, std::move(missing_item));
  if (kernel_log_.get_open_error()) snapshot.missing_evidence.push_back(*kernel_log_.get_open_error());
  if (kernel_log_.get_read_error()) snapshot.missing_evidence.push_back(*kernel_log_.get_read_error());
  if (!baseline_ && !snapshot.state.devices.empty()) {
    snapshot.missing_evidence.push_back(
        {"runtime device lists and vendor tool output",
         "these queries can hang if the driver is unresponsive; hangtrap doctor runs them"});
  }
}

void SystemMonitor::read_post_run_log(const Run& run) {
  std::vector<KernelLogLine> new_lines;
  kernel_log_.read_new_lines(new_lines);
  for (KernelLogLine& line : new_lines)
    run_log_.emplace_back(std::move(line)).is_after_termination = run.verdict.has_value();
}

bool SystemMonitor::needs_post_run_check(const Run& run) {
  read_post_run_log(run);
  const bool has_failure_or_event = is_failure(run) || has_kernel_event(run_log_);
  return has_gpus() && has_failure_or_event && !run.kept_pid && (run.verdict || Clock::now() >= next_check_);
}

std::vector<MissingEvidence> SystemMonitor::run_post_run_check(const Run& run, bool is_only_job) {
  std::this_thread::sleep_for(driver_log_delay);
  std::vector<MissingEvidence> missing_evidence = check_gpus(run.number, is_only_job);
  read_post_run_log(run);
  // The check uses only the dumps and the memory usage, and the baseline has reported its own gaps.
  std::erase_if(missing_evidence, [&](const MissingEvidence& entry) {
    const auto is_same_gap = [&](const MissingEvidence& other) {
      return other.item == entry.item && other.reason == entry.reason;
    };
    return std::ranges::count(post_run_evidence_items, std::string_view(entry.item)) == 0 ||
           (baseline_ && std::ranges::any_of(baseline_->missing_evidence, is_same_gap));
  });
  return missing_evidence;
}

void SystemMonitor::attach_kernel_log(Run& run, Snapshot* snapshot) {
  std::vector<KernelLogLine> run_log = std::exchange(run_log_, {});
  if (auto error = kernel_log_.take_read_error())
    add_missing_evidence(snapshot != nullptr ? snapshot->missing_evidence : run.missing_evidence,
                         std::move(*error));
  if (snapshot != nullptr) {
    if (snapshot->nodes.empty()) snapshot->kernel_log = std::move(run_log);
  } else if (is_failure(run) || has_kernel_event(run_log)) {
    limit_kernel_log(run_log, max_journal_log_line_count);
    run.kernel_log = std::move(run_log);
  }
}

std::vector<MissingEvidence> SystemMonitor::check_gpus(uint64_t after_run, bool is_only_job) {
  if (!has_gpus()) return {};
  std::vector<DriverDump> dumps;
  for (const Deadline deadline = make_deadline(gpu_memory_release_timeout);;
       std::this_thread::sleep_for(gpu_memory_release_timeout / 4)) {
    const SystemState state = shared_->inspector.collect_state({});
    add_dumps(dumps, state.dumps);
    const auto memory_leaks = is_only_job
                                  ? get_post_run_store().find_new_memory_leaks(*baseline_, state, after_run)
                                  : std::vector<GpuMemoryLeak>();
    if (!memory_leaks.empty() && Clock::now() < deadline) continue;
    next_check_ = make_deadline(min_gpu_check_interval);
    get_post_run_store().record_gpu_check(dumps, memory_leaks);
    return state.missing_evidence;
  }
}

}  // namespace hangtrap::capture
