#include "recorder/reader/user_event_tracker.hpp"

#include <map>

#include "analysis/calls/gpu_objects.hpp"

namespace hangtrap::recorder {
namespace {

constexpr size_t max_user_event_count = 1000;
constexpr size_t max_event_handle_count = 100'000;

}  // namespace

void UserEventTracker::update_events(probes::CallId call, const RawCall& raw, const TickClock& clock) {
  using probes::CallId;
  if (raw.get_status() != 0) return;
  const uint64_t pid = raw.start.head.pid;
  if (call == CallId::clCreateUserEvent) {
    if (raw.end == nullptr || events_.size() == max_user_event_count) return;
    const Key key(pid, raw.end->get_word(1));
    if (const auto set = last_set_ticks_.find(key);
        set == last_set_ticks_.end() || set->second < raw.start.time)
      events_[key] = {{OwnedCall(raw)}};
    return;
  }
  const Key key(pid, raw.start.get_word(0));
  if (call == CallId::clSetUserEventStatus) {
    if (last_set_ticks_.size() == max_event_handle_count)
      last_set_ticks_.clear(), history_start_ticks_ = probes::read_ticks();
    last_set_ticks_[key] = std::max(last_set_ticks_[key], raw.start.time);
  } else if (call != CallId::clRetainEvent && call != CallId::clReleaseEvent) {
    return record_wait(raw, clock);
  }
  const auto found = events_.find(key);
  // An earlier event can have had the same handle.
  if (found == events_.end() || raw.start.time < found->second.calls.front().get_start_entry().time) return;
  found->second.reference_count += call == CallId::clRetainEvent ? 1 : -1;
  // A command that waits for it keeps it alive.
  const bool is_destroyed = found->second.reference_count == 0 && found->second.calls.size() == 1;
  if (call == CallId::clSetUserEventStatus || is_destroyed) events_.erase(found);
}

void UserEventTracker::record_wait(const RawCall& raw, const TickClock& clock) {
  if (raw.start.get_call_row().category != CallCategory::work) return;
  // Searching the raw words for the handle first avoids decoding almost all calls.
  for (const uint64_t word : raw.start.words) {
    const auto found = events_.find(Key(raw.start.head.pid, word));
    if (found == events_.end()) continue;
    std::vector<OwnedCall>& calls = found->second.calls;
    if (calls.size() > analysis::max_unset_event_wait_count ||
        raw.start.time < calls.front().get_start_entry().time)
      continue;
    const GpuCall call = decode_call(raw, clock);
    if (const Operand* waits = call.find_argument("waits");
        waits != nullptr && std::ranges::count(waits->numbers, word) != 0)
      calls.emplace_back(raw);
  }
}

void UserEventTracker::add_unset_event_calls(std::vector<GpuCall>& calls, const TickClock& clock,
                                             uint64_t last_overrun_ticks) const {
  if (events_.empty()) return;
  std::map<std::pair<pid_t, std::chrono::nanoseconds>, size_t> call_indexes;
  for (const GpuCall& event_call : calls)
    call_indexes.emplace(std::pair(event_call.tid, event_call.start), &event_call - calls.data());
  for (const auto& entry : events_) {
    if (entry.second.calls.front().get_start_entry().time <
        std::max(history_start_ticks_, last_overrun_ticks))
      continue;
    for (const OwnedCall& event_call : entry.second.calls) {
      GpuCall call = event_call.decode(clock);
      const auto [index_entry, is_new] = call_indexes.emplace(std::pair(call.tid, call.start), calls.size());
      if (is_new) calls.push_back(std::move(call));
      calls[index_entry->second].is_event_unset = &event_call == entry.second.calls.data();
    }
  }
}

}  // namespace hangtrap::recorder
