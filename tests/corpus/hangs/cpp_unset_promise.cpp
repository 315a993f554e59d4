// A producer returns early, and the promise outlives it without a value.
#include <future>
#include <thread>

#include "../corpus.h"

int main() {
  std::promise<int> size_promise;
  std::thread([&] {
    if (access("missing-input", R_OK) == 0) size_promise.set_value(1);
  }).join();
  mark_root_cause();
  return size_promise.get_future().get();  // root cause
}
