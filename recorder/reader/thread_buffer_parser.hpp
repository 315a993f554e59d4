#pragma once

#include <bit>
#include <vector>

#include "recorder/reader/entry_decoder.hpp"

namespace hangtrap::recorder {

/// Pairs the start and end entries of one thread buffer, block by block.
class ThreadBufferParser {
 public:
  explicit ThreadBufferParser(uint64_t position = 0) : position_(position) {}

  /// Returns the position of the next entry.
  uint64_t get_position() const { return probes::align_entry_position(position_); }

  /// Calls `visit` for each call that ends in `words`, which start at get_position() and lie within one
  /// block.
  void parse_block(WordSpan words, auto visit) {
    position_ = get_position();
    while (has_valid_entry(words)) {
      const TraceEntry entry = take_entry(words);
      if (!open_calls_.empty()) close_open_calls(entry, visit);
      if (entry.head.is_end()) continue;
      if (has_valid_entry(words) && get_entry_header(words).is_end() &&
          get_entry_header(words).call == entry.head.call) {
        const TraceEntry end = take_entry(words);
        visit(RawCall{entry, &end});
      } else {
        push_open_call(entry);
      }
    }
    // The remaining words are corrupt, or follow the last entry of the block.
    position_ += words.size();
  }

  /// Returns the calls that have not returned, outermost first.
  const std::vector<OwnedCall>& get_open_calls() const { return open_calls_; }

 private:
  static constexpr size_t max_nesting_depth = 64;

  static probes::EntryHeader get_entry_header(WordSpan words) {
    return std::bit_cast<probes::EntryHeader>(words.front());
  }

  bool has_valid_entry(WordSpan words) const {
    if (words.empty() || !probes::has_capacity_at(position_)) return false;
    const probes::EntryHeader head = get_entry_header(words);
    return head.length >= 2 && head.length <= words.size() && head.call < std::size(probes::call_rows);
  }

  TraceEntry take_entry(WordSpan& words) {
    const probes::EntryHeader head = get_entry_header(words);
    const WordSpan entry_words = words.first(head.length);
    words = words.subspan(head.length);
    position_ += head.length;
    return {head, entry_words[1], entry_words.subspan(2)};
  }

  [[gnu::noinline]] void push_open_call(const TraceEntry& start) {
    if (open_calls_.size() < max_nesting_depth) open_calls_.emplace_back(RawCall{start, nullptr});
  }

  [[gnu::noinline]] void close_open_calls(const TraceEntry& entry, auto visit) {
    // The previous owner thread of this buffer exited during a call.
    for (; !open_calls_.empty() && open_calls_.back().get_start_entry().head.tid != entry.head.tid;
         open_calls_.pop_back())
      visit(RawCall{open_calls_.back().get_start_entry(), nullptr});
    if (!entry.head.is_end()) return;
    while (!open_calls_.empty() && open_calls_.back().get_start_entry().head.call != entry.head.call)
      open_calls_.pop_back();
    if (open_calls_.empty()) return;
    visit(RawCall{open_calls_.back().get_start_entry(), &entry});
    open_calls_.pop_back();
  }

  uint64_t position_;
  std::vector<OwnedCall> open_calls_;
};

}  // namespace hangtrap::recorder
