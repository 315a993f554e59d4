#include "harness/cores/core_saving.hpp"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "capture/core/core_writer.hpp"
#include "evidence/decision_log.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"

namespace hangtrap::harness {
namespace {

constexpr const char* cores_subdirectory = "cores";
constexpr const char* saved_core_item = "a core file";
constexpr uint64_t default_core_size_limit = 2048 * os::MiB;
/// The part of the size limit that the root-cause process leaves to each other process.
constexpr uint64_t reserved_core_size = 64 * os::MiB;
constexpr size_t max_saved_process_count = 64;
constexpr size_t max_saved_finding_count = 10;
constexpr Duration core_directory_timeout = 10s;
constexpr Duration core_saving_time_limit = 5min;
/// The crash hook lets the process die after 45 s.
constexpr Duration crash_core_time_limit = 30s;

/// Leaves half of the free space to the journal and the snapshots.
uint64_t get_available_core_size(const std::string& directory) {
  struct statvfs status {};
  rlimit file_size_limit{RLIM_INFINITY, RLIM_INFINITY};
  ::getrlimit(RLIMIT_FSIZE, &file_size_limit);
  const bool is_space_known = ::statvfs(directory.c_str(), &status) == 0 && status.f_blocks != 0;
  return std::min<uint64_t>(file_size_limit.rlim_cur,
                            is_space_known ? status.f_bavail * status.f_frsize / 2 : UINT64_MAX);
}

/// The root-cause process comes first. After a crash, only the crashed process is saved.
std::vector<pid_t> list_saved_processes(const Snapshot& snapshot) {
  if (snapshot.crash) return {snapshot.crash->pid};
  std::vector<pid_t> pids;
  for (const Process& process : snapshot.get_processes()) pids.push_back(process.pid);
  std::ranges::stable_sort(pids, {}, [&](pid_t pid) {
    return std::ranges::count(snapshot.diagnosis->root_cause_threads, pid, &ThreadLocation::pid) == 0;
  });
  return pids;
}

/// `subdirectory` must exist.
void save_snapshot_cores(Snapshot& snapshot, const capture::CaptureTarget& target,
                         symbolizer::Symbolizer& symbolizer, const OutputDirectory& output_directory,
                         const std::string& subdirectory, std::optional<uint64_t> size_limit,
                         bool may_interrupt) {
  if (!snapshot.nodes.empty())
    return snapshot.missing_evidence.push_back(
        {saved_core_item, "the job runs on several nodes; run attach --save-core on the node of a rank"});
  const auto get_available_size = [path = output_directory.get_path()] {
    return get_available_core_size(path);
  };
  uint64_t remaining_size =
      std::min(size_limit.value_or(default_core_size_limit),
               os::run_with_timeout(core_directory_timeout, get_available_size).value_or(0));
  const std::vector<pid_t> pids = list_saved_processes(snapshot);
  const size_t count = std::min(pids.size(), max_saved_process_count);
  const Deadline deadline = make_deadline(snapshot.crash ? crash_core_time_limit : core_saving_time_limit);
  size_t index = 0;
  for (; index < count && Clock::now() < deadline; ++index) {
    const uint64_t share =
        index == 0 ? remaining_size - std::min(remaining_size / 4, (count - 1) * reserved_core_size)
                   : remaining_size / (count - index);
    const std::string name = fmt::format("{}/core.{}", subdirectory, pids[index]);
    const uint64_t size = capture::write_core(target, symbolizer,
                                              {pids[index], output_directory.get_path() + '/' + name, share,
                                               deadline, may_interrupt, snapshot.crash},
                                              snapshot.missing_evidence);
    log_decision("cores", "{}: wrote {} bytes, with a limit of {}", name, size, share);
    if (size != 0) snapshot.saved_cores.emplace_back(name);
    remaining_size -= size;
  }
  if (index < pids.size())
    snapshot.missing_evidence.push_back(
        {"the core files of some processes", "saving ends after 64 processes or 5 minutes"});
}

}  // namespace

void save_attached_cores(Snapshot& snapshot, const capture::CaptureTarget& target,
                         const OutputDirectory& output_directory, std::optional<uint64_t> size_limit) {
  os::run_with_timeout(core_directory_timeout,
                       [path = output_directory.get_path() + '/' + cores_subdirectory] {
                         return ::mkdir(path.c_str(), 0700);
                       });
  symbolizer::Symbolizer symbolizer({.with_lines = false, .all_build_ids = false});
  save_snapshot_cores(snapshot, target, symbolizer, output_directory, cores_subdirectory, size_limit, false);
}

void save_finding_cores(Snapshot& snapshot, const capture::CaptureTarget& target,
                        symbolizer::Symbolizer& symbolizer, const OutputDirectory& output_directory,
                        std::optional<uint64_t> size_limit, bool may_interrupt) {
  const std::string subdirectory = fmt::format("{}/{}", cores_subdirectory, snapshot.diagnosis->signature);
  const std::string path = output_directory.get_path() + '/' + subdirectory;
  // Creating the directory decides between the runs of parallel jobs, and of earlier sessions.
  const auto create_directory = [path, parent = output_directory.get_path() + '/' + cores_subdirectory] {
    ::mkdir(parent.c_str(), 0700);
    if (::access(path.c_str(), F_OK) != 0 && os::list_directory(parent).size() >= max_saved_finding_count)
      return EMLINK;
    return ::mkdir(path.c_str(), 0700) == 0 ? 0 : errno;
  };
  const int error = os::run_with_timeout(core_directory_timeout, create_directory).value_or(ETIMEDOUT);
  if (error == EEXIST) return;
  if (error != 0)
    return snapshot.missing_evidence.push_back(
        {saved_core_item, error == EMLINK ? "a campaign stores the cores of at most 10 findings"
                                          : "its directory could not be created"});
  save_snapshot_cores(snapshot, target, symbolizer, output_directory, subdirectory, size_limit,
                      may_interrupt);
  if (snapshot.saved_cores.empty())
    os::run_with_timeout(core_directory_timeout, [path] { return ::rmdir(path.c_str()); });
}

void remove_finding_cores(const std::vector<SystemText>& files, const OutputDirectory& output_directory) {
  os::run_with_timeout(core_directory_timeout, [files, prefix = output_directory.get_path() + '/'] {
    for (const SystemText& file : files) {
      ::unlink((prefix + file).c_str());
      ::rmdir((prefix + file.substr(0, file.rfind('/'))).c_str());
    }
    return true;
  });
}

}  // namespace hangtrap::harness
