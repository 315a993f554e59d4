#pragma once

#include "symbolizer/python/python_frames.hpp"

namespace hangtrap::symbolizer {

/// Finds which threads compute the futures of concurrent.futures executors.
class PythonFutureIndex {
 public:
  PythonFutureIndex(PythonFrameReader& frames, const std::vector<PythonThread>& threads);

  /// Returns the wait of `frame`, which is in concurrent.futures; nullopt if it does not wait for futures.
  std::optional<LockWait> describe_wait(const PythonFrame& frame);

 private:
  void add_frame(const PythonFrame& frame, pid_t tid);
  std::vector<PythonObject> read_queue_items(PythonObject queue);

  PythonFrameReader& frames_;
  PythonObjectReader& objects_;
  /// Keyed by future.
  std::map<PythonObject, pid_t> running_workers_;
  std::map<PythonObject, PythonObject> work_queues_;
  /// Keyed by work queue. The queue 0 stands for all process pools.
  std::map<PythonObject, std::vector<pid_t>> queue_workers_;
};

}  // namespace hangtrap::symbolizer
