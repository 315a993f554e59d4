#include "recorder/reader/queue_monitor.hpp"

#include "analysis/calls/gpu_objects.hpp"
#include "evidence/gpu_apis.hpp"
#include "os/concurrency/deadline.hpp"

namespace hangtrap::recorder {
namespace {

constexpr Duration advancing_window = 1s;
constexpr size_t max_listed_candidate_count = 64;
constexpr size_t listed_successor_count = 4;

std::string get_command_name(probes::QueueEffect kind) {
  using probes::QueueEffect;
  std::string name(probes::queue_effect_names[static_cast<size_t>(
      kind == QueueEffect::blocking_copy ? QueueEffect::copy : kind)]);
  std::ranges::replace(name, '_', ' ');
  return name;
}

}  // namespace

Duration QueueMonitor::get_elapsed_time(uint64_t from_ticks, uint64_t to_ticks) const {
  return std::chrono::ceil<Duration>(clock_.convert_ticks(to_ticks) -
                                     clock_.convert_ticks(std::min(from_ticks, to_ticks)));
}

void QueueMonitor::sample_queues() {
  const std::lock_guard lock(mutex_);
  const uint64_t now = probes::read_ticks();
  activities_.resize(analyzer_.get_slot_count());
  for (size_t slot_index = 0; slot_index < activities_.size(); ++slot_index) {
    if (analyzer_.is_queue(slot_index)) sample_queue(slot_index, now);
  }
  last_sample_time_ = now;
}

void QueueMonitor::sample_queue(size_t slot_index, uint64_t now) {
  const probes::QueueSlot& slot = analyzer_.get_slot(slot_index);
  QueueActivity& activity = activities_[slot_index];
  const uint64_t unordered_completion_count = slot.unordered_completion_count;
  if (activity.id != slot.id) activity = {slot.id, slot.first_index, unordered_completion_count};
  const uint64_t completed = analyzer_.get_completed_count(slot_index);
  if (std::exchange(activity.unordered_completion_count, unordered_completion_count) !=
          unordered_completion_count ||
      completed > activity.completed)
    ++progress_count_, activity.advance_time = last_sample_time_;
  if (completed > activity.completed) {
    record_durations(slot_index, completed, now);
    activity.completed = completed;
    activity.executing_end = 0;
    activity.head_time = activity.execution_time = last_sample_time_;
  }
  if (completed >= slot.get_submitted_count()) return;
  // Time in which the head was blocked, or may already have completed, is not part of its duration.
  const QueueHead head = analyzer_.find_head(slot_index);
  activity.executing_end = head.is_executing ? head.candidates.back().index + 1 : 0;
  if (!head.is_executing) activity.execution_time = now;
  if (head.is_blocked) activity.blocked_time = now;
}

void QueueMonitor::record_durations(size_t slot_index, uint64_t completed, uint64_t now) {
  const QueueActivity& activity = activities_[slot_index];
  for (uint64_t index = activity.completed;
       index < completed && index - activity.completed < probes::command_ring_length; ++index) {
    const std::optional<probes::CommandRecord> command = analyzer_.find_command(slot_index, index);
    if (!command || command->kernel == 0) continue;
    const uint64_t start = std::max(
        command->submit_ticks, index < activity.executing_end ? activity.execution_time : last_sample_time_);
    uint64_t& longest = longest_ticks_[command->kernel];
    if (longest != 0 && start + longest >= now) continue;
    longest = std::max<uint64_t>(1, now - std::min(start, now));
    durations_->add_duration(analyzer_.get_text(command->kernel).bytes, get_elapsed_time(start, now));
  }
}

std::optional<SourceLocation> QueueMonitor::describe_site(uint32_t site, const std::string& kernel, pid_t pid,
                                                          const QueueContext& context) const {
  const QueueText text = analyzer_.get_text(site);
  if (text.bytes.empty()) return std::nullopt;
  if (text.line == probes::TextHeader::native_site) {
    std::vector<uint64_t> return_addresses(text.bytes.size() / sizeof(uint64_t));
    std::copy_n(text.bytes.data(), return_addresses.size() * sizeof(uint64_t),
                reinterpret_cast<char*>(return_addresses.data()));
    return context.find_source_location(pid, return_addresses, kernel);
  }
  const size_t separator = std::min(text.bytes.find('\0'), text.bytes.size() - 1);
  return SourceLocation{std::string(text.bytes.substr(0, separator)),
                        std::string(text.bytes.substr(separator + 1)),
                        text.line != 0 ? std::optional(static_cast<int>(text.line)) : std::nullopt};
}

QueueCommand QueueMonitor::describe_command(size_t slot_index, const probes::CommandRecord& record,
                                            CommandState state, pid_t pid,
                                            const QueueContext& context) const {
  QueueCommand command{.index = record.index - analyzer_.get_slot(slot_index).first_index,
                       .command = SystemText(get_command_name(record.kind)),
                       .state = state,
                       .kernel = analysis::demangle_kernel_name(analyzer_.get_text(record.kernel).bytes),
                       .thread = context.translate_id(static_cast<pid_t>(record.tid))};
  if (record.grid[0] != 0) command.grid.assign(std::begin(record.grid), std::end(record.grid));
  if (record.block[0] != 0) command.block.assign(std::begin(record.block), std::end(record.block));
  command.launch_site = describe_site(record.site, command.kernel, pid, context);
  if (state == CommandState::completed) return command;
  for (const QueueBlocker& blocker : analyzer_.find_blockers(slot_index, record)) {
    AwaitedEvent event{.handle = Address{blocker.event},
                       .is_unset_user_event = blocker.is_unset_user_event,
                       .creation_site = describe_site(blocker.creation_site, "", pid, context)};
    if (const std::optional<size_t> signalling_slot = analyzer_.find_slot(blocker.position)) {
      event.queue_id = analyzer_.get_slot(*signalling_slot).id;
      event.command_index = blocker.position.count - 1 - analyzer_.get_slot(*signalling_slot).first_index;
    }
    command.awaited_events.push_back(std::move(event));
  }
  return command;
}

GpuQueue QueueMonitor::describe_queue(size_t slot_index, pid_t pid, const QueueContext& context) const {
  const probes::QueueSlot& slot = analyzer_.get_slot(slot_index);
  const QueueHead head = analyzer_.find_head(slot_index);
  const uint64_t now = probes::read_ticks();
  QueueActivity activity;
  if (const std::lock_guard lock(mutex_); slot_index < activities_.size()) activity = activities_[slot_index];
  // The queue has moved since the last sample.
  if (activity.id == slot.id && activity.completed != head.completed)
    activity.head_time = activity.advance_time = now;
  GpuQueue queue{.api = SystemText(get_api_descriptor(std::min(slot.identity.api, Api::hip)).name),
                 .pid = pid,
                 .id = slot.id,
                 .device = slot.identity.device >= 0
                               ? std::optional(static_cast<uint32_t>(slot.identity.device))
                               : std::nullopt,
                 .submitted = head.submitted - slot.first_index,
                 .completed = head.completed - slot.first_index,
                 .is_advancing = activity.advance_time != 0 &&
                                 get_elapsed_time(activity.advance_time, now) < advancing_window};
  for (const uint32_t tid : analyzer_.find_waiting_threads(slot_index)) {
    if (const auto thread = context.translate_id(static_cast<pid_t>(tid)))
      queue.waiting_threads.push_back(*thread);
  }
  if (head.candidates.empty()) return queue;

  const probes::CommandRecord& first = head.candidates.front();
  const auto is_shared = [&](auto member) {
    return std::ranges::all_of(head.candidates,
                               [&](const auto& other) { return other.*member == first.*member; });
  };
  if (head.is_known_incomplete)
    queue.duration = get_elapsed_time(
        std::max({activity.head_time, first.submit_ticks, head.is_blocked ? 0 : activity.blocked_time}), now);
  if ((head.is_executing || head.is_blocked) && is_shared(&probes::CommandRecord::kind)) {
    queue.command = SystemText(get_command_name(first.kind));
    if (const std::string_view name = analyzer_.get_text(first.kernel).bytes;
        is_shared(&probes::CommandRecord::kernel) && !name.empty()) {
      queue.kernel = analysis::demangle_kernel_name(name);
      queue.healthy_duration = durations_->find_duration(name);
    }
  }

  const auto add_command = [&](const std::optional<probes::CommandRecord>& record, CommandState state) {
    if (record)
      queue.commands.push_back(describe_command(
          slot_index, *record, record->is_complete ? CommandState::completed : state, pid, context));
  };
  if (head.completed > slot.first_index)
    add_command(analyzer_.find_command(slot_index, head.completed - 1), CommandState::completed);
  const CommandState head_state = head.is_blocked                                    ? CommandState::blocked
                                  : head.is_executing && head.candidates.size() == 1 ? CommandState::running
                                                                                     : CommandState::unknown;
  // The last candidate is always listed, since it ends the range.
  for (size_t index = 0; index < head.candidates.size(); ++index) {
    if (index + 1 < max_listed_candidate_count || index + 1 == head.candidates.size())
      add_command(head.candidates[index], head_state);
  }
  const bool is_unordered = slot.identity.order == probes::QueueOrder::unordered;
  const uint64_t successor_index = head.candidates.back().index + 1;
  for (uint64_t index = successor_index;
       index < std::min(head.submitted, successor_index + listed_successor_count); ++index)
    add_command(analyzer_.find_command(slot_index, index),
                head.is_known_incomplete && !is_unordered ? CommandState::queued : CommandState::unknown);
  return queue;
}

std::vector<GpuQueue> QueueMonitor::read_queues(const QueueContext& context) const {
  std::vector<GpuQueue> queues;
  for (size_t slot_index = 0; slot_index < analyzer_.get_slot_count(); ++slot_index) {
    const probes::QueueSlot& slot = analyzer_.get_slot(slot_index);
    const std::optional<pid_t> pid = context.translate_id(static_cast<pid_t>(slot.process % (1 << 22)));
    if (!analyzer_.is_queue(slot_index) || !pid) continue;
    const bool is_idle = analyzer_.get_completed_count(slot_index) >= slot.get_submitted_count();
    if (is_idle && (!slot.is_open || slot.get_submitted_count() == slot.first_index)) continue;
    queues.push_back(describe_queue(slot_index, *pid, context));
  }
  return queues;
}

}  // namespace hangtrap::recorder
