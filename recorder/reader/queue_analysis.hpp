#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "recorder/layers/trace_buffer.hpp"

// Determines from the queue table which command each queue is at. The content is untrusted, and the program
// can be changing it.
namespace hangtrap::recorder {

/// A command that another one waits for.
struct QueueBlocker {
  /// 0 for the implicit ordering of CUDA's and HIP's default stream.
  uint64_t event = 0;
  probes::QueuePosition position{};
  bool is_unset_user_event = false;
  uint32_t creation_site = 0;
  /// Otherwise it may have completed without a report.
  bool is_known_incomplete = false;
};

/// The oldest incomplete command of a queue is one of the `candidates`, if there is such a command at all.
struct QueueHead {
  uint64_t submitted = 0;
  uint64_t completed = 0;
  std::vector<probes::CommandRecord> candidates;
  /// At least one of the candidates is incomplete.
  bool is_known_incomplete = false;
  /// The first candidate is the only one, and waits for something that is incomplete.
  bool is_blocked = false;
  /// The queue is executing one of the candidates.
  bool is_executing = false;
};

struct QueueText {
  std::string_view bytes;
  /// As in TextHeader.
  uint32_t line = 0;
};

class QueueAnalyzer {
 public:
  explicit QueueAnalyzer(const probes::TraceBuffer& trace_buffer)
      : trace_buffer_(trace_buffer), table_(trace_buffer.queue_table) {}

  size_t get_slot_count() const;
  /// Returns false for a command list and for a corrupt slot.
  bool is_queue(size_t slot_index) const;
  const probes::QueueSlot& get_slot(size_t slot_index) const { return table_.queues[slot_index]; }
  /// Returns the slot index of `position`.
  std::optional<size_t> find_slot(probes::QueuePosition position) const;
  uint64_t get_completed_count(size_t slot_index) const { return table_.get_completed_count(slot_index); }
  std::optional<probes::CommandRecord> find_command(size_t slot_index, uint64_t command_index) const;
  QueueText get_text(uint32_t offset) const;

  QueueHead find_head(size_t slot_index) const;
  /// Returns what `command` waits for and is not known to have completed.
  std::vector<QueueBlocker> find_blockers(size_t slot_index, const probes::CommandRecord& command) const;
  /// Returns the threads that are in a call that waits for the queue.
  std::vector<uint32_t> find_waiting_threads(size_t slot_index) const;

 private:
  /// Calls `visit` with the tid and the wait of each thread of the queue's process that is waiting.
  template <class Visit>
  void for_each_wait(size_t slot_index, Visit visit) const;
  bool has_unconfirmed_commands(size_t slot_index) const;
  bool is_same_context(size_t slot_index, size_t other_index) const;
  bool is_implicitly_ordered(size_t slot_index, size_t other_index) const;
  /// Returns a count of commands of which a waiting call shows that not all have completed.
  std::optional<uint64_t> find_awaited_count(size_t slot_index) const;
  bool is_completion_reported(size_t slot_index, const probes::CommandRecord& command) const;
  /// Returns whether `position` has been reached, if that is known.
  std::optional<bool> is_reached(size_t slot_index, uint64_t count) const;
  void add_implicit_blockers(size_t slot_index, const probes::CommandRecord& command,
                             std::vector<QueueBlocker>& blockers) const;

  const probes::TraceBuffer& trace_buffer_;
  const probes::QueueTable& table_;
};

}  // namespace hangtrap::recorder
