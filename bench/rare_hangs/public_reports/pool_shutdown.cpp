// Lost wake-up: the destructor clears running_ without the mutex, between a worker's predicate check and its
// wait. https://github.com/bshoshany/thread-pool/issues/93
#include <atomic>
#include <condition_variable>
#include <future>
#include <mutex>
#include <queue>
#include <string>
#include <thread>
#include <vector>

class ThreadPool {
 public:
  explicit ThreadPool(int worker_count) {
    for (int index = 0; index < worker_count; ++index) workers_.emplace_back([this] { run_worker(); });
  }
  ~ThreadPool() {
    running_ = false;
    task_available_.notify_all();
    for (auto& worker : workers_) worker.join();
  }
  std::future<std::string> submit_task(std::packaged_task<std::string()> task) {
    auto result = task.get_future();
    {
      std::lock_guard lock(mutex_);
      tasks_.push(std::move(task));
    }
    task_available_.notify_one();
    return result;
  }

 private:
  void run_worker() {
    while (running_) {
      std::unique_lock lock(mutex_);
      while (tasks_.empty() && running_) {
        task_available_.wait(lock);
      }
      if (tasks_.empty()) continue;
      auto task = std::move(tasks_.front());
      tasks_.pop();
      lock.unlock();
      task();
    }
  }
  std::atomic<bool> running_{true};
  std::mutex mutex_;
  std::condition_variable task_available_;
  std::queue<std::packaged_task<std::string()>> tasks_;
  std::vector<std::thread> workers_;
};

static std::string format_chunk(int chunk_index) {
  std::string text;
  for (int row = 0; row < 500; ++row) text += std::to_string(chunk_index * 0.5 + row) + '\n';
  return text;
}

int main() {
  ThreadPool pool(3);
  std::vector<std::future<std::string>> chunks;
  for (int index = 0; index < 12; ++index)
    chunks.push_back(
        pool.submit_task(std::packaged_task<std::string()>([index] { return format_chunk(index); })));
  std::string output;
  for (auto& chunk : chunks) output += chunk.get();
  return output.empty() ? 1 : 0;
}
