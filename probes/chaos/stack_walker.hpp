#pragma once

#include "probes/chaos/shared_state.hpp"

// Finds the callers of a wrapper. The unwinder runs once for each return address; afterwards a cached frame
// size leads to the next one.
namespace hangtrap::probes::chaos {

struct CallStack {
  uint16_t frame_count = 0;
  FrameEntry frames[max_frame_count];
};

/// Registers handlers that keep fork from copying a lock that the unwinder holds.
void initialize_stack_walker();

/// `stack_pointer` is the caller's, at its call of the wrapper. `stack_top` bounds the reads of the stack.
/// Returns no frames for a call instruction that runs so often that tracking it would slow the program.
CallStack walk_stack(uintptr_t stack_pointer, uintptr_t stack_top);

}  // namespace hangtrap::probes::chaos
