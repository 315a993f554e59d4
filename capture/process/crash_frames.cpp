#include "capture/process/crash_frames.hpp"

#include <span>

#include "os/arch/signal_frame.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/process/signals.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

constexpr Duration signal_frame_read_timeout = 2s;
/// abort, raise, and the C library's functions between them and the system call.
constexpr size_t max_abort_frame_count = 6;

/// A signal frame in a thread's stack, and the code that the signal interrupted.
struct Interruption {
  /// The index in Thread::stack of the interrupted code's innermost frame.
  size_t stack_index = 0;
  uint64_t restorer = 0;
  uint64_t pc = 0;
  bool is_in_abort = false;
};

struct CrashOrigin {
  size_t stack_index = 0;
  /// Empty if the interrupted code raised the reported signal itself.
  std::optional<os::HardwareFault> fault;
};

/// Innermost first.
std::vector<Interruption> list_interruptions(const Process& process, const Thread& thread) {
  std::vector<Interruption> interruptions;
  for (size_t index = 0; index < thread.stack.size(); ++index) {
    const Frame& frame = process.frames[thread.stack[index]];
    if (frame.origin != FrameOrigin::signal) continue;
    const auto outer = std::span(thread.stack).subspan(index + 1);
    // A Python frame has no pc.
    const auto native =
        std::ranges::find_if(outer, [&](uint32_t other) { return process.frames[other].pc.has_value(); });
    const bool is_in_abort =
        std::ranges::any_of(outer.first(std::min(outer.size(), max_abort_frame_count)),
                            [&](uint32_t other) { return process.frames[other].function == "abort"; });
    interruptions.push_back({index + 1, to_integer(frame.pc.value_or(Address{})),
                             native != outer.end() ? to_integer(*process.frames[*native].pc) : 0,
                             is_in_abort});
  }
  return interruptions;
}

/// The hook's exported functions, such as waitpid, can be called by any signal handler.
bool is_in_crash_hook(const Process& process, std::span<const uint32_t> handler_stack) {
  return std::ranges::any_of(handler_stack, [&](uint32_t index) {
    const Frame& frame = process.frames[index];
    return !frame.inlined && frame.symbol_source != SymbolSource::exported &&
           os::get_file_name(process.get_module_path(frame)).starts_with("libhangtrap-crash");
  });
}

/// Returns the outermost of `interruptions` that is a fault, or at which the thread raised `signal`. Can
/// block.
std::optional<CrashOrigin> find_crash_origin(const CapturedProcess& captured, const RawThread& thread,
                                             const std::vector<Interruption>& interruptions, int signal) {
  const std::vector<os::Mapping> maps = os::parse_maps(captured.raw.memory_info.maps);
  std::optional<CrashOrigin> origin;
  std::optional<os::SignalFrame> inner;
  for (const Interruption& interruption : interruptions) {
    const auto frame = os::SignalFrame::find_on_stack(
        *captured.memory, maps,
        inner ? inner->get_stack_pointer() : thread.registers[os::Register::sp].value_or(0),
        interruption.restorer, interruption.pc);
    if (!frame) break;
    if (auto fault = frame->decode_fault(*captured.memory)) {
      const bool is_handling_sigbus = inner && inner->is_blocked(SIGBUS) && !inner->is_blocked(SIGSEGV);
      if (fault->address &&
          (signal == SIGBUS || is_handling_sigbus || frame->has_siginfo(SIGBUS, *fault->address)))
        fault->signal = SIGBUS;
      origin = {interruption.stack_index, fault};
    } else if (frame->is_after_tgkill(thread.inner_tid, signal) ||
               (signal == SIGABRT && interruption.is_in_abort)) {
      origin = {interruption.stack_index};
    }
    inner = frame;
  }
  return origin;
}

std::optional<CrashOrigin> read_crash_origin(const CaptureTarget& target, const Process& process,
                                             const Thread& thread, int signal) {
  const std::vector<Interruption> interruptions = list_interruptions(process, thread);
  if (interruptions.empty()) return std::nullopt;
  const auto captured = std::make_shared<CapturedProcess>(
      target.capture_process({process.pid, CaptureDepth::stacks, {thread.tid}}));
  const auto raw_thread = std::ranges::find(captured->raw.threads, thread.tid, &RawThread::tid);
  if (!captured->memory || raw_thread == captured->raw.threads.end()) return std::nullopt;
  return os::run_with_timeout(
             signal_frame_read_timeout,
             [=] { return find_crash_origin(*captured, *raw_thread, interruptions, signal); })
      .value_or(std::nullopt);
}

