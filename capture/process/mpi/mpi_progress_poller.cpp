#include "capture/process/mpi/mpi_progress_poller.hpp"

#include <set>

#include "os/concurrency/abandonable_work.hpp"

namespace hangtrap::capture {
namespace {

/// Each process needs a descriptor.
constexpr size_t max_polled_rank_count = 256;
constexpr int max_state_lookup_count = 4;

}  // namespace

bool MpiProgressPoller::needs_state_lookup(pid_t process) const {
  const auto attempt_count = attempt_counts_.find(process);
  return locations_.size() < max_polled_rank_count && !locations_.contains(process) &&
         (attempt_count == attempt_counts_.end() || attempt_count->second < max_state_lookup_count);
}

void MpiProgressPoller::locate_state(const CapturedProcess& captured) {
  const MemoryInfo& info = captured.raw.memory_info;
  int& attempt_count = attempt_counts_[captured.raw.pid];
  if (auto location = locate_mpi_state(captured, symbolizer_)) {
    locations_[captured.raw.pid] = std::move(*location);
    attempt_count = 0;
  } else if (!info.environment.empty() && info.environment.find(mpi::library_name) == std::string::npos) {
    attempt_count = max_state_lookup_count;
  } else {
    ++attempt_count;
  }
}

watchdog::CallProgress MpiProgressPoller::read_progress(const std::vector<pid_t>& processes) {
  const std::set<pid_t> live_processes(processes.begin(), processes.end());
  const auto has_exited = [&](const auto& entry) { return !live_processes.contains(entry.first); };
  std::erase_if(locations_, has_exited);
  std::erase_if(attempt_counts_, has_exited);
  if (locations_.empty() || *is_reading_) return {};
  const auto result = os::run_with_timeout(2s, [locations = locations_, is_reading = is_reading_] {
    *is_reading = true;
    std::pair<watchdog::CallProgress, std::vector<pid_t>> progress_and_unreadable;
    for (const auto& [pid, location] : locations) {
      if (const auto header = location.read_header()) {
        progress_and_unreadable.first.add_calls(get_call_progress(*header));
      } else {
        progress_and_unreadable.second.push_back(pid);
      }
    }
    *is_reading = false;
    return progress_and_unreadable;
  });
  if (!result) return {};
  // After an exec the descriptor reads nothing, and the state has to be located again.
  for (const pid_t pid : result->second) locations_.erase(pid);
  return result->first;
}

}  // namespace hangtrap::capture
