#include "harness/campaign/campaign_runner.hpp"

#include <list>
#include <thread>

#include "capture/system/dump_copy_wait.hpp"
#include "evidence/journal_reader.hpp"
#include "evidence/json.hpp"
#include "harness/campaign/gpu_partitioning.hpp"
#include "harness/campaign/parallel_job.hpp"
#include "harness/launchers/slurm/task_environment.hpp"
#include "harness/plan/program_fingerprints.hpp"
#include "harness/plan/stored_plan.hpp"
#include "harness/storage/session_recovery.hpp"
#include "os/files/stall_guard.hpp"
#include "os/files/stalled_file_system.hpp"
#include "os/process/procfs.hpp"

namespace hangtrap::harness {
namespace {

/// A batch system allows little more than this between SIGTERM and SIGKILL.
constexpr Duration cleanup_timeout_after_signal = 20s;
/// After "kill -9", the shell continues once the front process has exited, while the worker may still hold
/// the journal lock.
constexpr Duration previous_session_exit_timeout = 3s;

unsigned allocate_session_number(const OutputDirectory& output_directory, const analysis::Rules& rules) {
  std::vector<CampaignSession> sessions = list_sessions(output_directory);
  for (const Deadline deadline = make_deadline(previous_session_exit_timeout);
       std::ranges::any_of(sessions, &CampaignSession::is_live) && Clock::now() < deadline;
       sessions = list_sessions(output_directory))
    std::this_thread::sleep_for(50ms);
  for (const CampaignSession& session : sessions) {
    if (!session.is_live) continue;
    throw std::runtime_error(fmt::format(
        "{} is still being written, on {}; if that machine has just crashed, try again in a minute",
        output_directory.get_path(), session.header.host));
  }
  recover_sessions(output_directory, rules);
  // Also counts sessions whose journal was deleted, so that their snapshots are not overwritten.
  const std::set<unsigned> session_numbers = list_session_numbers(output_directory);
  return session_numbers.empty() ? 1 : *session_numbers.rbegin() + 1;
}

std::vector<std::string> make_hook_environment(const Plan& plan) {
  std::vector<std::string> variables = plan.environment;
  for (const Assignment& setting : plan.settings) setting.apply_to(variables);
  return variables;
}

/// Runs the plan's setup hook, and its cleanup hook on destruction.
class CampaignSetupGuard {
 public:
  explicit CampaignSetupGuard(const CampaignContext& context)
      : context_(context), runner_(context.output_directory, [this] { return should_continue(); }) {}

  void run_setup_hook() {
    const CommandResult result =
        runner_.run_script("setup", context_.plan.hooks.setup, make_hook_environment(context_.plan),
                           context_.rules.limits.command_timeout);
    if (result != CommandResult::succeeded) throw std::runtime_error(runner_.format_error("setup", result));
  }

  ~CampaignSetupGuard() {
    signal_timeout_ = cleanup_timeout_after_signal;
    signal_time_.reset();
    try {
      const CommandResult result =
          runner_.run_script("cleanup", context_.plan.hooks.cleanup, make_hook_environment(context_.plan),
                             context_.rules.limits.command_timeout);
      if (result != CommandResult::succeeded)
        context_.observer.on_message({}, runner_.format_error("cleanup", result));
    } catch (const std::exception& error) {
      context_.observer.on_message({},
                                   std::string("the plan's cleanup command did not run: ") + error.what());
    }
  }

 private:
  bool should_continue() {
    if (!signal_time_ && context_.interrupt_signals.has_pending_signal()) signal_time_ = Clock::now();
    return !signal_time_ || get_time_since(*signal_time_) < signal_timeout_;
  }

