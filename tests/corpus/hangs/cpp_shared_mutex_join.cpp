// A writer joins a reader of the same std::shared_mutex.
#include <mutex>
#include <shared_mutex>
#include <thread>

#include "../corpus.h"

static std::shared_mutex settings_mutex;

static void read_settings() {
  mark_root_cause();
  const std::shared_lock lock(settings_mutex);  // root cause
}

int main() {
  mark_root_cause();
  const std::unique_lock lock(settings_mutex);
  std::thread(read_settings).join();  // root cause
}
