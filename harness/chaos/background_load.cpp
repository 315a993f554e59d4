#include "harness/chaos/background_load.hpp"

#include <sched.h>

#include <random>

namespace hangtrap::harness {
namespace {

constexpr int max_load_thread_count = 64;

/// A thread that wakes up preempts a running one, at an instruction where no call could be delayed.
void generate_load(const std::stop_token& stop_token, uint64_t seed, Deadline deadline) {
  std::mt19937_64 random(seed);
  std::uniform_int_distribution burst_us(20, 500);
  while (!stop_token.stop_requested() && Clock::now() < deadline) {
    for (const auto end = Clock::now() + std::chrono::microseconds(burst_us(random)); Clock::now() < end;)
      continue;
    std::this_thread::sleep_for(std::chrono::microseconds(burst_us(random)));
  }
}

}  // namespace

BackgroundLoad::BackgroundLoad(uint64_t seed, Deadline deadline) {
  cpu_set_t cpus;
  const int cpu_count = ::sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
  try {
    while (std::ssize(threads_) < std::min(cpu_count, max_load_thread_count))
      threads_.emplace_back(generate_load, seed + threads_.size(), deadline);
  } catch (const std::system_error&) {
    // At the process limit, the run has less load, which get_thread_count reports.
  }
}

}  // namespace hangtrap::harness
