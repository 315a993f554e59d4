#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "os/concurrency/deadline.hpp"

// Runs work that an unresponsive process, driver or file system can block indefinitely. The work runs on
// detached threads that are abandoned on timeout, so it must own all data that it uses.
namespace hangtrap::os {

struct WorkerLimits {
  Clock::duration item_timeout;
  size_t worker_count = 1;
  /// When this many items have timed out, the remaining items are skipped.
  size_t max_stuck_count = 4;
};

/// Calls `work(0)` to `work(count - 1)`. A blocked item does not delay the others. Rethrows an exception from
/// `work`.
void for_each_with_timeout(size_t count, WorkerLimits limits, std::function<void(size_t)> work);

/// Returns `work(index)` for each index below `count`, in order. An element is `std::nullopt` if its call
/// timed out or no thread could be created.
template <class Work>
auto map_with_timeout(size_t count, WorkerLimits limits, Work work) {
  using Results = std::vector<std::optional<std::invoke_result_t<Work&, size_t>>>;
  struct SharedState {
    SharedState(size_t size, Work&& task) : results(size), work(std::move(task)) {}
    std::mutex mutex;
    Results results;
    Work work;
  };
  auto shared = std::make_shared<SharedState>(count, std::move(work));
  for_each_with_timeout(count, limits, [shared](size_t index) {
    auto result = shared->work(index);
    const std::lock_guard lock(shared->mutex);
    if (index < shared->results.size()) shared->results[index] = std::move(result);
  });
  const std::lock_guard lock(shared->mutex);
  return std::exchange(shared->results, {});
}

template <class Work>
auto run_with_timeout(Clock::duration timeout, Work work) {
  return std::move(
      map_with_timeout(1, {timeout}, [task = std::move(work)](size_t) mutable { return task(); })[0]);
}

/// Returns the number of abandoned threads of this process that are still blocked.
size_t get_abandoned_thread_count();

/// Increments the abandoned thread count for the lifetime of the returned token.
std::shared_ptr<void> register_abandoned_thread();

/// Returns how many times work was skipped because no thread could be created.
size_t get_thread_creation_failure_count();

}  // namespace hangtrap::os
