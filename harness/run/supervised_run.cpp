#include "harness/run/supervised_run.hpp"

#include "analysis/diagnosis/collectives/collective_timeout.hpp"
#include "analysis/diagnosis/diagnose.hpp"
#include "analysis/diagnosis/failure_message.hpp"
#include "capture/process/capture_errors.hpp"
#include "evidence/decision_log.hpp"
#include "harness/run/exit_classification.hpp"
#include "harness/run/reaped_children.hpp"
#include "harness/run/run_input.hpp"
#include "harness/run/run_privacy.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/stalled_file_system.hpp"
#include "os/process/environment.hpp"
#include "os/text_fields.hpp"
#include "probes/crash_notice.hpp"
#include "probes/library_log.hpp"

namespace hangtrap::harness {
namespace {

/// Test suites crash child processes on purpose, so the capture overhead must be bounded.
constexpr int max_captured_crash_count = 16;
/// A launcher exits within this time after one of its children crashes.
constexpr Duration max_crash_to_exit_delay = 5s;

}  // namespace

SupervisedRun::SupervisedRun(const Dependencies& dependencies, JobContext& job_context,
                             SessionState::ScheduledRun scheduled_run, std::vector<std::string> environment)
    : job_context_(job_context),
      campaign_context_(dependencies.context),
      matrix_(dependencies.matrix),
      session_(dependencies.session),
      forwarded_signals_(dependencies.forwarded_signals),
      base_environment_(std::move(environment)),
      run_(std::move(scheduled_run.run)),
      is_first_of_configuration_(scheduled_run.is_first),
      call_log_(campaign_context_.plan.record
                    ? std::make_shared<recorder::CallLog>(job_context.kernel_durations)
                    : nullptr),
      record_(dependencies.run_store, job_context.storage_worker, run_, call_log_,
              create_storage_callbacks()),
      matcher_(matrix_.fail_on),
      remote_tasks_(job_context.supervisor->make_target(), campaign_context_.output_directory,
                    campaign_context_.output_directory.get_nodes_subdirectory(run_),
                    {{},
                     campaign_context_.plan.sysroot,
                     campaign_context_.plan.rule_files,
                     campaign_context_.plan.ask_debuginfod,
                     campaign_context_.plan.hosts},
                    campaign_context_.rules),
      timeout_estimator_(std::move(scheduled_run.timeout_estimator)),
      watchdog_(campaign_context_.rules, timeout_estimator_, time_source_,
                {.progress_pattern = matrix_.progress}),
      executor_(watchdog_, job_context.supervisor->make_target(),
                {campaign_context_.rules, job_context.symbolizer, job_context.system_monitor, remote_tasks_,
                 call_log_.get()},
                {.poll_events = [this](int wake_descriptor) { poll_events(wake_descriptor); },
                 .store_stall =
                     [this](const Snapshot& snapshot, size_t stall_index) {
                       record_.record_stall(snapshot, stall_index, watchdog_.get_stalls());
                       report_suspicion(&snapshot);
                     },
                 .assign_running_tests =
                     [this](std::vector<Process>& processes) {
                       matcher_.get_failure_scanner().assign_running_tests(processes);
                       for (Process& process : processes) matrix_.secrets.mask(process.test);
                     },
                 .add_reaped_children =
                     [this](Snapshot& snapshot) {
                       add_reaped_children(job_context_.library_log.get_descriptor(), start_time_, snapshot);
                     }},
                matrix_.scenario && matrix_.scenario->drill) {}

void SupervisedRun::report_message(const std::string& message) {
  session_.notify_observer([&](CampaignObserver& observer) { observer.on_message(run_, message); });
}

void SupervisedRun::report_suspicion(const Snapshot* stall_snapshot) {
  const std::optional<watchdog::TerminationForecast> forecast = watchdog_.get_termination_forecast();
  const bool was_suspect = std::exchange(is_suspect_, forecast.has_value());
  if (is_suspect_ || was_suspect) session_.set_forecast(run_, forecast);
  if (is_suspect_ && (stall_snapshot != nullptr || !was_suspect) && !is_interrupted_)
    session_.notify_observer(
        [&](CampaignObserver& observer) { observer.on_suspect_run(run_, stall_snapshot, *forecast); });
}

RunEvidenceWriter::Callbacks SupervisedRun::create_storage_callbacks() {
  const auto check_stall = [this](Duration stall_duration) {
    const Duration timeout = campaign_context_.rules.limits.storage_timeout;
    if (stall_duration >= timeout || session_.should_interrupt_runs())
      throw std::system_error(
          os::make_stalled_file_system_error(),
          "cannot write to the output directory " + campaign_context_.output_directory.get_path());
    if (!std::exchange(has_reported_stall_, true))
      report_message("the output directory is not responding; waiting up to " + format_duration(timeout) +
                     " before this run starts");
  };
  const auto report_unstored = [this](const Snapshot* snapshot, std::error_code error,
                                      const std::string& directory) {
    const std::string message =
        fmt::format("cannot store its evidence in {}: {}{}", campaign_context_.output_directory.get_path(),
                    error.message(), directory.empty() ? "" : "; a copy is in " + directory);
    session_.notify_observer(
        [&](CampaignObserver& observer) { observer.on_unstored_evidence(run_, snapshot, message); });
  };
  return {[this](const std::function<void()>& work) { executor_.run_while_draining_output(work); },
          check_stall, report_unstored};
}

bool SupervisedRun::start_process() {
  const os::Command& command = matrix_.resolved_configurations[run_.configuration].command;
  StartRequest request{{command.executable, command.arguments, base_environment_},
                       campaign_context_.plan.keep};
  std::vector<std::string>& environment = request.command.environment;
  os::set_variable(environment, probes::heartbeat_variable, heartbeats_.get_path());
  chaos_.start_perturbation(environment);
  // Preloaded before the crash hook, so that the hook's constructor runs first.
  if (call_log_) call_log_->configure_environment(environment);
  job_context_.crash_listener.configure_environment(environment, job_context_.supervisor->get_pid());
  os::set_variable(environment, probes::library_log_variable, job_context_.library_log.get_path());
  if (is_first_of_configuration_) os::set_variable(environment, probes::log_everything_variable, "1");
  gpu_cores_.configure_environment(environment);
  flight_recorder_pipes_.configure_environment(command.arguments,
                                               campaign_context_.output_directory.get_path(), environment);

  const auto input = open_run_input(campaign_context_.plan.input);
  const auto child =
      input ? job_context_.supervisor->start_run(request, input->get(), output_.get_writer()) : input.error();
  output_.close_writer();
  if (child) {
    pid_ = *child;
    log_decision("run", "run {} started: configuration {}, pid {}", run_.number, run_.configuration, pid_);
    job_context_.system_monitor.get_post_run_store().record_run_process(pid_);
    return true;
  }
  const std::string error_context = input ? "cannot run " + request.command.arguments.front()
                                          : "cannot read " + campaign_context_.plan.input;
  if (run_.number == 1) throw std::system_error(child.error(), error_context);
  // Rebuilding the program during a campaign skips some runs, but does not stop the campaign.
  run_.outcome = Outcome::skip;
  run_.message = error_context + ": " + child.error().message();
  log_decision("run", "run {} skipped: {}: {}", run_.number, error_context, child.error().message());
  os::wait_for_event(campaign_context_.interrupt_signals.get_descriptor(), POLLIN, make_deadline(1s));
  return false;
}

void SupervisedRun::read_output() {
  watchdog::ProgressTracker& progress_tracker = watchdog_.get_progress_tracker();
  output_.read_available([&](std::string_view bytes) {
    std::string masked;
    if (matrix_.secrets.is_any_in(bytes)) matrix_.secrets.mask(masked = bytes);
    record_.get_log().append(masked.empty() ? bytes : masked);
    const bool had_timed_out_test = matcher_.get_failure_scanner().has_timed_out_test();
    matcher_.scan_output(bytes);
    // The runner goes on to other tests, whose snapshots must not replace this one.
    if (!had_timed_out_test && matcher_.get_failure_scanner().has_timed_out_test())
      is_runner_timeout_pending_ = true;
    if (!has_collective_timed_out_ && analysis::reports_collective_timeout(bytes)) {
      has_collective_timed_out_ = true;
      runner_timeout_result_ = watchdog_.judge_collective_timeout();
    }
    if (!is_terminating_) progress_tracker.process_output(bytes);
  });
  heartbeats_.read_available([&](std::string_view bytes) {
    if (!is_terminating_) progress_tracker.process_heartbeats(bytes);
  });
  if (call_log_ && !is_terminating_ && !matrix_.progress)
    progress_tracker.process_call_count(call_log_->get_progress_count());
}

void SupervisedRun::poll_events(int wake_descriptor) {
  const Deadline first_flush = start_time_ + RunEvidenceWriter::first_flush_delay;
  Deadline deadline =
      Clock::now() >= first_flush ? make_deadline(watchdog::ProgressTracker::tick_interval) : first_flush;
  pollfd events[] = {
      {exit_ || run_.kept_pid ? -1 : job_context_.supervisor->get_exit_descriptor(), POLLIN, 0},
      {is_interrupted_ ? -1 : campaign_context_.interrupt_signals.get_descriptor(), POLLIN, 0},
      {is_crash_pending_ ? -1 : job_context_.crash_listener.get_descriptor(), POLLIN, 0},
      {wake_descriptor, POLLIN, 0},
      output_.make_poll_entry(deadline),
      heartbeats_.make_poll_entry(deadline)};
  os::wait_for_any_event(events, deadline);
  watchdog_.get_progress_tracker().exclude_time(chaos_.take_injected_time());
  if (!exit_ && !is_terminating_) watchdog_.get_progress_tracker().advance_clock();
  if (events[0].revents != 0) {
    // The exit notification of an earlier run can race with the request to terminate it.
    if (const ExitNotification exit = job_context_.supervisor->receive_exit(); exit.pid == pid_) exit_ = exit;
  }
  is_interrupted_ = is_interrupted_ || events[1].revents != 0 || (!exit_ && session_.should_interrupt_runs());
  is_crash_pending_ = is_crash_pending_ || events[2].revents != 0;
  if (is_crash_pending_ && is_terminating_) capture_crash();
  read_output();
  if (Clock::now() >= first_flush) record_.flush();
  received_signal_counts_ = forwarded_signals_.read_counts();
  session_.report_progress();
}

void SupervisedRun::capture_crash() {
  is_crash_pending_ = false;
  std::vector run_files{heartbeats_.get_writer(), job_context_.library_log.get_descriptor()};
  if (call_log_) run_files.push_back(call_log_->get_descriptor());
  const auto crash_connection =
      job_context_.crash_listener.accept_crash(job_context_.supervisor->get_pid(), run_files);
  if (!crash_connection || is_terminating_) return;
  // Of several crashes in quick succession the first is the cause, unless the run's root process is crashing
  // now.
  const bool is_root_process_crash =
      crash_connection->crash.pid == pid_ && !(crash_ && crash_->crash->pid == pid_);
  if (!is_root_process_crash && (has_just_crashed() || captured_crash_count_ >= max_captured_crash_count)) {
    log_decision("run", "run {}: crash of pid {} not captured: follows another crash {}, {} captured so far",
                 run_.number, crash_connection->crash.pid, has_just_crashed(), captured_crash_count_);
    return;
  }
  log_decision("run", "run {}: capturing the crash of pid {}", run_.number, crash_connection->crash.pid);
  ++captured_crash_count_;
  crash_ = executor_.capture_crash(crash_connection->crash);
  if (!gpu_cores_.handle_crash(*crash_)) {
    if (!is_root_process_crash) record_.record_crash(*crash_);
    save_cores(*crash_);
  }
  crash_time_ = Clock::now();
}

bool SupervisedRun::has_just_crashed() const {
  // Writing a core file can take arbitrarily long.
  return crash_ && (crash_->crash->pid == pid_ || get_time_since(crash_time_) < max_crash_to_exit_delay);
}

void SupervisedRun::monitor_run() {
  const watchdog::ProgressTracker& progress_tracker = watchdog_.get_progress_tracker();
  std::optional<watchdog::WatchdogResult> watchdog_result;
  for (bool was_stopped = false; !exit_ && !is_interrupted_ && !watchdog_result;) {
    poll_events(-1);
    forward_signals();
    if (is_crash_pending_) capture_crash();
    if (std::exchange(is_runner_timeout_pending_, false))
      runner_timeout_result_ = watchdog_.judge_runner_timeout();
    if (!exit_ && !is_interrupted_) watchdog_result = executor_.execute_tick();
    if (!watchdog_result) report_suspicion(nullptr);
    if (!std::exchange(was_stopped, progress_tracker.is_stopped()) && was_stopped)
      report_message("stopped by a signal or a debugger; this time does not count");
  }
  // After SIGTERM, the run continues in order to save its checkpoint.
  if (!exit_ && !watchdog_result)
    snapshot_ = executor_.capture_interrupted_run(!os::is_signal_pending(SIGTERM));
  run_.duration = get_time_since(start_time_);
  run_.phase = progress_tracker.get_phase();
  run_.repeats_lines = progress_tracker.has_repeated_lines();
  run_.stalls = watchdog_.get_stalls();
  run_.phase_durations =
      progress_tracker.get_history().get_phase_durations(progress_tracker.get_active_time());
  run_.max_no_progress_duration =
      std::max(progress_tracker.get_history().get_maximum(), progress_tracker.get_no_progress_duration());
  if (const Duration stopped_duration =
          progress_tracker.get_time_stopped() + progress_tracker.get_time_suspended();
      stopped_duration > 0s)
    run_.stopped_duration = stopped_duration;

  if (exit_) return handle_exit(), review_exited_run();
  if (watchdog_result) return handle_watchdog_result(std::move(*watchdog_result));
  log_decision("run", "run {} interrupted: {}", run_.number,
               campaign_context_.interrupt_signals.has_pending_signal()
                   ? "hangtrap received a signal"
                   : "the campaign is stopping or recovering the machine");
  run_.outcome = Outcome::interrupted;
  if (!record_late_verdict(watchdog_.judge_interrupted_run()) && snapshot_ &&
      record_.record_interruption(*snapshot_))
    report_message("interrupted; its stacks are in " +
                   campaign_context_.output_directory.get_snapshot_path(run_));
  wait_for_checkpoint();
  terminate_processes(0s);
}

void SupervisedRun::collect_post_run_state() {
  capture::SystemMonitor& system_monitor = job_context_.system_monitor;
  std::vector<MissingEvidence> missing_evidence;
  if (system_monitor.needs_post_run_check(run_))
    executor_.run_while_draining_output([&] {
      missing_evidence = system_monitor.run_post_run_check(run_, campaign_context_.plan.jobs == 1);
    });
  for (MissingEvidence& missing_item : missing_evidence)
    add_missing_evidence(run_.missing_evidence, std::move(missing_item));
  system_monitor.attach_kernel_log(run_, snapshot_ ? &*snapshot_ : nullptr);
  const std::vector<std::string> libraries = job_context_.library_log.take_paths();
  if (call_log_) call_log_->set_final_state(get_snapshot(), libraries);
  if (is_first_of_configuration_ || is_failure(run_))
    system_monitor.get_post_run_store().record_libraries(libraries, get_snapshot(), run_.configuration,
                                                         run_.missing_evidence);
}

Run SupervisedRun::execute_run() {
  const size_t thread_failure_count = os::get_thread_creation_failure_count();
  if (start_process()) monitor_run();
  // Without threads, the snapshot of an interrupted run is empty and is discarded.
  if (run_.outcome == Outcome::interrupted && !snapshot_ &&
      os::get_thread_creation_failure_count() != thread_failure_count)
    add_missing_evidence(run_.missing_evidence, capture::describe_thread_creation_failure());
  read_output();
  is_terminating_ = true;
  matcher_.apply_matches(run_);
  name_failure(run_, matcher_.get_failure_scanner(), get_snapshot(), record_.get_log().get_output_tail());
  gpu_cores_.finish_run(snapshot_, record_.get_log().get_output_tail());
  discard_unused_cores();
  chaos_.finish_run();
  protect_private_text(run_, matrix_.secrets, executor_.get_private_values(), base_environment_);
  if (is_failure(run_))
    run_.runtime_errors =
        analysis::extract_runtime_errors(record_.get_log().get_output_tail(), campaign_context_.rules);
  collect_post_run_state();
  if (snapshot_) snapshot_->diagnosis = analysis::diagnose_snapshot(*snapshot_, campaign_context_.rules);
  log_decision(
      "run",
      "run {} outcome {}: duration {}, longest no-progress duration {}, {} stalls, {} --fail-on matches",
      run_.number, get_enum_name(run_.outcome), format_duration(run_.duration),
      format_duration(run_.max_no_progress_duration), run_.stalls.size(), run_.matches.size());
  record_.finish(snapshot_);
  return std::move(run_);
}

}  // namespace hangtrap::harness
