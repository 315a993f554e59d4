// A wait on a condition variable ends by its timeout.
#include <condition_variable>

#include "../corpus.h"

int main() {
  std::mutex mutex;
  std::condition_variable cancelled;
  std::unique_lock lock(mutex);
  cancelled.wait_for(lock, std::chrono::seconds(get_healthy_seconds()), [] { return false; });
}
