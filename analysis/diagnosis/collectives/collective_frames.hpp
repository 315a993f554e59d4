#pragma once

#include "analysis/diagnosis/thread_history.hpp"

// What stacks alone show of a rank's communication. The returned names are from a standard or a library, so
// any bundle may contain them.
namespace hangtrap::analysis {

/// Returns the name of the communication call that the frame is in, or "".
std::string get_collective_name(const Frame& frame);

/// Returns the outermost such call, if the thread is inside one in at least half of the samples.
std::string find_collective(const ThreadHistory& history);

/// Whether `call` can wait for a single peer, unlike a collective.
bool is_message_call(std::string_view call);

/// Returns NCCL's or RCCL's library; null if `process` has loaded neither.
const Module* find_nccl_module(const Process& process);

bool is_in_gpu_synchronization(const Process& process, const Thread& thread);
bool is_data_loader_worker(const Process& process);
bool waits_for_data_loader(const Process& process);

/// Whether the thread stays in one loop of a Python script that only tests a file, a flag or a queue.
bool is_busy_polling(const ThreadHistory& history);

}  // namespace hangtrap::analysis
