#include "probes/chaos/stack_walker.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unwind.h>

#include <bit>

#include "probes/chaos/module_table.hpp"
#include "probes/chaos/process_state.hpp"

namespace hangtrap::probes::chaos {
namespace {

constexpr size_t frame_cache_size = 8192;
constexpr size_t max_frame_probe_count = 16;
/// Including the frames of system libraries.
constexpr size_t max_walked_frame_count = 10;
/// A larger frame is likely to have a variable size.
constexpr uintptr_t max_frame_size = 16 * 1024;
constexpr uint32_t max_unwind_count = 20'000;
/// A call instruction is tracked this often, and then at most once for each interval that has passed.
constexpr uint64_t unthrottled_visit_count = 4096;
constexpr uint64_t throttle_interval_ns = 1000;
constexpr uint64_t fork_wait_timeout_ns = 1'000'000'000;

enum class FrameKind : uint8_t { incomplete, tracked, skipped };

struct FrameInfo {
  uint32_t offset;
  /// The distance to the caller's stack pointer; 0 if the walk ends here.
  uint16_t size;
  uint8_t module_index;
  FrameKind kind;
};

struct CachedFrame {
  uintptr_t return_address;
  /// A FrameInfo, as one word so that it is replaced atomically.
  uint64_t info;
  uint64_t visit_count;
};

CachedFrame frame_cache[frame_cache_size];
uint64_t start_time_ns = 0;
uint32_t unwind_count = 0;
int32_t unwinding_thread_count = 0;
int32_t forking_thread_count = 0;

uintptr_t read_return_address(uintptr_t stack_pointer) {
  return reinterpret_cast<const uintptr_t*>(stack_pointer)[-1];
}

CachedFrame* find_cached_frame(uintptr_t return_address, bool inserts) {
  const size_t start = return_address * 0x9e3779b97f4a7c15 >> 40;
  for (size_t step = 0; step < max_frame_probe_count; ++step) {
    CachedFrame& frame = frame_cache[(start + step) % frame_cache_size];
    uintptr_t found = load_relaxed(frame.return_address);
    if (found == 0 && !inserts) return nullptr;
    if ((found == 0 && compare_exchange(frame.return_address, found, return_address)) ||
        found == return_address)
      return &frame;
  }
  return nullptr;
}

void cache_frame(uintptr_t return_address, uintptr_t size) {
  CachedFrame* frame = find_cached_frame(return_address, true);
  if (frame == nullptr) return;
  auto info = std::bit_cast<FrameInfo>(load_relaxed(frame->info));
  const auto bounded_size = static_cast<uint16_t>(size <= max_frame_size ? size : 0);
  if (info.kind == FrameKind::incomplete) {
    const std::optional<CodeAddress> address = resolve_code_address(return_address);
    info = address && !address->is_in_system_library
               ? FrameInfo{address->frame.offset, bounded_size,
                           static_cast<uint8_t>(address->frame.module_index), FrameKind::tracked}
               : FrameInfo{0, bounded_size, 0, FrameKind::skipped};
  } else if (info.size != bounded_size) {
    // The frame's size varies, so its caller cannot be found without the unwinder.
    info.size = 0;
  }
  store_relaxed(frame->info, std::bit_cast<uint64_t>(info));
}

struct Unwinding {
  uintptr_t first_stack_pointer;
  uintptr_t return_address = 0;
  uintptr_t stack_pointer = 0;
  size_t frame_count = 0;
};

_Unwind_Reason_Code visit_frame(_Unwind_Context* context, void* data) {
  auto& unwinding = *static_cast<Unwinding*>(data);
  const uintptr_t stack_pointer = _Unwind_GetCFA(context);
  if (unwinding.return_address == 0 && stack_pointer != unwinding.first_stack_pointer) return _URC_NO_REASON;
  int is_signal_frame = 0;
  const uintptr_t return_address = _Unwind_GetIPInfo(context, &is_signal_frame);
  const bool is_call = is_signal_frame == 0 && return_address != 0;
  if (unwinding.return_address != 0)
    cache_frame(unwinding.return_address, is_call ? stack_pointer - unwinding.stack_pointer : 0);
  const bool is_last = !is_call || ++unwinding.frame_count > max_walked_frame_count;
  unwinding.return_address = is_last ? 0 : return_address;
  unwinding.stack_pointer = stack_pointer;
  return is_last ? _URC_NORMAL_STOP : _URC_NO_REASON;
}

void fill_frame_cache(uintptr_t stack_pointer) {
  if (load_relaxed(unwind_count) >= max_unwind_count) return;
  fetch_add(unwind_count, 1);
  fetch_add(unwinding_thread_count, 1);
  if (fetch_add(forking_thread_count, 0) == 0) {
    Unwinding unwinding{stack_pointer};
    _Unwind_Backtrace(visit_frame, &unwinding);
    if (unwinding.return_address != 0) cache_frame(unwinding.return_address, 0);
  }
  fetch_add(unwinding_thread_count, -1);
}

/// Returns false if a frame is not in the cache.
bool walk_cached_frames(uintptr_t stack_pointer, uintptr_t stack_top, CallStack& stack) {
  stack.frame_count = 0;
  const bool is_bounded = stack_pointer < stack_top;
  for (size_t depth = 0; depth < max_walked_frame_count && stack.frame_count < max_frame_count; ++depth) {
    const CachedFrame* frame = find_cached_frame(read_return_address(stack_pointer), false);
    const auto info = std::bit_cast<FrameInfo>(frame != nullptr ? load_relaxed(frame->info) : 0);
    if (info.kind == FrameKind::incomplete) return false;
    if (info.kind == FrameKind::tracked) stack.frames[stack.frame_count++] = {info.module_index, info.offset};
    stack_pointer += info.size;
    if (info.size == 0 || (is_bounded && stack_pointer > stack_top)) break;
  }
  return true;
}

bool is_throttled(uintptr_t return_address) {
  CachedFrame* frame = find_cached_frame(return_address, false);
  if (frame == nullptr) return false;
  const uint64_t visit_count = load_relaxed(frame->visit_count);
  if (visit_count >= unthrottled_visit_count &&
      (visit_count - unthrottled_visit_count) * throttle_interval_ns >=
          read_clock_ns(CLOCK_MONOTONIC_COARSE) - start_time_ns)
    return true;
  store_relaxed(frame->visit_count, visit_count + 1);
  return false;
}

void wait_for_unwinding_threads() {
  fetch_add(forking_thread_count, 1);
  for (const uint64_t deadline = read_clock_ns() + fork_wait_timeout_ns;
       fetch_add(unwinding_thread_count, 0) != 0 && read_clock_ns() < deadline;)
    make_system_call(SYS_sched_yield);
}

}  // namespace

void initialize_stack_walker() {
  start_time_ns = read_clock_ns(CLOCK_MONOTONIC_COARSE);
  pthread_atfork(
      wait_for_unwinding_threads, [] { fetch_add(forking_thread_count, -1); },
      [] { forking_thread_count = unwinding_thread_count = 0; });
}

CallStack walk_stack(uintptr_t stack_pointer, uintptr_t stack_top) {
  CallStack stack;
  if (is_throttled(read_return_address(stack_pointer)) || walk_cached_frames(stack_pointer, stack_top, stack))
    return stack;
  fill_frame_cache(stack_pointer);
  walk_cached_frames(stack_pointer, stack_top, stack);
  return stack;
}

}  // namespace hangtrap::probes::chaos
