#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <future>
#include <map>

#include "recorder/reader/setup_calls.hpp"
#include "recorder/reader/thread_buffer_parser.hpp"
#include "recorder/reader/user_event_tracker.hpp"

namespace hangtrap::recorder {

/// Reads the thread buffers of a trace buffer. The most recent calls of each thread stay in the buffer; of
/// older calls, only setup calls are kept.
class TraceBufferReader {
 public:
  static constexpr size_t recent_block_count = 8;
  static constexpr size_t max_recent_call_count = 20'000;

  explicit TraceBufferReader(const probes::TraceBuffer& trace_buffer) : trace_buffer_(trace_buffer) {}

  /// Must be called before a thread buffer wraps around. Returns the largest fraction of one buffer that was
  /// read.
  double read_new_entries();

  Recording build_recording();

 private:
  struct CallCounts {
    uint64_t count = 0;
    std::map<std::pair<uint64_t, uint64_t>, GpuCall> errors;
    std::map<std::string, GpuCall> unreproducible_calls;
    UserEventTracker user_events;
  };

  size_t count_used_thread_buffers() const;
  /// With more than four thread buffers, the recent range of each is shorter.
  uint64_t get_recent_start_position(uint64_t written) const;
  /// Calls `visit` for each call up to `end_position`.
  template <class Visit>
  void read_thread_buffer(size_t buffer_index, ThreadBufferParser& parser, uint64_t end_position,
                          Visit visit);
  void count_call(CallCounts& counts, const RawCall& raw) const;
  void count_call_by_name(CallCounts& counts, const RawCall& raw) const;
  void retire_call(const RawCall& raw);
  void store_setting_call(const RawCall& raw);
  void store_setup_call(CallCategory category, const RawCall& raw);
  /// Returns true if `raw` is a retain, which is deferred, or the release that cancels the last deferred
  /// retain. C++ bindings make such a pair for each copy of a handle, faster than the calls can be decoded.
  bool absorb_retain_release_pair(const RawCall& raw);
  void flush_pending_retains();
  std::vector<GpuCall> read_recent_calls(CallCounts& counts);
  std::vector<GpuCall> append_setting_calls(std::vector<GpuCall> calls) const;
  std::vector<GpuCall> take_required_calls(RequiredSetupCalls required);
  void finish_compaction();

  const probes::TraceBuffer& trace_buffer_;
  TickClock clock_;
  std::vector<ThreadBufferParser> parsers_;
  std::vector<uint64_t> block_;
  std::vector<GpuCall> setup_calls_;
  std::vector<OwnedCall> pending_retains_;
  /// Compacts the calls before setup_calls_. Asynchronous, because it takes longer than a busy buffer takes
  /// to wrap around.
  std::future<RequiredSetupCalls> compaction_;
  size_t compaction_threshold_ = max_setup_call_count;
  /// The latest settings of each kernel and the entries of each command list. Stored undecoded, because they
  /// are too frequent.
  boost::unordered_flat_map<uint64_t, OwnedCall> settings_;
  boost::unordered_flat_map<uint64_t, std::vector<OwnedCall>> command_lists_;
  CallCounts counts_;
  std::vector<MissingEvidence> missing_evidence_;
  /// When a thread buffer last overwrote unread entries.
  uint64_t last_overrun_ticks_ = 0;
};

}  // namespace hangtrap::recorder
