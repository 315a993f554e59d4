// How the stalls, crashes and outcome of a watched job are stored and announced.
#include <sys/wait.h>

#include "analysis/diagnosis/diagnose.hpp"
#include "analysis/diagnosis/failure_message.hpp"
#include "harness/gpu_cores/cuda_usage.hpp"
#include "harness/run/exit_classification.hpp"
#include "harness/run/run_privacy.hpp"
#include "harness/watch/watched_job.hpp"

namespace hangtrap::harness {
namespace {

/// A job that fails within this time and this many bursts after a stall has only reported its timeout.
constexpr Duration max_stall_to_exit_delay = 1min;
constexpr uint64_t max_stall_to_exit_burst_count = 5;
/// A launcher exits within this time after one of its children crashes.
constexpr Duration max_launcher_exit_delay = 5s;
constexpr size_t max_stored_crash_count = 32;
constexpr size_t max_crash_count_per_signature = 3;
/// Applies once crashes are no longer stored.
constexpr Duration repeated_crash_capture_interval = 1min;

void remove_crash_evidence_notes(Run& run) {
  std::erase_if(run.missing_evidence,
                [](const MissingEvidence& item) { return item.loss == EvidenceLoss::crash_stacks; });
}

bool is_ended_by_request(int wait_status) {
  const int signal = get_terminating_signal(wait_status);
  return is_terminated_by_request(wait_status) || signal == SIGHUP || signal == SIGPIPE ||
         signal == SIGUSR1 || signal == SIGUSR2;
}

}  // namespace

void WatchedJob::begin_stall(Snapshot snapshot, std::optional<Verdict> verdict) {
  update_latest_stall();
  record_omitted_gpu_core(snapshot);
  const watchdog::ProgressTracker& progress_tracker = watchdog_.get_progress_tracker();
  latest_stall_ = {.snapshot = std::move(snapshot),
                   .progress_count = watchdog_.get_progress_count_before_snapshot(),
                   .burst_count = progress_tracker.get_history().get_burst_count(),
                   .verdict = verdict};
  update_latest_stall();
}

void WatchedJob::handle_verdict(watchdog::WatchdogResult result) {
  if (result.snapshot.samples.back().processes.empty()) return;
  if (!latest_stall_ || latest_stall_->end_time)
    return begin_stall(std::move(result.snapshot), result.verdict);
  record_omitted_gpu_core(result.snapshot);
  latest_stall_->snapshot = std::move(result.snapshot);
  latest_stall_->verdict = result.verdict;
  if (latest_stall_->index) store_latest_stall();
}

void WatchedJob::update_run() {
  const watchdog::ProgressTracker& progress_tracker = watchdog_.get_progress_tracker();
  if (!exit_) run_.duration = get_time_since(job_.start_time);
  run_.phase = progress_tracker.get_phase();
  run_.max_no_progress_duration =
      std::max(progress_tracker.get_history().get_maximum(), progress_tracker.get_no_progress_duration());
  if (latest_stall_ && latest_stall_->index)
    stall_log_.get_stalls()[*latest_stall_->index] = {latest_stall_->snapshot.diagnosis->signature,
                                                      latest_stall_->duration,
                                                      latest_stall_->end_time.has_value()};
  run_.stalls = stall_log_.get_stalls();
  if (stall_log_.has_replaced_stalls())
    add_missing_evidence(run_.missing_evidence,
                         {"some stalls", "watch keeps 3 snapshots for each signature and 32 in total"});
  run_.private_values.clear();
  protect_private_text(run_, context_.matrix.secrets, executor_.get_private_values(),
                       context_.plan.environment);
}

void WatchedJob::store_latest_stall() {
  const LatestStall& stall = *latest_stall_;
  update_run();
  record_.record_stall(stall.snapshot, *stall.index, run_.stalls);
  notifier_.announce_finding(stall.verdict ? "hang" : "stall", stall.snapshot.diagnosis->signature,
                             fmt::format("no progress for {}: {}", format_duration(stall.duration),
                                         context_.format_snapshot_summary(stall.snapshot)),
                             output_directory_.get_stall_path(run_, *stall.index));
}

void WatchedJob::update_latest_stall() {
  if (!latest_stall_ || latest_stall_->end_time) return;
  LatestStall& stall = *latest_stall_;
  const watchdog::ProgressTracker& progress_tracker = watchdog_.get_progress_tracker();
  const bool has_ended = progress_tracker.get_progress_count() != stall.progress_count;
  stall.duration = std::max({stall.duration, stall.snapshot.no_progress_duration.value_or(0s),
                             has_ended ? 0s : progress_tracker.get_no_progress_duration()});
  if (!stall.index) {
    stall.index = stall_log_.add_stall(stall.snapshot.diagnosis->signature, get_time_since(job_.start_time));
    if (stall.index) store_latest_stall();
  }
  if (!has_ended) return;
  stall.end_time = Clock::now();
  if (!stall.index) return;
  context_.log_message("progress resumed after " + format_duration(stall.duration));
  update_run();
  record_.append_provisional_entry(run_);
}

bool WatchedJob::has_just_crashed() const {
  return crash_ && (crash_->crash->pid == job_.pid || get_time_since(crash_time_) < max_launcher_exit_delay);
}

void WatchedJob::capture_crash() {
  auto connection = accept_crash();
  if (!connection) return;
  const bool is_root_crash = connection->crash.pid == job_.pid;
  // Of several crashes in quick succession the first is the cause.
  if (crash_ && (!is_root_crash || crash_->crash->pid == job_.pid)) return;
  if (!is_root_crash && Clock::now() < next_crash_capture_time_) return;
  Snapshot snapshot = executor_.capture_crash(connection->crash);
  connection.reset();
  if (crash_) store_survived_crash();
  record_omitted_gpu_core(snapshot);
  crash_ = std::move(snapshot);
  crash_time_ = Clock::now();
  is_crash_announced_ = false;
  // store_outcome stores and announces it, with the job's last output.
  if (is_root_crash) return;

  const SystemText& signature = crash_->diagnosis->signature;
  if (stored_crash_count_ >= max_stored_crash_count ||
      ++crash_counts_[signature] > max_crash_count_per_signature) {
    next_crash_capture_time_ = make_deadline(repeated_crash_capture_interval);
    return add_missing_evidence(
        run_.missing_evidence,
        {"some crashes", "watch keeps 3 snapshots for each signature and 32 in total"});
  }
  // Until the job has survived the crash, its snapshot is that of the job's run.
  record_.record_interruption(*crash_);
  is_crash_announced_ = true;
  notifier_.announce_finding("crash", signature, context_.format_snapshot_summary(*crash_), "");
}

void WatchedJob::store_survived_crash() {
  const std::optional<Snapshot> snapshot = std::exchange(crash_, std::nullopt);
  if (!is_crash_announced_) return;
  Run run{.session_number = run_.session_number,
          .number = run_.number + ++stored_crash_count_,
          .started = snapshot->capture_time};
  try {
    RunEvidenceWriter writer(run_store_, storage_worker_, run, job_.call_log, create_storage_callbacks());
    run.outcome = Outcome::crash;
    run.signal = snapshot->crash->signal;
    run.signature = snapshot->diagnosis->signature;
    run.failed_rank = find_crashed_rank(*snapshot);
    writer.get_log().append(record_.get_log().get_output_tail());
    writer.finish(snapshot);
    storage_worker_.submit([path = output_directory_.get_snapshot_path(run_)] { ::unlink(path.c_str()); });
  } catch (const std::system_error& error) {
    context_.log_message(error.what());
  }
}

void WatchedJob::classify_outcome() {
  const std::string_view output_tail = record_.get_log().get_output_tail();
  classify_exit(run_, exit_->status, output_tail, crash_ ? &*crash_ : nullptr, has_just_crashed());
  const bool is_crash_fatal = crash_ && run_.signature == crash_->diagnosis->signature;
  if (is_crash_fatal) snapshot_ = std::exchange(crash_, std::nullopt);
  if (crash_) store_survived_crash();
  if (!is_crash_fatal && is_ended_by_request(exit_->status)) {
    remove_crash_evidence_notes(run_);
    run_.outcome = Outcome::interrupted;
    run_.signature.clear();
    run_.message.clear();
  }
  if (!latest_stall_) return;

  LatestStall& stall = *latest_stall_;
  if (run_.outcome == Outcome::pass) {
    if (!stall.end_time) stall.end_time = Clock::now();
    return;
  }
  if (stall.end_time && get_time_since(*stall.end_time) < max_stall_to_exit_delay &&
      watchdog_.get_progress_tracker().get_history().get_burst_count() <
          stall.burst_count + max_stall_to_exit_burst_count)
    stall.end_time.reset();
  if (stall.end_time) return;
  stall_log_.lift_rate_limit();
  if (!stall.index &&
      (stall.index = stall_log_.add_stall(stall.snapshot.diagnosis->signature, run_.duration)))
    store_latest_stall();
  // A job that fails by itself keeps that outcome, and its stall shows where it was blocked.
  if (!stall.verdict || (run_.outcome != Outcome::interrupted && run_.signal != "SIGKILL")) return;
  remove_crash_evidence_notes(run_);
  run_.outcome = Outcome::hang;
  run_.verdict = stall.verdict;
  run_.signature = stall.snapshot.diagnosis->signature;
  snapshot_ = stall.snapshot;
}

void WatchedJob::store_outcome() {
  const std::string_view output_tail = record_.get_log().get_output_tail();
  const Snapshot* snapshot = snapshot_ ? &*snapshot_ : nullptr;
  matcher_.apply_matches(run_);
  name_failure(run_, matcher_.get_failure_scanner(), snapshot, output_tail);
  if (is_failure(run_)) run_.runtime_errors = analysis::extract_runtime_errors(output_tail, context_.rules);
  if (is_failure(run_) && job_.output.has_unread_stream())
    run_.missing_evidence.push_back(
        {"the job's output", "watch reads a pipe or a terminal only with --progress"});
  update_run();
  // The hang is no longer listed as a stall too.
  if (run_.verdict && *latest_stall_->index + 1 == run_.stalls.size())
    record_.record_watchdog_result(*snapshot_, latest_stall_->index);
  // The snapshot of a hang already has the kernel log.
  if (!run_.verdict) {
    system_monitor_.needs_post_run_check(run_);
    system_monitor_.attach_kernel_log(run_, snapshot_ ? &*snapshot_ : nullptr);
  }
  if (snapshot_) snapshot_->diagnosis = analysis::diagnose_snapshot(*snapshot_, context_.rules);
  const std::vector<std::string> libraries = job_.library_log.take_paths();
  if (job_.call_log) job_.call_log->set_final_state(snapshot, libraries);
  if (is_failure(run_))
    system_monitor_.get_post_run_store().record_libraries(libraries, snapshot, 0, run_.missing_evidence);
  record_.finish(snapshot_);
  storage_worker_.submit([store = run_store_] { store->try_write([&] { store->get_journal().close({}); }); });
  const bool is_announced =
      run_.verdict || (run_.outcome == Outcome::crash && snapshot_ && is_crash_announced_);
  if (is_failure(run_) && !is_announced)
    notifier_.announce_finding(get_enum_name(run_.outcome), run_.signature,
                               context_.format_run_summary(run_, snapshot),
                               snapshot_ ? output_directory_.get_snapshot_path(run_) : "");
  storage_worker_.wait_until_idle();
}

}  // namespace hangtrap::harness
