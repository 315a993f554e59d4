// Triggers the error that argv[1] names, to verify that the sanitizers write a report for it.

#include <climits>
#include <string_view>
#include <thread>
#include <vector>

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == "data race") {
    static volatile int shared_value = 0;
    const std::jthread writer([] { shared_value = 1; });
    return shared_value;
  }
  const std::vector<int> one(1);
  const int* const first = one.data();
  return argc == 2 && std::string_view(argv[1]) == "heap-buffer-overflow" ? first[argc] : INT_MAX - 1 + argc;
}
