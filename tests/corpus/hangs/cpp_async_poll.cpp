// The main thread waits for the future of a task that polls forever.
#include <future>

#include "../corpus.h"

static int load_model() {
  mark_root_cause();
  while (access("model.bin", R_OK) != 0)
    std::this_thread::sleep_for(std::chrono::milliseconds(50));  // root cause
  return 0;
}

int main() {
  return std::async(std::launch::async, load_model).get();
}
