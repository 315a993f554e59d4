#include "harness/gpu_cores/dump_trigger.hpp"

#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "evidence/decision_log.hpp"
#include "evidence/gpu_cores.hpp"
#include "os/concurrency/deadline.hpp"
#include "os/files/file_io.hpp"
#include "os/process/process_tree.hpp"
#include "os/process/procfs.hpp"
#include "os/process/signals.hpp"
#include "symbolizer/cuda/core_reader.hpp"

namespace hangtrap::harness {
namespace {

constexpr Duration core_poll_interval = 50ms;
/// Twice the size of a light core of a full GPU, which also leaves space for the run's other evidence.
constexpr uint64_t required_space_per_core = 256 * os::MiB;

bool has_open_file(pid_t process, const struct stat& file) {
  const std::string directory = os::make_proc_path(process, "fd") + '/';
  return std::ranges::any_of(os::list_directory(directory), [&](const std::string& descriptor) {
    struct stat status {};
    return ::stat((directory + descriptor).c_str(), &status) == 0 && status.st_ino == file.st_ino &&
           status.st_dev == file.st_dev;
  });
}

/// Returns the write end of the pipe of `process`, which is invalid if no driver reads one.
os::FileDescriptor open_trigger_pipe(const DumpPathPattern& pattern, pid_t process) {
  for (const std::string& path : pattern.find_files(process, {})) {
    struct stat status {};
    // A pipe without a process id in its name can belong to a program outside the run.
    if (::lstat(path.c_str(), &status) != 0 || !S_ISFIFO(status.st_mode) ||
        (pattern.text.find("%p") == std::string::npos && !has_open_file(process, status)))
      continue;
    os::FileDescriptor pipe(::open(path.c_str(), O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
    if (pipe) return pipe;
  }
  return {};
}

bool has_space_for_cores(const DumpPathPattern& pattern, size_t core_count) {
  std::error_code error;
  return !pattern.is_owned ||
         std::filesystem::space(std::filesystem::path(pattern.text).parent_path(), error).available >=
             core_count * required_space_per_core;
}

/// Returns why `process` was not asked for a dump, or null if it was.
const char* write_trigger(const DumpRequest& request, pid_t process, size_t triggered_count) {
  const os::FileDescriptor pipe = open_trigger_pipe(request.settings.pipe, process);
  if (!pipe)
    return "the driver has no pipe for the trigger: it is too old, a CUDA tool is attached, or the process "
           "has its "
           "own environment or container";
  if (const auto stat = os::read_stat(process); stat && stat->is_stopped()) return "the process is stopped";
  if (!has_space_for_cores(request.settings.core, triggered_count + 1)) return "the disk is nearly full";
  disable_cpu_core(process);
  return ::write(pipe.get(), "1", 1) == 1 ? nullptr : "the driver closed the pipe for the trigger";
}

/// Returns why `process` has no complete core, or null once it has one.
const char* wait_for_core(const DumpRequest& request, pid_t process, Deadline deadline) {
  for (;; std::this_thread::sleep_for(core_poll_interval)) {
    const auto stat = os::read_stat(os::find_live_thread(process));
    if (std::ranges::any_of(request.settings.core.find_files(process, request.run_start_time),
                            symbolizer::is_gpu_core_complete))
      return nullptr;
    if (!stat || stat->is_dead()) return "the process exited before the driver had written it";
    if (os::is_signal_pending(SIGINT) || os::is_signal_pending(SIGTERM)) return "hangtrap was interrupted";
    if (Clock::now() >= deadline) return "the driver did not write it within limits.health";
  }
}

}  // namespace

DumpResult trigger_gpu_dumps(const DumpRequest& request) {
  DumpResult result;
  const Deadline deadline = make_deadline(request.timeout);
  // All dumps start before the first wait, because a launcher terminates its other processes once one aborts.
  for (const pid_t process : request.processes) {
    const char* const failure = write_trigger(request, process, result.triggered_processes.size());
    log_decision("run", "GPU core of pid {}: {}", process, failure != nullptr ? failure : "triggered");
    if (failure == nullptr) {
      result.triggered_processes.push_back(process);
    } else if (std::ranges::count(request.cuda_processes, process) != 0) {
      result.missing_evidence.push_back({gpu_core_item, failure, process});
    }
  }
  for (const pid_t process : result.triggered_processes) {
    if (const char* const failure = wait_for_core(request, process, deadline))
      result.missing_evidence.push_back({gpu_core_item, failure, process});
  }
  return result;
}

void disable_cpu_core(pid_t process) {
  const rlimit no_core{};
  ::prlimit(process, RLIMIT_CORE, &no_core, nullptr);
}

}  // namespace hangtrap::harness
