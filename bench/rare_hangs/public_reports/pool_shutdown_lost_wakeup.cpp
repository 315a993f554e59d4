// A thread pool whose shutdown can lose a condition variable notification.
// Modelled on https://github.com/cppalliance/capy/pull/199
#include <atomic>
#include <condition_variable>
#include <future>
#include <mutex>
#include <numeric>
#include <queue>
#include <thread>
#include <vector>

class ThreadPool {
 public:
  explicit ThreadPool(int worker_count) {
    for (int index = 0; index < worker_count; ++index) workers_.emplace_back([this] { run_worker(); });
  }
  ~ThreadPool() {
    stop_requested_ = true;
    task_available_.notify_all();
    for (std::thread& worker : workers_) worker.join();
  }
  std::future<long> submit_task(std::packaged_task<long()> task) {
    std::future<long> result = task.get_future();
    const std::lock_guard lock(mutex_);
    tasks_.push(std::move(task));
    task_available_.notify_one();
    return result;
  }

 private:
  void run_worker() {
    while (true) {
      std::unique_lock lock(mutex_);
      while (tasks_.empty() && !stop_requested_) task_available_.wait(lock);
      if (tasks_.empty()) return;
      std::packaged_task<long()> task = std::move(tasks_.front());
      tasks_.pop();
      lock.unlock();
      task();
    }
  }

  std::mutex mutex_;
  std::condition_variable task_available_;
  std::queue<std::packaged_task<long()>> tasks_;
  std::atomic<bool> stop_requested_ = false;
  std::vector<std::thread> workers_;
};

int main() {
  constexpr int task_count = 6;
  const std::vector<long> values(50000, 1);
  const auto sum_values = [&values] { return std::accumulate(values.begin(), values.end(), 0L); };
  ThreadPool pool(2);
  std::vector<std::future<long>> results(task_count);
  for (std::future<long>& result : results) result = pool.submit_task(std::packaged_task<long()>(sum_values));
  long total = 0;
  for (std::future<long>& result : results) total += result.get();
  return total == task_count * sum_values() ? 0 : 1;
}
