#include "capture/process/mpi/mpi_sampler.hpp"

#include "analysis/diagnosis/mpi_message_matching.hpp"
#include "capture/process/mpi/mpi_state_parser.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

/// For one process, and for one read of all processes.
constexpr Duration mpi_read_timeout = 2s;
constexpr Duration mpi_sample_timeout = 10s;

bool has_module_with_prefix(const Process& process, std::string_view prefix) {
  return std::ranges::any_of(process.modules, [&](const Module& module) {
    return os::get_file_name(module.path).starts_with(prefix);
  });
}

/// A statically linked MPI shows only in the stacks.
bool has_mpi_library(const Process& process) {
  return has_module_with_prefix(process, "libmpi") ||
         std::ranges::any_of(process.frames, [](const Frame& frame) {
           return frame.function.starts_with("PMPI_") || frame.function.starts_with("MPI_");
         });
}

/// Maps each thread's id in the process's own PID namespace to its id in the snapshot.
std::map<pid_t, pid_t> map_inner_thread_ids(const CapturedProcess& captured) {
  std::map<pid_t, pid_t> outer_ids;
  for (const RawThread& thread : captured.raw.threads) outer_ids[thread.inner_tid] = thread.tid;
  return outer_ids;
}

}  // namespace

MpiSampler::MpiSampler(const CaptureTarget& target, const Snapshot& snapshot,
                       symbolizer::Symbolizer& symbolizer)
    : target_(target), symbolizer_(symbolizer) {
  for (const Deadline deadline = make_deadline(mpi_sample_timeout);
       const Process& process : snapshot.get_processes()) {
    if (!has_module_with_prefix(process, mpi::library_name) || Clock::now() > deadline) continue;
    const auto location =
        locate_mpi_state(target_.capture_process({process.pid, CaptureDepth::memory_map}), symbolizer_);
    if (!location) continue;
    const auto header =
        os::run_with_timeout(mpi_read_timeout, [location] { return location->read_header(); });
    if (!header || !*header) continue;
    completed_counts_[process.pid] = (*header)->completed_count;
    progress_.add_calls(get_call_progress(**header));
  }
}

bool MpiSampler::add_process_operations(const Process& process, Snapshot& snapshot) const {
  const CapturedProcess captured = target_.capture_process({process.pid, CaptureDepth::memory_map});
  const auto location = locate_mpi_state(captured, symbolizer_);
  const bool is_live = captured.raw.live_thread != 0;
  auto result = !location ? std::nullopt : os::run_with_timeout(mpi_read_timeout, [location, is_live] {
    const auto header = location->read_header();
    // The last completion is the latest time that a core is known to have reached.
    return std::pair(
        header, header ? parse_mpi_state(*location->memory, location->address, *header,
                                         is_live ? mpi::read_coarse_time() : header->last_completion_time)
                       : MpiRankRecord());
  });
  if (!result || !result->first) {
    if (has_mpi_library(process))
      add_missing_evidence(snapshot.missing_evidence,
                           {"MPI calls", "the process's memory cannot be read", process.pid});
    return true;
  }
  const mpi::StateHeader& header = *result->first;
  if (header.status == mpi::RecorderStatus::unused) return false;
  const auto first_count = completed_counts_.find(process.pid);
  const bool is_advancing =
      first_count != completed_counts_.end() && first_count->second != header.completed_count;
  std::map<pid_t, pid_t> outer_ids;
  if (header.status == mpi::RecorderStatus::recording && header.pid != process.pid)
    outer_ids = map_inner_thread_ids(target_.capture_process({process.pid, CaptureDepth::locks}));
  for (RankOperation& operation : result->second.operations) {
    if (is_advancing) operation.thread.reset();
    if (operation.thread && outer_ids.contains(*operation.thread))
      operation.thread = outer_ids.at(*operation.thread);
    snapshot.rank_operations.push_back(std::move(operation));
  }
  // Without the process id, so that a gap that all ranks have is reported once.
  for (MissingEvidence& missing_item : result->second.missing_evidence)
    add_missing_evidence(snapshot.missing_evidence, std::move(missing_item));
  return true;
}

void MpiSampler::add_operations(Snapshot& snapshot) const {
  std::vector<const Process*> unused_processes;
  const size_t initial_count = snapshot.rank_operations.size();
  for (const Deadline deadline = make_deadline(mpi_sample_timeout);
       const Process& process : snapshot.get_processes()) {
    if (!has_module_with_prefix(process, mpi::library_name)) continue;
    if (Clock::now() > deadline)
      return add_missing_evidence(snapshot.missing_evidence,
                                  {"the MPI calls of some ranks", "there were too many to read within 10 s"});
    if (!add_process_operations(process, snapshot) && has_mpi_library(process))
      unused_processes.push_back(&process);
  }
  if (!unused_processes.empty() && snapshot.rank_operations.size() == initial_count)
    add_missing_evidence(snapshot.missing_evidence,
                         {"MPI calls",
                          "none was recorded: the ranks have not communicated yet, or their MPI is linked "
                          "statically or called through dlsym"});
  for (const Process* process : unused_processes) {
    if (process->rank) snapshot.rank_operations.push_back(make_origin_operation(*process->rank));
  }
  std::vector<RankOperation*> operations;
  operations.reserve(snapshot.rank_operations.size());
  for (RankOperation& operation : snapshot.rank_operations) operations.push_back(&operation);
  analysis::complete_matched_messages(operations);
}

}  // namespace hangtrap::capture
