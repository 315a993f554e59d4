#pragma once

#include <boost/container/small_vector.hpp>
#include <span>

#include "evidence/gpu_calls.hpp"
#include "recorder/apis/call_table.hpp"

// Decodes trace buffer entries into evidence. The content is untrusted: the program can overwrite it.
namespace hangtrap::recorder {

using WordSpan = std::span<const uint64_t>;

/// A decoded entry. `head.call` is a valid index into the call table.
struct TraceEntry {
  probes::EntryHeader head;
  uint64_t time;
  /// The payload after the header and timestamp.
  WordSpan words;

  const probes::CallRow& get_call_row() const { return probes::call_rows[head.call]; }
  uint64_t get_word(size_t index) const { return index < words.size() ? words[index] : 0; }
};

/// The start and end entries of a call. `end` is null while the call has not returned.
struct RawCall {
  const TraceEntry& start;
  const TraceEntry* end;

  /// Returns 0 on success, and while the call has not returned.
  uint64_t get_status() const { return end != nullptr ? end->get_word(0) : 0; }
};

/// Converts CPU ticks to the time since this object was constructed.
class TickClock {
 public:
  TickClock();
  std::chrono::nanoseconds convert_ticks(uint64_t ticks) const;

 private:
  double nanoseconds_per_tick_;
  uint64_t origin_;
};

GpuCall decode_call(const RawCall& raw, const TickClock& clock);

/// Returns true if the call returned an error other than "not ready".
bool is_error(const RawCall& raw);

/// A copy of a call's entries that outlives the block that it was read from.
class OwnedCall {
 public:
  OwnedCall() = default;
  explicit OwnedCall(const RawCall& raw) { assign(raw); }

  void assign(const RawCall& raw) {
    const WordSpan outputs = raw.end != nullptr ? raw.end->words : WordSpan();
    head_ = raw.start.head;
    start_time_ = raw.start.time;
    end_time_ = raw.end != nullptr ? std::optional(raw.end->time) : std::nullopt;
    input_count_ = raw.start.words.size();
    if (words_.size() != input_count_ + outputs.size()) words_.resize(input_count_ + outputs.size());
    // For so few words, memmove takes twice as long as these loops.
    uint64_t* next = words_.data();
    for (const uint64_t word : raw.start.words) *next++ = word;
    for (const uint64_t word : outputs) *next++ = word;
  }

  TraceEntry get_start_entry() const { return {head_, start_time_, {words_.data(), input_count_}}; }
  bool is_open() const { return !end_time_; }

  GpuCall decode(const TickClock& clock) const {
    const TraceEntry end{head_, end_time_.value_or(0),
                         WordSpan(words_.data(), words_.size()).subspan(input_count_)};
    return decode_call({get_start_entry(), end_time_ ? &end : nullptr}, clock);
  }

 private:
  probes::EntryHeader head_{};
  uint64_t start_time_ = 0;
  std::optional<uint64_t> end_time_;
  size_t input_count_ = 0;
  boost::container::small_vector<uint64_t, 6> words_;
};

}  // namespace hangtrap::recorder
