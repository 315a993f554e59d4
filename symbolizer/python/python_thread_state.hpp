#pragma once

#include "evidence/process.hpp"

namespace hangtrap::symbolizer {

/// What the interpreter knows about a thread. Thread ids are in the process's own PID namespace.
struct PythonThreadState {
  LabelText name;
  std::optional<bool> is_daemon;
  bool holds_gil = false;
  std::optional<LockWait> wait;
};

}  // namespace hangtrap::symbolizer
