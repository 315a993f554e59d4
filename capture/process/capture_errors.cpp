#include "capture/process/capture_errors.hpp"

#include <sys/stat.h>

#include "os/files/file_io.hpp"
#include "os/process/resource_limits.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

const char* describe_thread_capture_error(const RawProcess& process, ThreadCaptureError error) {
  switch (error) {
    case ThreadCaptureError::none:
    case ThreadCaptureError::exited:
      return nullptr;
    case ThreadCaptureError::permission_denied:
      return describe_permission_error(process);
    case ThreadCaptureError::traced:
      return "the thread is running and a debugger or tracer is already attached to it";
    case ThreadCaptureError::kept_running:
      return "the thread kept running and a stop could have interrupted its system call, so its frames may "
             "be inconsistent";
    case ThreadCaptureError::transferring_data:
      return "the thread is busy reading or writing, a stop could truncate a transfer, and perf_event gave "
             "no sample (it needs kernel.perf_event_paranoid of 2 or less)";
    case ThreadCaptureError::not_scheduled:
      return "the thread did not reach a point where it can be stopped";
    case ThreadCaptureError::held_in_kernel:
      return "the thread is running inside the kernel and does not return to user mode";
    case ThreadCaptureError::memory_blocked:
      return "reading the process's memory blocked";
    case ThreadCaptureError::no_memory:
      return "the thread is exiting, and has released its memory";
  }
  return nullptr;
}

}  // namespace

const char* describe_permission_error(const RawProcess& process) {
  if (::geteuid() != 0 && os::parse_real_uid(process.status) != ::geteuid()) {
    return "permission denied: the process belongs to another user; run hangtrap as that user or as root";
  }
  struct stat entry {};
  if (::stat(os::make_proc_path(process.pid, "status").c_str(), &entry) == 0 && entry.st_uid != ::geteuid() &&
      ::geteuid() != 0) {
    return "permission denied: the process is not dumpable (setuid, file capabilities or PR_SET_DUMPABLE); "
           "run hangtrap as root";
  }
  const auto setting = os::read_file("/proc/sys/kernel/yama/ptrace_scope");
  switch (setting ? os::parse_integer<int>(os::trim_whitespace(*setting)).value_or(0) : 0) {
    case 1:
      return "permission denied: kernel.yama.ptrace_scope is 1, which lets only an ancestor read a process; "
             "start the program with hangtrap run, or run hangtrap as root";
    case 2:
      return "permission denied: kernel.yama.ptrace_scope is 2; run hangtrap as root";
    case 3:
      return "permission denied: kernel.yama.ptrace_scope is 3, which only an administrator and a reboot can "
             "undo";
    default:
      return "permission denied by the kernel; in a container, add the SYS_PTRACE capability or run hangtrap "
             "on the host";
  }
}

void add_capture_errors(const RawProcess& process, std::vector<MissingEvidence>& missing_evidence) {
  if (!process.is_responsive) {
    add_missing_evidence(
        missing_evidence,
        {"threads", "reading /proc timed out, as when a process is stuck in exec", process.pid});
  } else if (process.threads.empty()) {
    add_missing_evidence(missing_evidence, {"threads", "the process has exited", process.pid});
  } else if (process.access == MemoryAccess::blocked) {
    add_missing_evidence(missing_evidence,
                         {"stacks below the innermost frame",
                          "the process's mmap lock is held, so its memory cannot be read", process.pid});
  } else if (process.access == MemoryAccess::denied) {
    add_missing_evidence(missing_evidence, {"stacks", describe_permission_error(process), process.pid});
  } else if (process.access == MemoryAccess::unavailable) {
    add_missing_evidence(
        missing_evidence,
        {"stacks", "the process has no memory: it is exiting, or is a kernel thread", process.pid});
  }
  if (process.is_memory_info_cached) {
    add_missing_evidence(
        missing_evidence,
        {"the current memory map", "it cannot be read; an earlier cached copy is used", process.pid});
  }
  if (process.kernel_stacks_denied)
    add_missing_evidence(
        missing_evidence,
        {"kernel stacks", ::geteuid() != 0 ? "needs root" : "needs CAP_SYS_ADMIN outside a user namespace"});
  if (process.access == MemoryAccess::denied) return;
  for (const RawThread& thread : process.threads) {
    if (const char* reason = describe_thread_capture_error(process, thread.capture_error))
      add_missing_evidence(missing_evidence, {"stack", reason, process.pid, {thread.tid}});
  }
}

MissingEvidence describe_thread_creation_failure() {
  return {"some processes",
          os::has_exhausted_address_space()
              ? os::address_space_error
              : "the limit on processes was reached, and hangtrap could not create a thread"};
}

}  // namespace hangtrap::capture
