#pragma once

#include <functional>

namespace hangtrap::os {

/// Runs `work` and exits with its status, even if a thread remains in a wait that SIGKILL cannot interrupt.
/// Such a thread prevents its process from being reaped, so `work` runs in a child process. The front
/// process, which the user started, only forwards signals to the child and returns its exit status.
[[noreturn]] void run_and_exit(const std::function<int()>& work);

/// For use inside `work`: exits immediately, from any thread, even if another thread is in an uninterruptible
/// wait.
[[noreturn]] void exit_without_waiting(int status);

}  // namespace hangtrap::os
