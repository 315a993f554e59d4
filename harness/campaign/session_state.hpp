#pragma once

#include <condition_variable>

#include "analysis/statistics/campaign_statistics.hpp"
#include "harness/campaign/campaign_context.hpp"
#include "harness/campaign/run_scheduler.hpp"
#include "harness/chaos/chaos_session.hpp"
#include "harness/gpu_cores/dump_policy.hpp"
#include "harness/storage/run_store.hpp"
#include "watchdog/progress/hang_timeout_estimator.hpp"

namespace hangtrap::harness {

/// State that all jobs of one session share. Thread-safe.
class SessionState {
 public:
  /// Continues from the runs that the output directory already contains.
  SessionState(const CampaignContext& context, const ConfigurationMatrix& matrix, const Campaign& campaign,
               RunStore& run_store, unsigned session_number);

  struct ScheduledRun {
    Run run;
    watchdog::HangTimeoutEstimator timeout_estimator;
    /// True for the first run of its configuration in this session.
    bool is_first = false;
  };

  /// Blocks while another job has paused scheduling. Returns std::nullopt when there are no more runs.
  std::optional<ScheduledRun> begin_run();
  /// Returns true if `run` is the first run of a finding. If `pauses_scheduling` is true, no run starts until
  /// resume_scheduling is called.
  bool end_run(const Run& run, const Snapshot* snapshot, bool pauses_scheduling);
  void resume_scheduling();
  /// Waits until no run is active, and interrupts runs that exceed the command timeout. Returns false if the
  /// campaign is aborted first or the runs still do not end.
  bool wait_for_active_runs();

  /// Prevents new runs from starting. The first `reason` other than a normal completion is kept.
  void request_stop(StopReason reason, std::string error = "");
  /// Returns true if the active runs must also be terminated.
  bool should_interrupt_runs() const;
  /// Returns true after a signal or a campaign error. Expiry of --for does not count.
  bool is_aborted() const;
  SessionResult get_result() const;
  bool has_passed(uint32_t configuration) const;
  /// These three do not lock: call them only after all jobs have finished.
  uint64_t get_last_run_number() const { return scheduler_.get_last_run_number(); }
  bool has_runs() const { return statistics_.get_run_count() != 0; }
  bool has_kept_run_alive() const { return statistics_.get_kept_alive_pid().has_value(); }

  template <class Call>
  void notify_observer(Call call) {
    const std::lock_guard lock(mutex_);
    call(context_.observer);
  }
  void report_progress();
  /// `forecast` is empty unless `run` is suspect.
  void set_forecast(const Run& run, const std::optional<watchdog::TerminationForecast>& forecast);
  void learn_healthy_stacks(uint32_t configuration, const analysis::StackHashes& hashes);
  GpuDumpPolicy& get_gpu_dump_policy() { return gpu_dump_policy_; }
  ChaosSession& get_chaos_session() { return chaos_session_; }

 private:
  bool is_expired_or_aborted() const;
  SessionResult describe_storage_failure(std::error_code error) const;
  void restore_run(const Run& run);

  const CampaignContext& context_;
  RunStore& run_store_;
  const unsigned session_number_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  RunScheduler scheduler_;
  GpuDumpPolicy gpu_dump_policy_;
  ChaosSession chaos_session_{context_.rules};
  analysis::CampaignStatistics statistics_;
  std::vector<watchdog::HangTimeoutEstimator> timeout_estimators_;
  std::map<uint64_t, watchdog::TerminationForecast> suspect_runs_;
  std::vector<bool> has_started_configuration_;
  /// Moved back by the duration of the earlier sessions.
  Clock::time_point start_time_ = Clock::now();
  Deadline deadline_ = Deadline::max();
  uint64_t previous_run_count_ = 0;
  unsigned active_run_count_ = 0;
  unsigned pause_count_ = 0;
  std::optional<SessionResult> result_;
  std::atomic<bool> is_stopped_ = false;
  std::atomic<bool> is_interrupting_runs_ = false;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace hangtrap::harness
