// The main thread waits in std::call_once for another thread's initializer, which polls forever.
#include <latch>
#include <mutex>
#include <thread>

#include "../corpus.h"

static std::once_flag device_once;
static std::latch initializer_entered(1);

static void open_device() {
  mark_root_cause();
  initializer_entered.count_down();
  while (access("device.ready", F_OK) != 0) usleep(50000);  // root cause
}

int main() {
  std::thread([] { std::call_once(device_once, open_device); }).detach();
  initializer_entered.wait();
  std::call_once(device_once, open_device);
}
