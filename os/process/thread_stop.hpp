#pragma once

#include <functional>
#include <map>
#include <vector>

#include "os/arch/partial_transfer.hpp"
#include "os/arch/x86_64.hpp"
#include "os/concurrency/deadline.hpp"
#include "os/result.hpp"

namespace hangtrap::os {

using PartialTransfers = std::map<pid_t, PartialTransfer>;

/// Stops each thread, calls `visit` on it and resumes it immediately. `visit` receives an error if attaching
/// was denied, the thread exited (no_such_process) or it did not stop within `timeout` (timed_out). If
/// `transfers` is not null, a call that the stop interrupted is resumed and added to it, for
/// finish_transfers.
///
/// The calling thread must exit afterwards: only that detaches a thread that has not stopped yet.
void visit_stopped_threads(const std::vector<pid_t>& threads, Clock::duration timeout,
                           const std::function<void(pid_t, Result<StoppedThreadState>)>& visit,
                           PartialTransfers* transfers);

/// Must be called on the thread that stopped the threads. Blocks until their calls return, so no caller may
/// wait for it.
void finish_transfers(PartialTransfers transfers);

}  // namespace hangtrap::os
