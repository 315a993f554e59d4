#pragma once

#include <initializer_list>
#include <optional>
#include <string>

#include "os/files/file_descriptor.hpp"

namespace hangtrap::os {

/// Blocks the signals and delivers them through a signalfd instead. Create it before any thread starts.
class SignalQueue {
 public:
  SignalQueue(std::initializer_list<int> signals);

  int get_descriptor() const { return queue_.get(); }
  bool has_pending_signal() const;
  std::optional<int> take_signal();

 private:
  FileDescriptor queue_;
};

/// Returns true if the blocked `signal` has arrived and has not been consumed.
bool is_signal_pending(int signal);

/// For example, returns "SIGSEGV" for 11.
std::string get_signal_name(int signal);

}  // namespace hangtrap::os
