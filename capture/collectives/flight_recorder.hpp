#pragma once

#include "evidence/snapshot.hpp"

// PyTorch's flight recorder, which writes its recent NCCL operations to a file when a named pipe is written.
namespace hangtrap::capture {

/// Configures the pipes for one run, and removes them when it is destroyed.
class FlightRecorderPipes {
 public:
  FlightRecorderPipes() = default;
  FlightRecorderPipes(const FlightRecorderPipes&) = delete;
  ~FlightRecorderPipes();

  /// Does nothing unless `arguments` run one of PyTorch's launchers, and keeps the user's own settings.
  void configure_environment(const std::vector<std::string>& arguments, const std::string& dump_directory,
                             std::vector<std::string>& environment);

 private:
  std::string name_prefix_;
};

/// Requests a dump from each rank that has a pipe open, and adds its operations, or why there are none.
void add_flight_recorder_operations(Snapshot& snapshot);

}  // namespace hangtrap::capture
