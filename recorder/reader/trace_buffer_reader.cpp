#include "recorder/reader/trace_buffer_reader.hpp"

#include "analysis/calls/gpu_objects.hpp"
#include "os/concurrency/launch_policy.hpp"

namespace hangtrap::recorder {
namespace {

using probes::block_length;
using probes::thread_buffer_length;

constexpr size_t max_setting_count = 100'000;
constexpr size_t max_command_list_count = 1000;
constexpr size_t max_unreproducible_name_count = 1000;
constexpr size_t max_setup_backlog = 4 * max_setup_call_count;
constexpr size_t max_error_kind_count = 50;

const MissingEvidence buffer_overrun_notice{
    "some earlier GPU calls",
    "the program made calls faster than hangtrap could read them, so objects and errors may be missing"};
const MissingEvidence setup_overflow_notice{
    "some earlier set-up calls",
    "the number of live objects, settings or command list entries exceeded the recorder's limit"};

/// A long-running polling loop can have long pauses. A few polls followed by inactivity are not a loop.
bool is_polling_active(const probes::PollingLoop& polling, const TickClock& clock) {
  const std::chrono::nanoseconds last = clock.convert_ticks(polling.last_poll_time);
  return clock.convert_ticks(probes::read_ticks()) - last <
         std::clamp<std::chrono::nanoseconds>(last - clock.convert_ticks(polling.first_poll_time), 1s, 5s);
}

bool is_setup_category(CallCategory category) {
  return category >= CallCategory::enumerate && category <= CallCategory::reset;
}

/// Returns nothing if the thread has saved no launch, or is replacing it.
std::optional<OwnedCall> read_saved_launch(const probes::LastLaunch& launch) {
  const uint64_t version = launch.version;
  const std::array words = std::to_array(launch.words);
  const uint64_t length = std::min<uint64_t>(launch.length, words.size());
  std::atomic_thread_fence(std::memory_order_acquire);
  std::optional<OwnedCall> call;
  if (version % 2 == 0 && version == launch.version)
    ThreadBufferParser().parse_block(WordSpan(words).first(length),
                                     [&](const RawCall& raw) { call.emplace(raw); });
  return call;
}

/// Hashes the first argument of a call with the pid, so that handles of different processes are distinct.
uint64_t hash_first_argument(const TraceEntry& start) {
  return start.get_word(0) * 0x9e3779b97f4a7c15 + start.head.pid;
}

/// Returns how many recent calls each thread buffer may keep, so that one busy thread cannot displace the
/// calls of another.
size_t compute_per_thread_call_quota(const auto& thread_buffers) {
  std::vector<size_t> sizes;
  sizes.reserve(thread_buffers.size());
  for (const auto& calls : thread_buffers) sizes.push_back(calls.size());
  std::ranges::sort(sizes, std::greater());
  size_t remaining = TraceBufferReader::max_recent_call_count;
  for (; sizes.size() > 1 && sizes.back() * sizes.size() <= remaining; sizes.pop_back())
    remaining -= sizes.back();
  return remaining / std::max<size_t>(sizes.size(), 1);
}

}  // namespace

size_t TraceBufferReader::count_used_thread_buffers() const {
  return static_cast<size_t>(
      std::ranges::find(trace_buffer_.header.owners, 0U, [](const auto& owner) { return owner.load(); }) -
      trace_buffer_.header.owners);
}

uint64_t TraceBufferReader::get_recent_start_position(uint64_t written) const {
  const uint64_t blocks =
      std::clamp<uint64_t>(4 * recent_block_count / parsers_.size(), 1, recent_block_count);
  return (written / block_length - std::min(written / block_length, blocks)) * block_length;
}

template <class Visit>
void TraceBufferReader::read_thread_buffer(size_t buffer_index, ThreadBufferParser& parser,
                                           uint64_t end_position, Visit visit) {
  const std::atomic<uint64_t>& written = trace_buffer_.header.thread_buffers[buffer_index].position;
  // Bounded, because a buffer can be corrupt or be written as fast as it is read.
  for (size_t blocks = 0;
       parser.get_position() < end_position && blocks <= thread_buffer_length / block_length; ++blocks) {
    const uint64_t position = parser.get_position();
    const uint64_t* first = &trace_buffer_.words[buffer_index][position % thread_buffer_length];
    block_.assign(first, first + std::min(end_position - position, block_length - position % block_length));
    std::atomic_thread_fence(std::memory_order_acquire);
    if (written.load(std::memory_order_acquire) - position > thread_buffer_length - 2 * block_length) {
      add_missing_evidence(missing_evidence_, buffer_overrun_notice);
      last_overrun_ticks_ = probes::read_ticks();
      parser = ThreadBufferParser(get_recent_start_position(written));
    } else {
      parser.parse_block(block_, visit);
    }
  }
}

void TraceBufferReader::count_call(CallCounts& counts, const RawCall& raw) const {
  ++counts.count;
  counts.user_events.record_call(raw, clock_);
  if (raw.get_status() != 0 || raw.start.get_call_row().category == CallCategory::other)
    count_call_by_name(counts, raw);
}

[[gnu::noinline]] void TraceBufferReader::count_call_by_name(CallCounts& counts, const RawCall& raw) const {
  if (is_error(raw)) {
    const std::pair<uint64_t, uint64_t> key(raw.start.head.call, raw.get_status());
    if (!counts.errors.contains(key) && counts.errors.size() < max_error_kind_count)
      counts.errors.emplace(key, decode_call(raw, clock_));
    if (const auto known = counts.errors.find(key); known != counts.errors.end())
      known->second.repeat_count = known->second.repeat_count.value_or(0) + 1;
  }
  if (raw.start.get_call_row().category != CallCategory::other) return;
  const GpuCall call = decode_call(raw, clock_);
  const Operand* function = call.find_argument("name");
  const std::string key =
      call.name + (function != nullptr && counts.unreproducible_calls.size() < max_unreproducible_name_count
                       ? function->text
                       : "");
  GpuCall& first = counts.unreproducible_calls.try_emplace(key, call).first->second;
  first.repeat_count = first.repeat_count.value_or(0) + 1;
}

void TraceBufferReader::retire_call(const RawCall& raw) {
  count_call(counts_, raw);
  if (raw.get_status() != 0) return;
  const CallCategory category = raw.end == nullptr ? CallCategory::create : raw.start.get_call_row().category;
  if (category == CallCategory::set_property) return store_setting_call(raw);
  if (is_setup_category(category) &&
      !(category == CallCategory::reference_count && absorb_retain_release_pair(raw)))
    store_setup_call(category, raw);
}

void TraceBufferReader::store_setting_call(const RawCall& raw) {
  const bool has_index = raw.start.get_call_row().parameters.list[1].name == "index";
  const uint64_t key = hash_first_argument(raw.start) +
                       ((has_index ? raw.start.get_word(1) : 1000 + raw.start.head.call) << 24);
  if (settings_.size() == max_setting_count)
    settings_.clear(), add_missing_evidence(missing_evidence_, setup_overflow_notice);
  settings_[key].assign(raw);
}

[[gnu::noinline]] void TraceBufferReader::store_setup_call(CallCategory category, const RawCall& raw) {
  if (category == CallCategory::append) {
    if (command_lists_.size() == max_command_list_count)
      command_lists_.clear(), add_missing_evidence(missing_evidence_, setup_overflow_notice);
    // An immediate command list is never reset, and its entries are not needed.
    std::vector<OwnedCall>& list = command_lists_[hash_first_argument(raw.start)];
    if (list.size() < max_command_list_length) list.emplace_back(raw);
    return;
  }
  if (category == CallCategory::reset || category == CallCategory::reference_count)
    command_lists_.erase(hash_first_argument(raw.start));
  if (category == CallCategory::reset) return;
  flush_pending_retains();
  setup_calls_.push_back(decode_call(raw, clock_));
}

bool TraceBufferReader::absorb_retain_release_pair(const RawCall& raw) {
  const probes::ParameterForm form = raw.start.get_call_row().parameters.list[0].form;
  if (form == probes::ParameterForm::retained) return pending_retains_.emplace_back(raw), true;
  if (form != probes::ParameterForm::released || pending_retains_.empty()) return false;
  const TraceEntry retain = pending_retains_.back().get_start_entry();
  const bool is_matching_release =
      retain.get_word(0) == raw.start.get_word(0) && retain.head.pid == raw.start.head.pid;
  if (is_matching_release) pending_retains_.pop_back();
  return is_matching_release;
}

void TraceBufferReader::flush_pending_retains() {
  for (const OwnedCall& call : pending_retains_) setup_calls_.push_back(call.decode(clock_));
  pending_retains_.clear();
}

double TraceBufferReader::read_new_entries() {
  parsers_.resize(std::max(parsers_.size(), count_used_thread_buffers()));
  uint64_t max_read_length = 0;
  for (size_t index = 0; index < parsers_.size(); ++index) {
    const uint64_t written =
        trace_buffer_.header.thread_buffers[index].position.load(std::memory_order_acquire);
    const uint64_t end_position = get_recent_start_position(written);
    max_read_length =
        std::max(max_read_length, end_position - std::min(end_position, parsers_[index].get_position()));
    read_thread_buffer(index, parsers_[index], end_position, [&](const RawCall& raw) { retire_call(raw); });
    flush_pending_retains();
  }
  if (compaction_.valid() &&
      (compaction_.wait_for(0s) != std::future_status::timeout || setup_calls_.size() > max_setup_backlog))
    finish_compaction();
  if (!compaction_.valid() && setup_calls_.size() >= compaction_threshold_) {
    CallCounts ignored{.user_events = counts_.user_events};
    compaction_ = std::async(os::async_or_deferred, select_required_setup_calls,
                             append_setting_calls(std::exchange(setup_calls_, {})),
                             read_recent_calls(ignored), SettingCalls::excluded);
  }
  return static_cast<double>(max_read_length) / thread_buffer_length;
}

std::vector<GpuCall> TraceBufferReader::read_recent_calls(CallCounts& counts) {
  std::vector<std::vector<OwnedCall>> thread_buffers(parsers_.size());
  std::vector<GpuCall> polls;
  for (size_t index = 0; index < parsers_.size(); ++index) {
    const probes::ThreadBuffer& thread_buffer = trace_buffer_.header.thread_buffers[index];
    ThreadBufferParser parser = parsers_[index];
    const auto add_call = [&](const RawCall& raw) {
      count_call(counts, raw), thread_buffers[index].emplace_back(raw);
    };
    read_thread_buffer(index, parser, thread_buffer.position.load(std::memory_order_acquire), add_call);
    for (const OwnedCall& call : parser.get_open_calls()) add_call({call.get_start_entry(), nullptr});
    const probes::PollingLoop& polling = thread_buffer.polling;
    // Copied, because the owning thread can be writing the arguments.
    const std::array arguments = std::to_array(polling.arguments);
    const TraceEntry poll{polling.head, polling.first_poll_time, arguments};
    if (polling.count > 1 && poll.head.call < std::size(probes::call_rows) &&
        is_polling_active(polling, clock_))
      polls.emplace_back(decode_call({poll, nullptr}, clock_)).repeat_count = polling.count.load();
  }
  const size_t call_quota = compute_per_thread_call_quota(thread_buffers);
  std::vector<GpuCall> calls;
  for (size_t buffer_index = 0; buffer_index < thread_buffers.size(); ++buffer_index) {
    const std::vector<OwnedCall>& raw = thread_buffers[buffer_index];
    // No number of later calls displaces a thread's last launch.
    const OwnedCall* last_launch = nullptr;
    for (const OwnedCall& call : raw)
      last_launch = call.get_start_entry().get_call_row().is_launch() ? &call : last_launch;
    if (last_launch == nullptr) {
      if (const auto saved = read_saved_launch(trace_buffer_.header.thread_buffers[buffer_index].last_launch))
        calls.push_back(saved->decode(clock_));
    }
    for (size_t index = 0; index < raw.size(); ++index) {
      if (index + call_quota >= raw.size() || &raw[index] == last_launch ||
          is_setup_category(raw[index].get_start_entry().get_call_row().category) || raw[index].is_open())
        calls.push_back(raw[index].decode(clock_));
    }
  }
  for (GpuCall& poll : polls) {
    // The summary replaces the individual polls, and follows any calls that its thread made between them.
    counts.count -= std::erase_if(calls, [&](const GpuCall& call) {
      return call.tid == poll.tid && call.start >= poll.start &&
             (call.is_not_ready || call.category == CallCategory::flush);
    });
    calls.push_back(std::move(poll));
    ++counts.count;
  }
  counts.user_events.add_unset_event_calls(calls, clock_, last_overrun_ticks_);
  return calls;
}

std::vector<GpuCall> TraceBufferReader::append_setting_calls(std::vector<GpuCall> calls) const {
  for (const auto& entry : settings_) calls.push_back(entry.second.decode(clock_));
  for (const auto& entry : command_lists_) {
    for (const OwnedCall& call : entry.second) calls.push_back(call.decode(clock_));
  }
  return calls;
}

std::vector<GpuCall> TraceBufferReader::take_required_calls(RequiredSetupCalls required) {
  if (required.is_truncated) add_missing_evidence(missing_evidence_, setup_overflow_notice);
  return std::move(required.calls);
}

void TraceBufferReader::finish_compaction() {
  if (!compaction_.valid()) return;
  std::vector<GpuCall> kept = take_required_calls(compaction_.get());
  compaction_threshold_ = kept.size() + max_setup_call_count;
  std::ranges::move(setup_calls_, std::back_inserter(kept));
  setup_calls_ = std::move(kept);
}

Recording TraceBufferReader::build_recording() {
  read_new_entries();
  finish_compaction();
  CallCounts counts = counts_;
  Recording recording{.calls = read_recent_calls(counts)};
  recording.capture_time = clock_.convert_ticks(probes::read_ticks());
  if (!setup_calls_.empty() || !settings_.empty() || !command_lists_.empty())
    std::ranges::move(take_required_calls(select_required_setup_calls(
                          append_setting_calls(setup_calls_), recording.calls, SettingCalls::included)),
                      std::back_inserter(recording.calls));
  analysis::sort_by_effective_time(recording.calls);
  recording.call_count = counts.count;
  for (auto& entry : counts.errors) recording.errors.push_back(std::move(entry.second));
  for (auto& entry : counts.unreproducible_calls)
    recording.unreproducible_calls.push_back(std::move(entry.second));
  std::ranges::sort(recording.errors, {}, &GpuCall::start);
  recording.missing_evidence = missing_evidence_;
  if (trace_buffer_.header.unrecorded_thread_count != 0)
    recording.missing_evidence.push_back(
        {"the GPU calls of some threads",
         "more than 256 threads made calls at once, or a thread could not map its buffer"});
  return recording;
}

}  // namespace hangtrap::recorder
