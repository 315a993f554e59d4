// The event loop of a watched job.
#include "harness/watch/watched_job.hpp"

#include "evidence/json.hpp"
#include "evidence/quoting.hpp"
#include "evidence/watched_job.hpp"
#include "harness/campaign/campaign_runner.hpp"
#include "harness/plan/stored_plan.hpp"
#include "harness/run/reaped_children.hpp"
#include "os/files/executable_lookup.hpp"
#include "os/files/stall_guard.hpp"
#include "os/files/stalled_file_system.hpp"

namespace hangtrap::harness {
namespace {

/// A crashing process is released without a snapshot if other work delays its capture for this long.
constexpr Duration max_crash_capture_delay = 5s;
constexpr Duration final_output_timeout = 2s;
/// Remaining processes can keep a relay open indefinitely.
constexpr Duration shared_output_timeout = 200ms;

}  // namespace

WatchedJob::WatchedJob(const WatchContext& context, const OutputDirectory& output_directory, StartedJob& job)
    : context_(context),
      output_directory_(output_directory),
      job_(job),
      system_monitor_(context.plan.sysroot, output_directory, context.rules),
      symbolizer_({.use_debuginfod = context.plan.ask_debuginfod}),
      run_store_(create_run_store()),
      run_{.session_number = 1, .number = 1, .started = job.start_timestamp},
      record_(run_store_, storage_worker_, run_, job.call_log, create_storage_callbacks()),
      matcher_(context.matrix.fail_on),
      remote_tasks_(job.supervisor.make_target(), output_directory,
                    output_directory.get_nodes_subdirectory(run_),
                    {{},
                     context.plan.sysroot,
                     context.plan.rule_files,
                     context.plan.ask_debuginfod,
                     context.plan.hosts},
                    context.rules),
      timeout_estimator_(
          {.limits = context.rules.limits, .stall_timeout = context.plan.stall, .is_report_only = true}),
      watchdog_(context.rules, timeout_estimator_, time_source_,
                {.progress_pattern = context.matrix.progress, .is_attached = true}),
      executor_(watchdog_, job.supervisor.make_target(),
                {context.rules, symbolizer_, system_monitor_, remote_tasks_, job.call_log.get()},
                create_executor_callbacks()),
      notifier_(context, output_directory, job.pid) {
  system_monitor_.get_post_run_store().record_run_process(job.pid);
}

std::shared_ptr<RunStore> WatchedJob::create_run_store() {
  const Plan& plan = context_.plan;
  Campaign campaign = describe_campaign(plan, context_.matrix);
  campaign.options.push_back({watched_job_option, "true"});
  const auto executable = os::find_executable(plan.command.front(), plan.environment);
  // A query would compete with the job for a GPU in exclusive mode.
  campaign.state = system_monitor_.capture_baseline({executable ? *executable : "", {}, plan.environment}, {},
                                                    /*queries_runtimes=*/false);
  const os::StallGuard guard(output_directory_.get_path());
  store_plan(output_directory_, plan);
  os::replace_file(output_directory_.get_campaign_path(), to_json_line(campaign));
  return std::make_shared<RunStore>(output_directory_, 1, create_journal_header(plan, campaign), 1);
}

RunEvidenceWriter::Callbacks WatchedJob::create_storage_callbacks() {
  return {[this](const std::function<void()>& work) { executor_.run_while_draining_output(work); },
          [this](Duration) {
            throw std::system_error(os::make_stalled_file_system_error(),
                                    "cannot write to " + output_directory_.get_path());
          },
          [this](const Snapshot*, std::error_code error, const std::string& directory) {
            context_.log_message(fmt::format("cannot store evidence in {}: {}{}",
                                             output_directory_.get_path(), error.message(),
                                             directory.empty() ? "" : "; a copy is in " + directory));
          }};
}

WatchdogExecutor::Callbacks WatchedJob::create_executor_callbacks() {
  return {.poll_events = [this](int wake_descriptor) { poll_events(wake_descriptor); },
          .store_stall = [this](const Snapshot& snapshot, size_t) { begin_stall(snapshot, std::nullopt); },
          .assign_running_tests =
              [this](std::vector<Process>& processes) {
                matcher_.get_failure_scanner().assign_running_tests(processes);
                for (Process& process : processes) context_.matrix.secrets.mask(process.test);
              },
          .add_reaped_children =
              [this](Snapshot& snapshot) {
                add_reaped_children(job_.library_log.get_descriptor(), job_.start_time, snapshot);
              },
          .filter_poll_result =
              [this](watchdog::ProcessPollResult& result) {
                for (const std::string& key : job_.output.get_file_keys()) result.new_output.erase(key);
              }};
}

void WatchedJob::read_output() {
  watchdog::ProgressTracker& progress_tracker = watchdog_.get_progress_tracker();
  job_.output.get_copy().read_available([&](std::string_view bytes) {
    std::string masked;
    if (context_.matrix.secrets.is_any_in(bytes)) context_.matrix.secrets.mask(masked = bytes);
    record_.get_log().append(masked.empty() ? bytes : masked);
    matcher_.scan_output(bytes);
    progress_tracker.process_output(bytes);
  });
  if (const auto heartbeats = job_.heartbeats.read_new_heartbeats())
    progress_tracker.process_heartbeats(*heartbeats);
  if (job_.call_log && !context_.matrix.progress)
    progress_tracker.process_call_count(job_.call_log->get_progress_count());
}

void WatchedJob::poll_events(int wake_descriptor) {
  Deadline deadline = make_deadline(watchdog::ProgressTracker::tick_interval);
  pollfd events[] = {{exit_ ? -1 : job_.supervisor.get_exit_descriptor(), POLLIN, 0},
                     {pending_crash_time_ ? -1 : job_.crash_listener.get_descriptor(), POLLIN, 0},
                     {wake_descriptor, POLLIN, 0},
                     job_.output.get_copy().make_poll_entry(deadline)};
  os::wait_for_any_event(events, deadline);
  if (!exit_) watchdog_.get_progress_tracker().advance_clock();
  if (events[0].revents != 0) {
    exit_ = job_.supervisor.receive_exit();
    run_.duration = get_time_since(job_.start_time);
    job_.output.finish_copying();
  }
  if (events[1].revents != 0) pending_crash_time_ = Clock::now();
  if (pending_crash_time_ && (exit_ || get_time_since(*pending_crash_time_) > max_crash_capture_delay) &&
      accept_crash())
    add_missing_evidence(run_.missing_evidence,
                         {"stacks at a crash", "hangtrap was busy, and did not keep the process waiting"});
  read_output();
  record_.flush();
}

std::optional<CrashListener::CrashConnection> WatchedJob::accept_crash() {
  pending_crash_time_.reset();
  std::vector run_files{job_.heartbeats.get_descriptor(), job_.library_log.get_descriptor()};
  if (job_.call_log) run_files.push_back(job_.call_log->get_descriptor());
  return job_.crash_listener.accept_crash(job_.supervisor.get_pid(), run_files);
}

void WatchedJob::watch_until_exit() {
  while (!exit_) {
    poll_events(-1);
    if (pending_crash_time_) capture_crash();
    if (crash_ && !exit_ && !has_just_crashed()) store_survived_crash();
    update_latest_stall();
    if (auto result = exit_ ? std::nullopt : executor_.execute_tick()) handle_verdict(std::move(*result));
  }
  if (!exit_->has_remaining_processes) job_.heartbeats.remove_file();
  for (const Deadline deadline =
           make_deadline(exit_->has_remaining_processes ? shared_output_timeout : final_output_timeout);
       !job_.output.is_complete() &&
       os::wait_for_event(job_.output.get_copy().get_reader(), POLLIN, deadline) && Clock::now() < deadline;)
    read_output();
  classify_outcome();
  store_outcome();
  if (notifier_.has_findings())
    context_.log_message("for details: hangtrap report " + quote_for_shell(output_directory_.get_path()));
  for (const Deadline deadline = make_deadline(2 * context_.on_finding_timeout + 2s);
       notifier_.has_pending_commands() && Clock::now() < deadline; poll_events(-1))
    std::ignore = ::write(job_.completion_pipe, "", 1);
}

}  // namespace hangtrap::harness
