// bench-target threads N: N threads wait, about 25 frames deep.
// bench-target chatty N:  the same, and the main thread prints ten lines a second.
// bench-target silent N:  the same, and the main thread sleeps, so that this is no deadlock.
// bench-target pauses:    spins, and on SIGTERM prints the duration of each stop in microseconds.
// bench-target flaky:     works for 50 ms, and in every tenth run hangs instead of ending.
// bench-target polling:   the same, but it hangs in a polling loop, which proves no deadlock.
// bench-target crash:     aborts, in a function of its own for each of 512 run numbers.

#include <sys/resource.h>

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <iostream>
#include <latch>
#include <thread>
#include <utility>
#include <vector>

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

volatile std::sig_atomic_t stop_requested = 0;

void wait_forever() {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable().wait(lock, [] { return stop_requested != 0; });
}

template <int depth>
[[gnu::noinline]] int descend(std::latch& arrived) {
  if constexpr (depth == 0) {
    arrived.count_down();
    wait_forever();
    return 0;
  } else {
    return descend<depth - 1>(arrived) + stop_requested;
  }
}

long get_voluntary_switch_count() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

/// A ptrace stop counts as a voluntary context switch, which distinguishes it from preemption.
void measure_pauses() {
  std::signal(SIGTERM, [](int) { stop_requested = 1; });
  std::cout << "ready" << std::endl;
  std::vector<Clock::duration> pauses;
  long switches = get_voluntary_switch_count();
  for (Clock::time_point before = Clock::now(); stop_requested == 0;) {
    const Clock::time_point now = Clock::now();
    if (now - before > 3us && std::exchange(switches, get_voluntary_switch_count()) != switches)
      pauses.push_back(now - before);
    before = now;
  }
  for (const Clock::duration pause : pauses) std::cout << pause / 1us << '\n';
}

void run_flaky_workload(bool polls) {
  std::cout << "working" << std::endl;
  std::this_thread::sleep_for(50ms);
  const char* run = std::getenv("HANGTRAP_RUN");
  if (run == nullptr || std::stoi(run) % 10 != 0) return;
  while (polls && stop_requested == 0) std::this_thread::sleep_for(100ms);
  wait_forever();
}

template <int index>
[[gnu::noinline]] void crash_in() {
  stop_requested = index;
  std::abort();
}

template <int... index>
void crash_by_run_number(std::integer_sequence<int, index...>) {
  const char* run = std::getenv("HANGTRAP_RUN");
  constexpr void (*crash_functions[])() = {crash_in<index>...};
  crash_functions[std::stoul(run != nullptr ? run : "0") % std::size(crash_functions)]();
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argv[1];
  if (mode == "pauses") measure_pauses();
  if (mode == "flaky" || mode == "polling") run_flaky_workload(mode == "polling");
  if (mode == "crash") crash_by_run_number(std::make_integer_sequence<int, 512>());
  if (argc < 3) return 0;

  const int worker_count = std::stoi(argv[2]) - 1;
  std::latch arrived(worker_count);
  for (int thread = 0; thread < worker_count; ++thread) std::thread([&] { descend<19>(arrived); }).detach();
  arrived.wait();
  std::cout << "ready" << std::endl;
  for (int step = 0; mode == "chatty"; std::this_thread::sleep_for(100ms))
    std::cout << "step " << ++step << std::endl;
  if (mode == "silent") std::this_thread::sleep_for(1h);
  wait_forever();
}