/// Returns 0 unless `crash` has a signal that a fault causes, or that a fault's handler raises.
int get_fatal_signal(const Crash& crash) {
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP}) {
    if (crash.signal == os::get_signal_name(signal)) return signal;
  }
  return 0;
}

/// Returns the origin of `crash` in `process`, and sets `crash.tid` to the thread that has it.
std::optional<CrashOrigin> find_faulting_thread(const CaptureTarget& target, const Process& process,
                                                Crash& crash) {
  const int signal = get_fatal_signal(crash);
  const auto reporter = std::ranges::find(process.threads, crash.tid, &Thread::tid);
  if (signal == 0 || reporter == process.threads.end()) return std::nullopt;
  // The kernel's own report needs no correction, unless it came from inside another handler.
  if (crash.address && list_interruptions(process, *reporter).size() <= 1) return std::nullopt;
  if (const auto origin = read_crash_origin(target, process, *reporter, signal)) return origin;
  // A handler that calls kill(getpid(), signal) has the signal blocked, so another thread receives it.
  for (const Thread& thread : process.threads) {
    if (&thread == &*reporter) continue;
    const auto origin = read_crash_origin(target, process, thread, signal);
    if (!origin || (origin->fault && origin->fault->signal != signal)) continue;
    crash.tid = thread.tid;
    return origin;
  }
  return std::nullopt;
}

void remove_inner_frames(Thread& thread, size_t frame_count) {
  thread.stack.erase(thread.stack.begin(), thread.stack.begin() + static_cast<ptrdiff_t>(frame_count));
  // These describe the wait in the hook.
  thread.state = SystemText("R");
  thread.wchan.clear();
  thread.call.reset();
  thread.lock.reset();
  thread.peer_wait.reset();
  thread.kernel_frames.clear();
}

/// Returns the number of frames up to and including the hook's signal frame; 0 if `thread` is not in the
/// hook.
size_t count_crash_hook_frames(const Process& process, const Thread& thread) {
  const std::vector<Interruption> interruptions = list_interruptions(process, thread);
  const size_t frame_count = interruptions.empty() ? 0 : interruptions.front().stack_index;
  return is_in_crash_hook(process, std::span(thread.stack).first(frame_count)) ? frame_count : 0;
}

}  // namespace

bool is_entering_crash_hook(const Crash& crash, const Snapshot& snapshot) {
  const auto process = std::ranges::find(snapshot.get_processes(), crash.pid, &Process::pid);
  return process != snapshot.get_processes().end() &&
         std::ranges::any_of(process->threads, [&](const Thread& thread) {
           return thread.tid == crash.tid && thread.state == "R" && thread.stack.empty();
         });
}

Crash locate_original_crash(const CaptureTarget& target, Crash reported, Snapshot& snapshot) {
  for (Process& process : snapshot.samples.front().processes) {
    std::optional<CrashOrigin> origin;
    if (process.pid == reported.pid) {
      // In another PID namespace the thread reports a different id.
      const bool has_same_tid = std::ranges::count(process.threads, reported.tid, &Thread::tid) != 0;
      for (const Thread& thread : process.threads) {
        if (!has_same_tid && count_crash_hook_frames(process, thread) != 0) reported.tid = thread.tid;
      }
      origin = find_faulting_thread(target, process, reported);
    }
    for (Thread& thread : process.threads) {
      const size_t frame_count = origin && thread.tid == reported.tid
                                     ? origin->stack_index
                                     : count_crash_hook_frames(process, thread);
      if (frame_count != 0) remove_inner_frames(thread, frame_count);
    }
    if (!origin || !origin->fault) continue;
    reported.signal = SystemText(os::get_signal_name(origin->fault->signal));
    reported.address =
        origin->fault->address ? std::optional(Address{*origin->fault->address}) : std::nullopt;
  }
  return reported;
}

}  // namespace hangtrap::capture
