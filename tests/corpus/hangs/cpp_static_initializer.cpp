// The initializer of a local static joins a thread that needs the same static.
#include <thread>

#include "../corpus.h"

static int create_registry();

static int get_registry() {
  mark_root_cause();
  static const int registry = create_registry();  // root cause
  return registry;
}

static int create_registry() {
  std::thread(get_registry).join();  // root cause
  return 0;
}

int main() {
  return get_registry();
}
