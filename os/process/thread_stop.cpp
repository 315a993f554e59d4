#include "os/process/thread_stop.hpp"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <set>
#include <thread>

namespace hangtrap::os {
namespace {

/// Interrupts this thread's blocking waits every 5 ms, because waitid has no timeout.
class WaitInterruptTimer {
 public:
  WaitInterruptTimer() {
    struct sigaction action {};
    action.sa_handler = [](int) {};
    ::sigaction(SIGRTMIN, &action, nullptr);
    sigset_t signal_set;
    sigemptyset(&signal_set);
    sigaddset(&signal_set, SIGRTMIN);
    ::pthread_sigmask(SIG_UNBLOCK, &signal_set, nullptr);

    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGRTMIN;
    event._sigev_un._tid = static_cast<pid_t>(::syscall(SYS_gettid));
    armed_ = ::timer_create(CLOCK_MONOTONIC, &event, &timer_) == 0;
    constexpr timespec period{0, std::chrono::nanoseconds(5ms).count()};
    constexpr itimerspec schedule{period, period};
    if (armed_) ::timer_settime(timer_, 0, &schedule, nullptr);
  }
  WaitInterruptTimer(const WaitInterruptTimer&) = delete;
  ~WaitInterruptTimer() {
    if (armed_) ::timer_delete(timer_);
  }

  bool is_armed() const { return armed_; }

 private:
  timer_t timer_{};
  bool armed_ = false;
};

}  // namespace

void visit_stopped_threads(const std::vector<pid_t>& threads, Clock::duration timeout,
                           const std::function<void(pid_t, Result<StoppedThreadState>)>& visit,
                           PartialTransfers* transfers) {
  const WaitInterruptTimer interrupt_timer;
  std::set<pid_t> pending_threads;
  Deadline deadline = make_deadline(timeout);

  // WNOWAIT keeps a signal pending if this process dies here. Without WEXITED, no exit status is consumed.
  const auto handle_next_stop = [&](int wait_flags) {
    siginfo_t stop{};
    if (::waitid(P_ALL, 0, &stop, WSTOPPED | WNOWAIT | __WALL | __WNOTHREAD | wait_flags) != 0) return false;
    if (stop.si_pid == 0) return false;
    if (transfers != nullptr && transfers->contains(stop.si_pid)) {
      if (transfers->at(stop.si_pid).advance()) transfers->erase(stop.si_pid);
      return true;
    }
    if (auto state = inspect_stopped_thread(stop.si_pid); state && pending_threads.erase(stop.si_pid) != 0) {
      visit(stop.si_pid, std::move(*state));
    }
    const bool is_signal_stop = (stop.si_status >> 8) == 0;
    if (transfers != nullptr && stop.si_status == (PTRACE_EVENT_STOP << 8 | SIGTRAP)) {
      if (auto transfer = PartialTransfer::resume_if_partial(stop.si_pid))
        return transfers->emplace(stop.si_pid, std::move(*transfer)), true;
    }
    ::ptrace(PTRACE_DETACH, stop.si_pid, nullptr, is_signal_stop ? stop.si_status : 0);
    return true;
  };

  for (const pid_t thread : threads) {
    if (::ptrace(PTRACE_SEIZE, thread, nullptr, PTRACE_O_TRACESYSGOOD) != 0 ||
        ::ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr) != 0) {
      visit(thread, get_last_error());
      continue;
    }
    pending_threads.insert(thread);
    while (handle_next_stop(WNOHANG)) continue;
  }
  while (!pending_threads.empty() && Clock::now() < deadline) {
    errno = 0;
    if (!handle_next_stop(interrupt_timer.is_armed() ? 0 : WNOHANG) && errno == ECHILD) break;
  }
  for (const pid_t thread : pending_threads) {
    const auto stat = read_stat(thread);
    visit(thread,
          std::make_error_code(stat && !stat->is_dead() ? std::errc::timed_out : std::errc::no_such_process));
  }
}

void finish_transfers(PartialTransfers transfers) {
  for (const Clock::time_point start = Clock::now(); !transfers.empty();) {
    for (auto entry = transfers.begin(); entry != transfers.end();)
      entry = entry->second.advance() ? transfers.erase(entry) : std::next(entry);
    std::this_thread::sleep_for(std::clamp<Clock::duration>((Clock::now() - start) / 20, 50us, 20ms));
  }
}

}  // namespace hangtrap::os
