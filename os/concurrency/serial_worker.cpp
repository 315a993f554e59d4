#include "os/concurrency/serial_worker.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "os/concurrency/abandonable_work.hpp"

namespace hangtrap::os {

struct SerialWorker::Queue {
  std::mutex mutex;
  std::condition_variable changed;
  /// The first element is the running operation; it is removed when it completes.
  std::deque<std::function<void()>> operations;
  Clock::time_point operation_start;
  bool is_closed = false;
  std::shared_ptr<void> abandonment_token;

  void run_operations() {
    for (std::unique_lock lock(mutex);;) {
      changed.wait(lock, [&] { return is_closed || !operations.empty(); });
      if (operations.empty()) return;
      std::function<void()> operation = std::move(operations.front());
      lock.unlock();
      operation();
      // Destroy the operation outside the lock: closing a file that it owns can block too.
      operation = nullptr;
      lock.lock();
      operations.pop_front();
      operation_start = Clock::now();
      if (!operations.empty()) continue;
      // A waiter that is notified under the lock wakes only to block on the mutex.
      lock.unlock();
      changed.notify_all();
      lock.lock();
    }
  }
};

SerialWorker::SerialWorker() : queue_(std::make_shared<Queue>()) {
  std::thread(&Queue::run_operations, queue_).detach();
}

SerialWorker::~SerialWorker() {
  const std::lock_guard lock(queue_->mutex);
  queue_->is_closed = true;
  if (!queue_->operations.empty()) queue_->abandonment_token = register_abandoned_thread();
  queue_->changed.notify_all();
}

void SerialWorker::submit(std::function<void()> operation) {
  {
    const std::lock_guard lock(queue_->mutex);
    if (queue_->operations.empty()) queue_->operation_start = Clock::now();
    queue_->operations.push_back(std::move(operation));
  }
  queue_->changed.notify_all();
}

bool SerialWorker::is_idle() const {
  const std::lock_guard lock(queue_->mutex);
  return queue_->operations.empty();
}

bool SerialWorker::wait_until_idle() const {
  std::unique_lock lock(queue_->mutex);
  while (!queue_->operations.empty() && get_time_since(queue_->operation_start) < stall_timeout)
    queue_->changed.wait_until(lock, Deadline(queue_->operation_start + stall_timeout));
  return queue_->operations.empty();
}

Duration SerialWorker::get_operation_duration() const {
  const std::lock_guard lock(queue_->mutex);
  return queue_->operations.empty() ? Duration() : get_time_since(queue_->operation_start);
}

}  // namespace hangtrap::os
