#include "capture/process/capture_target.hpp"

#include <fmt/core.h>

#include "capture/process/threads/process_capturer.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"
#include "os/process/process_tree.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

thread_local size_t listing_timeout_count = 0;

/// `id` may be a thread id, since tools such as top show those too.
pid_t resolve_process_id(pid_t id) {
  const auto status = os::read_file(os::make_proc_path(id, "status"));
  const auto process = status ? os::parse_field_integer<pid_t>(*status, "Tgid") : std::nullopt;
  if (!process) throw std::runtime_error(fmt::format("no such process: {}", id));
  if (*process == ::getpid()) throw std::runtime_error(fmt::format("process {} is hangtrap itself", id));
  return *process;
}

}  // namespace

std::vector<pid_t> list_descendants_with_timeout(pid_t root) {
  auto descendants = os::run_with_timeout(2s, [root] { return os::list_descendants(root); });
  if (!descendants) ++listing_timeout_count;
  return std::move(descendants).value_or(std::vector<pid_t>());
}

size_t get_listing_timeout_count() {
  return listing_timeout_count;
}

CaptureTarget make_attach_target(const std::vector<pid_t>& ids, TargetScope scope) {
  // The /proc directory descriptor becomes invalid when its process exits, which guards against pid reuse.
  auto roots = std::make_shared<std::vector<std::pair<pid_t, os::FileDescriptor>>>();
  for (const pid_t id : ids) {
    const pid_t process = resolve_process_id(id);
    roots->emplace_back(process, ::open(os::make_proc_path(process, "").c_str(), O_PATH | O_CLOEXEC));
  }
  const auto list = [roots, scope] {
    std::vector<pid_t> pids;
    const auto add = [&](pid_t process) {
      if (std::ranges::count(pids, process) == 0) pids.push_back(process);
    };
    for (const auto& [root, directory] : *roots) {
      if (::faccessat(directory.get(), "status", F_OK, 0) != 0) continue;
      add(root);
      if (scope == TargetScope::listed_only) continue;
      // hangtrap may have been started from the shell that is its target.
      for (const pid_t process : list_descendants_with_timeout(root)) {
        if (process != ::getpid() && process != ::getppid()) add(process);
      }
    }
    return pids;
  };
  return {list, [capturer = std::make_shared<ProcessCapturer>()](const CaptureRequest& request) {
            return capturer->capture_process(request);
          }};
}

}  // namespace hangtrap::capture
