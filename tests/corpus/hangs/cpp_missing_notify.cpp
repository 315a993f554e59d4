// Shutdown sets a flag without notifying the worker's condition variable.
#include <condition_variable>
#include <thread>

#include "../corpus.h"

static std::mutex state_mutex;
static std::condition_variable state_changed;
static bool is_waiting = false;
static bool is_stopping = false;

static void run_worker() {
  mark_root_cause();
  std::unique_lock lock(state_mutex);
  is_waiting = true;
  state_changed.wait(lock, [] { return is_stopping; });  // root cause
}

static bool request_stop() {
  const std::lock_guard lock(state_mutex);
  is_stopping = is_waiting;
  return is_stopping;
}

int main() {
  std::thread worker(run_worker);
  while (!request_stop()) usleep(1000);
  worker.join();
}
