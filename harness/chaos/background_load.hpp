#pragma once

#include <thread>
#include <vector>

#include "os/concurrency/deadline.hpp"

namespace hangtrap::harness {

/// Keeps the CPUs that hangtrap may use busy in short bursts, until `deadline` or its destruction.
class BackgroundLoad {
 public:
  BackgroundLoad(uint64_t seed, Deadline deadline);

  uint32_t get_thread_count() const { return static_cast<uint32_t>(threads_.size()); }

 private:
  std::vector<std::jthread> threads_;
};

}  // namespace hangtrap::harness
