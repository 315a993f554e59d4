// A work queue whose stop flag is set without the mutex, so a worker that has just tested it misses the
// notification.
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace {

std::mutex mutex;
std::condition_variable work_available;
std::condition_variable work_done;
std::atomic<bool> is_stopping = false;
int pending_count = 0;

void run_worker() {
  for (;;) {
    std::unique_lock lock(mutex);
    while (pending_count == 0 && !is_stopping) work_available.wait(lock);
    if (pending_count == 0) return;
    --pending_count;
    lock.unlock();
    work_done.notify_one();
  }
}

}  // namespace

int main() {
  const std::jthread worker(run_worker);
  for (int batch = 0; batch < 20; ++batch) {
    std::unique_lock lock(mutex);
    pending_count = 1;
    work_available.notify_one();
    work_done.wait(lock, [] { return pending_count == 0; });
  }
  // Writes the results.
  std::this_thread::sleep_for(std::chrono::microseconds(500));
  is_stopping = true;
  work_available.notify_all();
}
