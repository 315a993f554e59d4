#include "harness/storage/run_evidence_writer.hpp"

#include <filesystem>
#include <future>
#include <thread>

#include "analysis/calls/call_digest.hpp"
#include "evidence/json.hpp"
#include "harness/storage/temporary_evidence_store.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/stalled_file_system.hpp"

namespace hangtrap::harness {
namespace {

SystemText describe_write_failure(std::error_code error) {
  return SystemText(os::is_out_of_space(error) && error != std::errc::file_too_large
                        ? "the disk was full"
                        : "it could not be written: " + error.message());
}

void finish_log_file(RunStore& run_store, OutputLogFile& file, std::string_view output_tail,
                     std::vector<MissingEvidence>& missing_evidence) {
  const std::error_code error = file.get_failure();
  if (!error) return;
  missing_evidence.push_back({"some output", describe_write_failure(error)});
  // A file size limit loses only the rest of this file.
  if (error == std::errc::file_too_large) return;
  run_store.try_write([&] { throw std::system_error(error); });
  if (os::is_out_of_space(error)) file.append_after_failure(output_tail);
}

}  // namespace

RunEvidenceWriter::RunEvidenceWriter(std::shared_ptr<RunStore> run_store, os::SerialWorker& worker, Run& run,
                                     std::shared_ptr<recorder::CallLog> calls, Callbacks callbacks)
    : run_store_(std::move(run_store)),
      worker_(worker),
      run_(run),
      call_log_(std::move(calls)),
      callbacks_(std::move(callbacks)),
      log_file_(std::make_shared<OutputLogFile>(run_store_->get_output_directory().get_output_path(run))) {
  // The reserved space is for the evidence of runs that have started, so this bypasses RunStore::try_write.
  const auto start = std::make_shared<std::packaged_task<void()>>(
      [run_store = run_store_, run] { run_store->get_journal().append_start(run); });
  std::future<void> started = start->get_future();
  worker_.submit([start] { (*start)(); });
  for (; !worker_.wait_until_idle(); std::this_thread::sleep_for(100ms))
    callbacks_.check_stall(worker_.get_operation_duration());
  started.get();
}

RunEvidenceWriter::~RunEvidenceWriter() {
  if (log_file_) worker_.submit([file = std::move(log_file_)] {});
}

void RunEvidenceWriter::flush() {
  if (const bool is_finished = !log_file_; is_finished) return;
  if (!std::exchange(has_synced_journal_, true))
    worker_.submit([run_store = run_store_] { run_store->get_journal().request_sync(); });
  // While the worker is busy, the output stays in the log's bounded buffer.
  if (auto update = worker_.is_idle() ? log_.take_update() : std::nullopt)
    worker_.submit([file = log_file_, update = std::move(*update)] { file->apply_update(update); });
}

std::error_code RunEvidenceWriter::submit_write(std::function<void()> write) {
  const auto error = std::make_shared<std::error_code>();
  worker_.submit(
      [run_store = run_store_, write = std::move(write), error] { *error = run_store->try_write(write); });
  bool is_done = false;
  callbacks_.run_while_draining([&] { is_done = worker_.wait_until_idle(); });
  return is_done ? *error : os::make_stalled_file_system_error();
}

void RunEvidenceWriter::store_in_fallback_directory(const Snapshot* snapshot, std::error_code error) {
  std::vector<NamedFile> files{{"output.log", std::string(log_.get_output_tail())}};
  if (snapshot != nullptr) files.push_back({"snapshot.json", to_json_line(*snapshot)});
  if (call_log_)
    files.push_back(
        {"calls.json", to_json_line(analysis::build_call_digest(call_log_->read_recording(snapshot)))});
  std::string directory;
  callbacks_.run_while_draining([&] { directory = store_in_temporary_directory(files); });
  callbacks_.report_unstored(snapshot, error, directory);
  if (snapshot != nullptr && error != os::make_stalled_file_system_error())
    add_missing_evidence(run_.missing_evidence, {.item = "a snapshot",
                                                 .reason = describe_write_failure(error),
                                                 .location = directory,
                                                 .loss = EvidenceLoss::snapshot});
}

bool RunEvidenceWriter::store_snapshot(const std::string& file, const Snapshot& snapshot) {
  std::string text;
  callbacks_.run_while_draining([&] { text = to_json_line(snapshot); });
  const std::error_code error =
      submit_write([file, text = std::move(text)] { os::replace_file(file, text); });
  if (error && unstored_files_.insert(file).second) store_in_fallback_directory(&snapshot, error);
  return !error;
}

void RunEvidenceWriter::store_calls(const Snapshot* snapshot) {
  if (!call_log_ || has_final_calls_) return;
  const std::error_code error =
      submit_write([output_directory = run_store_->get_output_directory(), run = run_, calls = call_log_,
                    recording = call_log_->read_recording(snapshot)] {
        os::replace_file(output_directory.get_calls_path(run),
                         to_json_line(analysis::build_call_digest(recording)));
        os::replace_file(output_directory.get_recording_path(run), to_json_line(recording));
        calls->store_code(recording, output_directory);
      });
  if (error && error != os::make_stalled_file_system_error())
    add_missing_evidence(run_.missing_evidence, {"GPU calls", describe_write_failure(error)});
}

void RunEvidenceWriter::append_provisional_entry(Run run) {
  run.outcome = Outcome::lost;
  submit_write([run_store = run_store_, run = std::move(run)] { run_store->get_journal().append(run); });
}

void RunEvidenceWriter::record_stall(const Snapshot& snapshot, size_t index, std::vector<Stall> stalls) {
  store_snapshot(run_store_->get_output_directory().get_stall_path(run_, index), snapshot);
  store_calls(&snapshot);
  Run provisional_run = run_;
  provisional_run.stalls = std::move(stalls);
  append_provisional_entry(std::move(provisional_run));
}

void RunEvidenceWriter::record_crash(const Snapshot& snapshot) {
  store_snapshot(run_store_->get_output_directory().get_crash_path(run_), snapshot);
  has_crash_file_ = true;
}

void RunEvidenceWriter::record_watchdog_result(const Snapshot& snapshot,
                                               std::optional<size_t> current_stall_index) {
  const OutputDirectory& output_directory = run_store_->get_output_directory();
  const bool is_stored = store_snapshot(output_directory.get_snapshot_path(run_), snapshot);
  store_calls(&snapshot);
  has_final_calls_ = true;
  const bool duplicates_stall_snapshot =
      current_stall_index && run_.stalls[*current_stall_index].signature == run_.signature;
  if (duplicates_stall_snapshot) run_.stalls.pop_back();
  append_provisional_entry(run_);
  // A machine is most likely to crash during the teardown of a hung GPU process.
  if (snapshot.diagnosis->has_tag(HangTag::holds_gpu) && worker_.is_idle()) {
    os::run_with_timeout(
        3s,
        [files = std::array{
             output_directory.get_snapshot_path(run_), output_directory.get_journal_path(run_.session_number),
             output_directory.get_output_path(run_), output_directory.get_calls_path(run_),
             output_directory.get_recording_path(run_), output_directory.get_runs_directory()}] {
          os::sync_paths(files);
          return true;
        });
  }
  if (!duplicates_stall_snapshot) return;
  worker_.submit([is_stored, stall_file = output_directory.get_stall_path(run_, *current_stall_index),
                  file = output_directory.get_snapshot_path(run_)] {
    is_stored || ::access(file.c_str(), F_OK) == 0 ? ::unlink(stall_file.c_str())
                                                   : ::rename(stall_file.c_str(), file.c_str());
  });
}

std::vector<std::string> RunEvidenceWriter::list_discarded_files(
    bool is_stored_in_full, const std::optional<Snapshot>& snapshot) const {
  const OutputDirectory& output_directory = run_store_->get_output_directory();
  std::vector<std::string> files;
  if (has_crash_file_ && (!is_stored_in_full || (snapshot && snapshot->crash)))
    files.push_back(output_directory.get_crash_path(run_));
  if (is_stored_in_full) return files;
  if (snapshot) files.push_back(output_directory.get_snapshot_path(run_));
  if (snapshot || !run_.stalls.empty())
    files.push_back(output_directory.get_path() + '/' + output_directory.get_nodes_subdirectory(run_));
  if (call_log_)
    files.insert(files.end(),
                 {output_directory.get_calls_path(run_), output_directory.get_recording_path(run_)});
  for (size_t stall_index = 0; stall_index < run_.stalls.size(); ++stall_index)
    files.push_back(output_directory.get_stall_path(run_, stall_index));
  return files;
}

void RunEvidenceWriter::finish(const std::optional<Snapshot>& snapshot) {
  run_.passed_despite_crash = has_crash_file_ && run_.outcome == Outcome::pass;
  const bool is_stored_in_full = run_store_->register_run_for_retention(run_) || run_.kept_pid ||
                                 !run_.unkillable_pids.empty() ||
                                 (snapshot && run_.outcome == Outcome::interrupted);
  if (snapshot && is_stored_in_full)
    store_snapshot(run_store_->get_output_directory().get_snapshot_path(run_), *snapshot);
  if (is_stored_in_full) store_calls(nullptr);

  const bool keeps_output = is_stored_in_full || log_.get_size_on_disk() == 0 ||
                            run_store_->try_reserve_output_space(log_.get_size_on_disk());
  if (keeps_output && log_.is_truncated())
    run_.missing_evidence.push_back(
        {"the middle of a run's output", "only its first and last 4 MiB are kept"});
  if (!keeps_output && !run_store_->test_and_set_discard_reported())
    run_.missing_evidence.push_back(
        {"the output of later runs",
         "after the first five runs of each finding, at most 16 MiB of output is stored in total"});
  if (!run_.matches.empty() && run_store_->register_matches(run_) && !is_stored_in_full)
    run_.matches.resize(1);

  auto final_update = keeps_output ? log_.take_final_update() : std::nullopt;
  // The journal line alone goes to preallocated space. The job's next run waits for it together with its own
  // first line, which saves two context switches.
  const bool waits_for_write = run_.outcome != Outcome::pass || final_update.has_value();
  // A single operation, because every run pays its cost.
  worker_.submit([run_store = run_store_, run = run_, file = std::move(log_file_), keeps_output,
                  update = std::move(final_update), output_tail = std::string(log_.get_output_tail()),
                  discarded_files = list_discarded_files(is_stored_in_full, snapshot)]() mutable {
    for (std::error_code ignored; const std::string& path : discarded_files)
      std::filesystem::remove_all(path, ignored);
    if (update) file->apply_update(*update);
    keeps_output ? finish_log_file(*run_store, *file, output_tail, run.missing_evidence)
                 : file->remove_file();
    run_store->try_write([&] { run_store->get_journal().append(run); });
  });
  if (!waits_for_write) return;
  const std::error_code error =
      worker_.wait_until_idle() ? run_store_->get_failure() : os::make_stalled_file_system_error();
  if (error && !os::is_out_of_space(error) && is_failure(run_) && unstored_files_.empty())
    store_in_fallback_directory(snapshot ? &*snapshot : nullptr, error);
}

}  // namespace hangtrap::harness
