#include "capture/process/waits/call_arguments.hpp"

#include <linux/futex.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

constexpr size_t max_awaited_descriptor_count = 1024;

/// If `clock` is set, the time at `address` is a deadline on that clock.
std::optional<Duration> read_timeout(const os::ProcessMemory& memory, uint64_t address,
                                     std::optional<clockid_t> clock = {}) {
  const auto timeout = memory.read_value<timespec>(address);
  timespec now{};
  if (!timeout || timeout->tv_sec < 0 || (clock && ::clock_gettime(*clock, &now) != 0)) return std::nullopt;
  constexpr std::chrono::seconds max_timeout = 24h * 365;
  return std::min(std::chrono::seconds(timeout->tv_sec - now.tv_sec), max_timeout) + 1s;
}

std::optional<Duration> convert_milliseconds(uint64_t argument) {
  const auto count = static_cast<int>(argument);
  return count >= 0 ? std::optional<Duration>(std::chrono::milliseconds(count)) : std::nullopt;
}

/// A call that a stop has restarted keeps its arguments, but not its number.
long infer_original_number(const os::SystemCall& call) {
  if (call.number != SYS_restart_syscall) return call.number;
  if (call.arguments[0] <= CLOCK_TAI) return SYS_clock_nanosleep;
  return (call.arguments[1] & ~uint64_t{FUTEX_CLOCK_REALTIME}) == FUTEX_WAIT_BITSET_PRIVATE ? SYS_futex
                                                                                            : call.number;
}

std::vector<AwaitedDescriptor> read_poll_set(const os::ProcessMemory& memory, uint64_t address,
                                             uint64_t count) {
  std::vector<pollfd> entries(std::min(count, max_awaited_descriptor_count));
  std::ignore =
      memory.read_into(address, {reinterpret_cast<char*>(entries.data()), entries.size() * sizeof(pollfd)});
  std::vector<AwaitedDescriptor> descriptors;
  for (const pollfd& entry : entries) {
    if (entry.fd >= 0 && entry.events != 0) descriptors.push_back({entry.fd, (entry.events & POLLIN) == 0});
  }
  return descriptors;
}

std::vector<AwaitedDescriptor> read_select_sets(const os::ProcessMemory& memory, const os::SystemCall& call) {
  const size_t count =
      std::min<size_t>(static_cast<unsigned>(call.arguments[0]), max_awaited_descriptor_count);
  std::vector<AwaitedDescriptor> descriptors;
  for (const bool is_write : {false, true}) {
    const std::string bits = memory.read_bytes(call.arguments[is_write ? 2 : 1], (count + 7) / 8);
    for (size_t index = 0; index < std::min(count, bits.size() * 8); ++index) {
      if ((bits[index / 8] >> (index % 8) & 1) != 0)
        descriptors.push_back({static_cast<int>(index), is_write});
    }
  }
  return descriptors;
}

/// The file has a line such as "tfd: 5 events: 19 data: ..." for each descriptor.
std::vector<AwaitedDescriptor> read_epoll_set(pid_t tid, uint64_t epoll_descriptor) {
  const std::string info =
      os::read_proc_entry(tid, "fdinfo/" + std::to_string(static_cast<int>(epoll_descriptor)));
  std::vector<AwaitedDescriptor> descriptors;
  for (std::string_view rest = info; !rest.empty();) {
    std::string_view line = os::take_until(rest, '\n');
    const auto take_word = [&] { return os::take_until(line = os::trim_whitespace(line), ' '); };
    if (take_word() != "tfd:") continue;
    const auto descriptor = os::parse_integer<int>(take_word());
    take_word();
    const auto events = os::parse_integer<uint32_t>(take_word(), 16);
    if (descriptor && events) descriptors.push_back({*descriptor, (*events & EPOLLIN) == 0});
  }
  return descriptors;
}

}  // namespace

std::optional<Duration> read_remaining_time(const os::ProcessMemory& memory, const os::SystemCall& call) {
  const auto& argument = call.arguments;
  switch (infer_original_number(call)) {
    case SYS_nanosleep:
      return read_timeout(memory, argument[0]);
    case SYS_clock_nanosleep:
      return (argument[1] & TIMER_ABSTIME) != 0
                 ? read_timeout(memory, argument[2], static_cast<clockid_t>(argument[0]))
                 : read_timeout(memory, argument[2]);
    case SYS_futex:
      if ((static_cast<int>(argument[1]) & FUTEX_CMD_MASK) == FUTEX_WAIT)
        return read_timeout(memory, argument[3]);
      return read_timeout(memory, argument[3],
                          (argument[1] & FUTEX_CLOCK_REALTIME) != 0 ? CLOCK_REALTIME : CLOCK_MONOTONIC);
    case SYS_poll:
      return convert_milliseconds(argument[2]);
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
      return convert_milliseconds(argument[3]);
    case SYS_ppoll:
    case SYS_rt_sigtimedwait:
      return read_timeout(memory, argument[2]);
    case SYS_epoll_pwait2:
    case SYS_semtimedop:
      return read_timeout(memory, argument[3]);
    // select's timeval starts with the seconds too.
    case SYS_select:
    case SYS_pselect6:
      return read_timeout(memory, argument[4]);
    default:
      return std::nullopt;
  }
}

std::optional<std::vector<AwaitedDescriptor>> read_awaited_descriptors(const os::ProcessMemory& memory,
                                                                       pid_t tid,
                                                                       const os::SystemCall& call) {
  const auto first_argument = static_cast<int>(call.arguments[0]);
  switch (call.number) {
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_accept:
    case SYS_accept4:
      return std::vector<AwaitedDescriptor>{{first_argument, false}};
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_connect:
      return std::vector<AwaitedDescriptor>{{first_argument, true}};
    case SYS_poll:
    case SYS_ppoll:
      return read_poll_set(memory, call.arguments[0], static_cast<unsigned>(call.arguments[1]));
    case SYS_select:
    case SYS_pselect6:
      return read_select_sets(memory, call);
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
      return read_epoll_set(tid, call.arguments[0]);
    default:
      return std::nullopt;
  }
}

}  // namespace hangtrap::capture
