#pragma once

#include <sys/uio.h>
#include <sys/user.h>

#include <deque>
#include <optional>

namespace hangtrap::os {

/// A blocking send, write or MSG_WAITALL receive that returned early because of a ptrace stop. The thread is
/// made to transfer the remainder, and then sees one call that returned the total. Until then its registers
/// are modified, so only a tracer that outlives the thread's process may use this class.
class PartialTransfer {
 public:
  /// `thread` must be in a ptrace stop and seized with PTRACE_O_TRACESYSGOOD. If its call returned a partial
  /// count, resumes the thread to transfer the remainder.
  static std::optional<PartialTransfer> resume_if_partial(pid_t thread);

  /// Handles the thread's next stop, if it is stopped. Never blocks. Returns true once the thread is detached
  /// or has exited.
  bool advance();

 private:
  PartialTransfer(pid_t thread, const user_regs_struct& registers, std::deque<iovec> buffers)
      : thread_(thread), original_registers_(registers), remaining_buffers_(std::move(buffers)) {}

  void consume_bytes(size_t byte_count);
  void start_next_call();
  void detach(int signal);

  pid_t thread_;
  user_regs_struct original_registers_;
  std::deque<iovec> remaining_buffers_;
  size_t transferred_byte_count_ = 0;
  bool has_entered_call_ = false;
};

}  // namespace hangtrap::os
