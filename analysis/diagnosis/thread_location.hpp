#pragma once

#include "analysis/diagnosis/root_cause_ranking.hpp"

namespace hangtrap::analysis {

/// Returns the frames that are the same in any snapshot of the thread's present state.
Stack get_relevant_stack(const RootCauseCandidate& candidate);

/// Returns the innermost frame of the user's own code; empty if `stack` has none.
SourceLocation get_source_location(const Stack& stack);

/// `stack` is that of the thread, or of an asyncio task that it runs.
ThreadLocation get_thread_location(const RootCauseCandidate& candidate, const Stack& stack,
                                   const LockGraph& locks);

}  // namespace hangtrap::analysis
