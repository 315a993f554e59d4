#include "analysis/diagnosis/healthy_stacks.hpp"

#include <boost/container_hash/hash.hpp>

namespace hangtrap::analysis {

size_t hash_stack(const Process& process, const Thread& thread) {
  size_t hash = 0;
  for (const uint32_t index : thread.stack) {
    const Frame& frame = process.frames[index];
    boost::hash_combine(hash, to_integer(frame.offset.value_or(Address(frame.line.value_or(0)))));
    if (frame.origin == FrameOrigin::python) boost::hash_combine(hash, std::string_view(frame.function));
  }
  return hash;
}

void collect_stack_hashes(const Snapshot& snapshot, StackHashes& hashes) {
  constexpr size_t max_hash_count = 10'000;
  for (const Process& process : snapshot.get_processes()) {
    for (const Thread& thread : process.threads) {
      if (thread.state != "R" && !thread.stack.empty() && hashes.size() < max_hash_count)
        hashes.insert(hash_stack(process, thread));
    }
  }
}

void mark_healthy_stacks(Snapshot& snapshot, const StackHashes& healthy_hashes) {
  for (Process& process : snapshot.samples.front().processes) {
    for (Thread& thread : process.threads)
      thread.is_seen_in_healthy_run = healthy_hashes.contains(hash_stack(process, thread));
  }
}

}  // namespace hangtrap::analysis
