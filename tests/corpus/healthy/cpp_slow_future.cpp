// The main thread waits for the future of a task that sleeps until a known time.
#include <future>

#include "../corpus.h"

int main() {
  std::async(std::launch::async, [] {
    std::this_thread::sleep_for(std::chrono::seconds(get_healthy_seconds()));
  }).get();
}
