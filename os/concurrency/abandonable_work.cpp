#include "os/concurrency/abandonable_work.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <list>
#include <thread>

namespace hangtrap::os {
namespace {

std::atomic<size_t> abandoned_count{0};
std::atomic<size_t> thread_creation_failure_count{0};

struct WorkerState {
  Clock::time_point busy_since = Clock::now();
  bool abandoned = false;
  bool finished = false;
};

struct WorkBatch {
  std::function<void(size_t)> work;
  size_t count = 0;
  size_t next_index = 0;
  std::exception_ptr failure;
  std::list<WorkerState> workers;
  std::mutex mutex;
  std::condition_variable changed;
};

void run_batch_worker(const std::shared_ptr<WorkBatch>& batch, WorkerState& self) {
  std::unique_lock lock(batch->mutex);
  while (batch->next_index < batch->count && !self.abandoned) {
    const size_t index = batch->next_index++;
    self.busy_since = Clock::now();
    lock.unlock();
    try {
      batch->work(index);
      lock.lock();
    } catch (...) {
      lock.lock();
      batch->failure = std::current_exception();
    }
  }
  self.finished = true;
  if (self.abandoned) --abandoned_count;
  batch->changed.notify_all();
}

}  // namespace

void for_each_with_timeout(size_t count, WorkerLimits limits, std::function<void(size_t)> work) {
  auto batch = std::make_shared<WorkBatch>();
  batch->work = std::move(work);
  batch->count = count;
  std::unique_lock lock(batch->mutex);
  for (size_t stuck_count = 0;;) {
    size_t active_count = 0;
    Deadline next_check = make_deadline(limits.item_timeout);
    for (WorkerState& worker : batch->workers) {
      if (worker.finished || worker.abandoned) continue;
      const Deadline item_deadline = worker.busy_since + limits.item_timeout;
      if (item_deadline <= Clock::now()) {
        worker.abandoned = true;
        ++abandoned_count;
        ++stuck_count;
      } else {
        ++active_count;
        next_check = std::min(next_check, item_deadline);
      }
    }
    if (stuck_count >= limits.max_stuck_count) batch->next_index = count;
    for (; active_count < std::min(limits.worker_count, count - batch->next_index); ++active_count) {
      try {
        std::thread(run_batch_worker, batch, std::ref(batch->workers.emplace_back())).detach();
      } catch (const std::system_error&) {
        // The thread limit is exhausted, for example by a fork storm. The existing workers continue.
        batch->workers.pop_back();
        if (active_count == 0) ++thread_creation_failure_count;
        break;
      }
    }
    if (active_count == 0) break;
    batch->changed.wait_until(lock, next_check);
  }
  if (batch->failure) std::rethrow_exception(batch->failure);
}

size_t get_abandoned_thread_count() {
  return abandoned_count;
}

std::shared_ptr<void> register_abandoned_thread() {
  ++abandoned_count;
  return {nullptr, [](void*) { --abandoned_count; }};
}

size_t get_thread_creation_failure_count() {
  return thread_creation_failure_count;
}

}  // namespace hangtrap::os
