#pragma once

#include <functional>
#include <memory>

#include "os/concurrency/deadline.hpp"

namespace hangtrap::os {

/// Runs file operations in order on a dedicated thread, so that a stalled file system blocks only that
/// thread. An operation can outlive its caller: it must own all data that it uses, and must not throw.
class SerialWorker {
 public:
  /// An operation that takes longer than this is stalled.
  static constexpr Duration stall_timeout = 10s;

  SerialWorker();
  SerialWorker(const SerialWorker&) = delete;
  /// Does not wait. Operations that are still queued run if the process lives long enough.
  ~SerialWorker();

  void submit(std::function<void()> operation);
  bool is_idle() const;
  /// Returns true when all operations are done, and false as soon as one is stalled.
  bool wait_until_idle() const;
  /// Returns how long the current operation has been running; zero when idle.
  Duration get_operation_duration() const;

 private:
  struct Queue;

  std::shared_ptr<Queue> queue_;
};

}  // namespace hangtrap::os
