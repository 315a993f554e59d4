#include "os/files/bounded_write.hpp"

#include <unistd.h>

#include <csignal>
#include <future>
#include <thread>

#include "os/concurrency/abandonable_work.hpp"

namespace hangtrap::os {
namespace {

constexpr long write_interruption_interval_ns = 100'000'000;

/// While it exists, a periodic signal interrupts the system calls of the thread that created it.
class InterruptedWrite {
 public:
  static inline thread_local InterruptedWrite* current = nullptr;

  InterruptedWrite(Duration timeout, const std::function<bool()>& should_keep_waiting)
      : timeout_(timeout), should_keep_waiting_(should_keep_waiting) {
    struct sigaction action {};
    action.sa_handler = [](int) {};
    ::sigaction(SIGRTMAX, &action, nullptr);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGRTMAX);
    ::pthread_sigmask(SIG_UNBLOCK, &signals, &previous_mask_);
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGRTMAX;
    event._sigev_un._tid = ::gettid();
    has_timer_ = ::timer_create(CLOCK_MONOTONIC, &event, &timer_) == 0;
    // Periodic, because the first signal can arrive between two system calls.
    const itimerspec schedule{{0, write_interruption_interval_ns},
                              {timeout / 1s, std::chrono::nanoseconds(timeout % 1s).count() + 1}};
    if (has_timer_) ::timer_settime(timer_, 0, &schedule, nullptr);
    current = this;
  }
  InterruptedWrite(const InterruptedWrite&) = delete;
  ~InterruptedWrite() {
    current = nullptr;
    if (has_timer_) ::timer_delete(timer_);
    ::pthread_sigmask(SIG_SETMASK, &previous_mask_, nullptr);
  }

  bool has_timed_out() const {
    return get_time_since(start_time_) >= timeout_ && !(should_keep_waiting_ && should_keep_waiting_());
  }

 private:
  const Clock::time_point start_time_ = Clock::now();
  const Duration timeout_;
  const std::function<bool()>& should_keep_waiting_;
  sigset_t previous_mask_{};
  timer_t timer_{};
  bool has_timer_ = false;
};

/// Shared with the thread that performs the write.
struct PendingWrite {
  std::packaged_task<void()> task;
  std::shared_ptr<void> abandonment_token;
};

}  // namespace

bool write_with_timeout(Duration timeout, std::function<void()> write,
                        const std::function<bool()>& should_keep_waiting) {
  const auto pending = std::make_shared<PendingWrite>();
  pending->task = std::packaged_task<void()>(std::move(write));
  std::future<void> result = pending->task.get_future();
  try {
    std::thread([pending] { pending->task(); }).detach();
  } catch (const std::system_error&) {
    const InterruptedWrite interruption(timeout, should_keep_waiting);
    pending->task();
    try {
      result.get();
      return true;
    } catch (const std::system_error& error) {
      if (error.code() == std::errc::interrupted) return false;
      throw;
    }
  }
  while (result.wait_for(timeout) == std::future_status::timeout) {
    if (should_keep_waiting && should_keep_waiting()) continue;
    pending->abandonment_token = register_abandoned_thread();
    return false;
  }
  result.get();
  return true;
}

bool has_write_timed_out() {
  return InterruptedWrite::current != nullptr && InterruptedWrite::current->has_timed_out();
}

}  // namespace hangtrap::os
