#include "os/process/signals.hpp"

#include <sys/signalfd.h>

#include <csignal>
#include <cstring>

#include "os/concurrency/deadline.hpp"

namespace hangtrap::os {

SignalQueue::SignalQueue(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) {
    // A blocked signal is queued even when ignored, which would undo nohup.
    struct sigaction current {};
    ::sigaction(signal, nullptr, &current);
    if (signal != SIGHUP || current.sa_handler != SIG_IGN) sigaddset(&set, signal);
  }
  ::pthread_sigmask(SIG_BLOCK, &set, nullptr);
  queue_ = FileDescriptor(::signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!queue_) throw std::system_error(get_last_error(), "cannot watch for signals");
}

bool SignalQueue::has_pending_signal() const {
  return wait_for_event(queue_.get(), POLLIN, Clock::now());
}

std::optional<int> SignalQueue::take_signal() {
  signalfd_siginfo info{};
  if (::read(queue_.get(), &info, sizeof info) != sizeof info) return std::nullopt;
  return static_cast<int>(info.ssi_signo);
}

bool is_signal_pending(int signal) {
  sigset_t pending;
  return ::sigpending(&pending) == 0 && sigismember(&pending, signal) == 1;
}

std::string get_signal_name(int signal) {
  const char* name = ::sigabbrev_np(signal);
  return name != nullptr ? std::string("SIG") + name : "signal " + std::to_string(signal);
}

}  // namespace hangtrap::os
