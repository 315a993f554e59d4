#pragma once

#include "evidence/campaign.hpp"

namespace hangtrap {

/// The directory layout of what `run`, `attach` and `watch` store; see docs/formats.md.
class OutputDirectory {
 public:
  /// Creates `path`, or accepts an existing directory without hangtrap's files; throws otherwise. If `path`
  /// is empty, generates a timestamped name.
  static OutputDirectory create(const std::string& path);
  /// Throws unless `path` contains a campaign or a snapshot.
  static OutputDirectory open(const std::string& path);
  /// Removes the files of a campaign that failed to start. Keeps the command log.
  void remove_campaign_files() const;

  const std::string& get_path() const { return path_; }
  std::string get_campaign_path() const { return path_ + "/campaign.json"; }
  std::string get_snapshot_path() const { return path_ + "/snapshot.json"; }
  std::string get_post_run_state_path() const { return path_ + "/aftermath.json"; }
  static std::string get_report_path(const std::string& path) { return path + "/report.html"; }
  std::string get_journal_directory() const { return path_ + "/journal"; }
  std::string get_runs_directory() const { return path_ + "/runs"; }
  std::string get_plan_path() const { return path_ + "/plan.json"; }
  std::string get_command_log_path() const { return path_ + "/commands.log"; }
  std::string get_reserve_path() const { return path_ + "/.reserve"; }
  std::string get_journal_path(unsigned session_number) const;
  std::string get_session_result_path(unsigned session_number) const;
  std::string get_output_path(const Run& run) const { return get_run_path(run, "log"); }
  std::string get_snapshot_path(const Run& run) const { return get_run_path(run, "json"); }
  /// The snapshot of a process that crashed while its run continued.
  std::string get_crash_path(const Run& run) const { return get_run_path(run, "crash.json"); }
  /// With --record: the CallDigest that a report shows, and the full Recording that a reproducer is generated
  /// from.
  std::string get_calls_path(const Run& run) const { return get_run_path(run, "calls.json"); }
  std::string get_recording_path(const Run& run) const { return get_run_path(run, "recording.json"); }
  std::string get_code_directory() const { return get_runs_directory() + "/kernels"; }
  std::string get_code_path(uint64_t hash) const;
  /// The ReproducerTrial that `shrink` and `reproducer --verify` store.
  static std::string get_trial_path(const std::string& recording_path) { return recording_path + ".trial"; }
  /// Relative to the output directory: where the nodes of a Slurm job write their snapshots.
  static constexpr const char* nodes_subdirectory = "nodes";
  static constexpr const char* dumps_subdirectory = "dumps";
  std::string get_nodes_subdirectory(const Run& run) const {
    return get_run_path(run, "nodes").substr(path_.size() + 1);
  }
  /// The output directory of one of the tasks that srun started.
  static std::string get_task_directory(const std::string& path, unsigned task);
  /// Returns this directory if it contains a campaign, and otherwise the directories of its tasks.
  std::vector<OutputDirectory> list_campaign_directories() const;
  /// The snapshot of run.stalls[index].
  std::string get_stall_path(const Run& run, size_t index) const;

  void create_campaign_subdirectories() const;
  bool has_campaign() const;
  static bool has_campaign_at(const std::string& path) { return OutputDirectory(path).has_campaign(); }
  Campaign load_campaign() const;
  PostRunState load_post_run_state() const;

 private:
  explicit OutputDirectory(std::string path, bool is_new = false) : path_(std::move(path)), is_new_(is_new) {}
  bool has_failed_setup_log() const;
  std::string get_run_path(const Run& run, std::string_view extension) const;

  std::string path_;
  bool is_new_;
};

void store_snapshot(const std::string& file, const Snapshot& snapshot);
Snapshot load_snapshot(const std::string& file);

}  // namespace hangtrap
