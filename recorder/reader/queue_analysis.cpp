#include "recorder/reader/queue_analysis.hpp"

#include <cstring>

namespace hangtrap::recorder {
namespace {

using probes::CommandRecord;
using probes::QueueEffect;
using probes::QueueOrder;
using probes::QueueWait;

constexpr size_t max_candidate_count = 256;
/// About a second. A thread that has not polled for longer is no longer waiting.
constexpr uint64_t max_poll_age_ticks = uint64_t{1} << 31;

}  // namespace

size_t QueueAnalyzer::get_slot_count() const {
  return std::min<size_t>(table_.used_slot_count, probes::max_queue_count);
}

bool QueueAnalyzer::is_queue(size_t slot_index) const {
  const probes::QueueSlot& slot = get_slot(slot_index);
  return slot.id != 0 && slot.identity.api <= Api::hip && slot.identity.order < QueueOrder::command_list;
}

std::optional<size_t> QueueAnalyzer::find_slot(probes::QueuePosition position) const {
  const size_t slot_index = size_t{position.queue_number} - 1;
  return slot_index < get_slot_count() ? std::optional(slot_index) : std::nullopt;
}

std::optional<CommandRecord> QueueAnalyzer::find_command(size_t slot_index, uint64_t command_index) const {
  const CommandRecord command =
      trace_buffer_.command_rings[slot_index].commands[command_index % probes::command_ring_length];
  return command.index == command_index && submits_command(command.kind) ? std::optional(command)
                                                                         : std::nullopt;
}

QueueText QueueAnalyzer::get_text(uint32_t offset) const {
  probes::TextHeader header{};
  if (offset == 0 || offset > probes::text_capacity - sizeof header) return {};
  std::memcpy(&header, table_.text + offset, sizeof header);
  return {std::string_view(table_.text, probes::text_capacity)
              .substr(offset + sizeof header, std::min<size_t>(header.size, probes::max_text_length)),
          header.line};
}

template <class Visit>
void QueueAnalyzer::for_each_wait(size_t slot_index, Visit visit) const {
  const probes::TraceBufferHeader& header = trace_buffer_.header;
  for (size_t index = 0; index < probes::max_thread_buffer_count && header.owners[index] != 0; ++index) {
    const QueueWait& wait = header.thread_buffers[index].wait;
    const uint64_t poll_ticks = wait.poll_ticks;
    if (header.owners[index] >> 22 == get_slot(slot_index).process && wait.kind != QueueWait::Kind::none &&
        (poll_ticks == 0 || probes::read_ticks() - poll_ticks < max_poll_age_ticks))
      visit(static_cast<uint32_t>(header.thread_buffers[index].owner.tid), wait);
  }
}

bool QueueAnalyzer::has_unconfirmed_commands(size_t slot_index) const {
  return is_queue(slot_index) && get_completed_count(slot_index) < get_slot(slot_index).get_submitted_count();
}

bool QueueAnalyzer::is_same_context(size_t slot_index, size_t other_index) const {
  const probes::QueueSlot& slot = get_slot(slot_index);
  const probes::QueueSlot& other = get_slot(other_index);
  return slot.process == other.process && slot.identity.api == other.identity.api &&
         slot.identity.context == other.identity.context;
}

bool QueueAnalyzer::is_implicitly_ordered(size_t slot_index, size_t other_index) const {
  return is_same_context(slot_index, other_index) &&
         probes::is_implicitly_ordered(get_slot(slot_index).identity, get_slot(other_index).identity);
}

std::vector<uint32_t> QueueAnalyzer::find_waiting_threads(size_t slot_index) const {
  const probes::QueueIdentity& identity = get_slot(slot_index).identity;
  std::vector<uint32_t> threads;
  for_each_wait(slot_index, [&](uint32_t tid, const QueueWait& wait) {
    const std::optional<size_t> awaited_slot = find_slot(wait.position);
    const bool is_awaited_indirectly = wait.kind >= QueueWait::Kind::context
                                           ? wait.api == identity.api && wait.context == identity.context
                                           : awaited_slot && identity.order == QueueOrder::blocking_stream &&
                                                 wait.kind == QueueWait::Kind::position &&
                                                 is_implicitly_ordered(slot_index, *awaited_slot);
    if (awaited_slot == slot_index || (is_awaited_indirectly && has_unconfirmed_commands(slot_index)))
      threads.push_back(tid);
  });
  return threads;
}

std::optional<uint64_t> QueueAnalyzer::find_awaited_count(size_t slot_index) const {
  const probes::QueueSlot& slot = get_slot(slot_index);
  std::optional<uint64_t> awaited_count;
  for_each_wait(slot_index, [&](uint32_t, const QueueWait& wait) {
    const bool is_context_wait = wait.kind == QueueWait::Kind::context && wait.api == slot.identity.api &&
                                 wait.context == slot.identity.context;
    const uint64_t count = is_context_wait ? slot.get_submitted_count() : wait.position.count;
    if (!is_context_wait && find_slot(wait.position) != slot_index) return;
    if (wait.kind == QueueWait::Kind::submission) {
      const std::optional<CommandRecord> command = find_command(slot_index, count - 1);
      if (!command || command->kind != QueueEffect::blocking_copy) return;
    }
    for (size_t other = 0; other < get_slot_count(); ++other) {
      // The call can then be waiting for the other queue only.
      if (other != slot_index && has_unconfirmed_commands(other) &&
          (is_context_wait ? is_same_context(slot_index, other) : is_implicitly_ordered(slot_index, other)))
        return;
    }
    if (count > get_completed_count(slot_index))
      awaited_count = std::min(awaited_count.value_or(count), count);
  });
  return awaited_count;
}

bool QueueAnalyzer::is_completion_reported(size_t slot_index, const CommandRecord& command) const {
  if (!command.is_tracked || get_slot(slot_index).identity.order == QueueOrder::unordered)
    return command.is_tracked;
  // A command that was submitted concurrently can precede the marker.
  for (uint64_t index = command.index; index <= command.index + 2; ++index) {
    if (const auto neighbour = find_command(slot_index, index); neighbour && neighbour->is_concurrent)
      return false;
  }
  return true;
}

std::optional<bool> QueueAnalyzer::is_reached(size_t slot_index, uint64_t count) const {
  const uint64_t completed = get_completed_count(slot_index);
  if (completed >= count) return true;
  const bool is_unordered = get_slot(slot_index).identity.order == QueueOrder::unordered;
  for (uint64_t index = is_unordered ? count - 1 : completed;
       index < count && (is_unordered || index - completed < max_candidate_count); ++index) {
    const std::optional<CommandRecord> command = find_command(slot_index, index);
    if (command && is_unordered && command->is_complete) return true;
    if (command && is_completion_reported(slot_index, *command)) return false;
  }
  return std::nullopt;
}

void QueueAnalyzer::add_implicit_blockers(size_t slot_index, const CommandRecord& command,
                                          std::vector<QueueBlocker>& blockers) const {
  for (size_t other = 0; other < get_slot_count(); ++other) {
    if (!is_implicitly_ordered(slot_index, other)) continue;
    const uint64_t completed = get_completed_count(other);
    uint64_t count = completed;
    for (; count < get_slot(other).get_submitted_count() && count - completed < max_candidate_count;
         ++count) {
      const std::optional<CommandRecord> earlier = find_command(other, count);
      if (!earlier || earlier->submit_ticks > command.submit_ticks) break;
    }
    if (count > completed)
      blockers.push_back({.position = {count & ((uint64_t{1} << 48) - 1), static_cast<uint16_t>(other + 1)},
                          .is_known_incomplete = is_reached(other, count).has_value()});
  }
}

std::vector<QueueBlocker> QueueAnalyzer::find_blockers(size_t slot_index,
                                                       const CommandRecord& command) const {
  const probes::QueueSlot& slot = get_slot(slot_index);
  // A CUDA or HIP stream waits for the state that the event had at the time of the call.
  const bool uses_current_state = slot.identity.api == Api::opencl || slot.identity.api == Api::level_zero;
  std::vector<QueueBlocker> blockers;
  for (const probes::CommandDependency& dependency : command.dependencies) {
    if (dependency.event == 0) continue;
    QueueBlocker blocker{dependency.event, dependency.position};
    const size_t event_index =
        table_.find_event_index(probes::compute_event_key(slot.process, dependency.event));
    if (uses_current_state && !find_slot(blocker.position) && event_index < probes::event_slot_count) {
      const probes::EventSlot& event = table_.events[event_index];
      if (event.is_set_by_host) continue;
      blocker.position = event.position;
      blocker.is_known_incomplete = blocker.is_unset_user_event = event.is_unset;
      blocker.creation_site = event.creation_site;
    }
    if (const std::optional<size_t> signalling_slot = find_slot(blocker.position)) {
      const std::optional<bool> is_complete = is_reached(*signalling_slot, blocker.position.count);
      if (is_complete.value_or(false)) continue;
      blocker.is_known_incomplete = is_complete.has_value();
    }
    blockers.push_back(blocker);
  }
  if (!uses_current_state) add_implicit_blockers(slot_index, command, blockers);
  return blockers;
}

QueueHead QueueAnalyzer::find_head(size_t slot_index) const {
  const probes::QueueSlot& slot = get_slot(slot_index);
  QueueHead head{.completed = get_completed_count(slot_index)};
  head.submitted = std::max(slot.get_submitted_count(), head.completed);
  const std::optional<uint64_t> awaited_count = find_awaited_count(slot_index);
  bool may_be_waiting = false;
  for (uint64_t index = head.completed;
       index < head.submitted && index - head.completed < probes::command_ring_length &&
       head.candidates.size() < max_candidate_count && !head.is_known_incomplete;
       ++index) {
    const std::optional<CommandRecord> command = find_command(slot_index, index);
    if (!command) break;
    if (command->is_complete) continue;
    const std::vector<QueueBlocker> blockers = find_blockers(slot_index, *command);
    const bool is_satisfied = blockers.empty() && !command->has_more_dependencies;
    // These take no time once their events are complete, unlike a wait for a value in memory.
    const bool is_instant = command->kind == QueueEffect::barrier || command->kind == QueueEffect::fence ||
                            (command->kind == QueueEffect::wait && command->dependencies[0].event != 0);
    if (!is_instant || !is_satisfied) head.candidates.push_back(*command);
    if (head.candidates.size() == 1 && std::ranges::any_of(blockers, &QueueBlocker::is_known_incomplete))
      head.is_known_incomplete = head.is_blocked = true;
    may_be_waiting = may_be_waiting || !is_satisfied || index >= slot.flushed;
    head.is_known_incomplete = head.is_known_incomplete || is_completion_reported(slot_index, *command) ||
                               awaited_count == index + 1;
  }
  head.is_known_incomplete = head.is_known_incomplete && !head.candidates.empty();
  if (head.is_known_incomplete && head.candidates.size() == 1 &&
      head.candidates[0].kind == QueueEffect::wait && head.candidates[0].dependencies[0].event == 0)
    head.is_blocked = true;
  head.is_executing = head.is_known_incomplete && !head.is_blocked && !may_be_waiting;
  return head;
}

}  // namespace hangtrap::recorder