  const CampaignContext& context_;
  CommandRunner runner_;
  Duration signal_timeout_{};
  std::optional<Clock::time_point> signal_time_;
};

SessionResult run_all_jobs(const SupervisedRun::Dependencies& dependencies, const HealthProbe& health_probe,
                           const SystemState& baseline, capture::SystemMonitor& system_monitor) {
  SessionState& session_state = dependencies.session;
  RunStore& run_store = *dependencies.run_store;
  const unsigned job_count = dependencies.context.plan.jobs;
  const std::vector<Assignment> gpu_partitions = partition_gpus(job_count, dependencies.matrix, baseline);
  {
    std::list<ParallelJob> jobs;
    for (unsigned index = 0; index < job_count; ++index)
      jobs.emplace_back(dependencies, health_probe, index,
                        gpu_partitions.empty() ? std::nullopt : std::optional(gpu_partitions[index]),
                        system_monitor);
    std::vector<std::jthread> threads;
    for (ParallelJob& job : jobs) threads.emplace_back(&ParallelJob::run_loop, &job);
  }
  if (session_state.has_runs() && !session_state.has_kept_run_alive() && !session_state.is_aborted())
    system_monitor.check_gpus(session_state.get_last_run_number(), true);
  if (!session_state.is_aborted())
    capture::wait_for_dump_copies(
        dependencies.context.output_directory.get_path(), [&] { return session_state.is_aborted(); },
        [&] { dependencies.context.observer.on_message({}, "waiting for the copy of the driver's dump"); });
  SessionResult result = session_state.get_result();
  // On a stalled file system, the summary cannot be read either.
  if (run_store.get_failure() == os::make_stalled_file_system_error())
    throw std::runtime_error(result.error + "; when it responds again, continue with hangtrap resume");
  const os::StallGuard guard(dependencies.context.output_directory.get_path());
  run_store.try_write([&] { run_store.get_journal().close(result); });
  return result;
}

SessionResult run_campaign_session(const CampaignContext& context, ConfigurationMatrix& matrix,
                                   unsigned session_number, bool& has_runs) {
  const OutputDirectory& output_directory = context.output_directory;
  CampaignSetupGuard setup_guard(context);
  setup_guard.run_setup_hook();
  matrix.locate_executables();
  if (!context.plan.fingerprints.empty()) check_fingerprints(context.plan, matrix);
  std::optional<os::StallGuard> guard(output_directory.get_path());
  const PostRunState post_run_state = output_directory.load_post_run_state();
  const bool is_new = !output_directory.has_campaign();
  guard.reset();
  check_libraries(post_run_state, context.rules);
  capture::SystemMonitor system_monitor(context.plan.sysroot, output_directory, context.rules);
  Campaign campaign = describe_campaign(context.plan, matrix);
  campaign.state =
      system_monitor.capture_baseline(matrix.resolved_configurations.front().command, post_run_state);
  Plan plan = context.plan;
  if (is_new) plan.fingerprints = compute_fingerprints(matrix);
  guard.emplace(output_directory.get_path());
  if (is_new) {
    store_plan(output_directory, std::move(plan));
    os::replace_file(output_directory.get_campaign_path(), to_json_line(campaign));
  }
  const auto run_store = std::make_shared<RunStore>(
      output_directory, session_number, create_journal_header(context.plan, campaign), context.plan.jobs);
  ForwardedSignals forwarded_signals;
  const HealthProbe health_probe(context.plan, campaign.state, context.rules.limits.health_probe_timeout);
  SessionState session_state(context, matrix, campaign, *run_store, session_number);
  guard.reset();
  has_runs = true;
  SessionResult result = run_all_jobs({context, matrix, session_state, run_store, forwarded_signals},
                                      health_probe, campaign.state, system_monitor);
  has_runs = session_number != 1 || session_state.has_runs() || result.stop_reason != StopReason::error ||
             result.error == SupervisorClient::disconnected_message;
  if (!has_runs) throw std::runtime_error(result.error);
  return result;
}

}  // namespace

JournalHeader create_journal_header(const Plan& plan, const Campaign& campaign) {
  JournalHeader header{campaign.identity.hosts.at(0), os::read_boot_id(plan.sysroot), plan.sysroot,
                       campaign.identity};
  slurm::set_session_location(header, campaign.state);
  return header;
}

SessionResult run_campaign(const CampaignContext& context) {
  const OutputDirectory& output_directory = context.output_directory;
  std::optional<os::StallGuard> guard(output_directory.get_path());
  bool has_runs = output_directory.has_campaign();
  if (!has_runs) output_directory.create_campaign_subdirectories();
  try {
    const unsigned session_number = allocate_session_number(output_directory, context.rules);
    guard.reset();
    ConfigurationMatrix matrix(context.plan);
    return run_campaign_session(context, matrix, session_number, has_runs);
  } catch (const std::exception&) {
    guard.emplace(output_directory.get_path());
    if (!has_runs && os::list_directory(output_directory.get_runs_directory()).empty())
      output_directory.remove_campaign_files();
    throw;
  }
}

}  // namespace hangtrap::harness
