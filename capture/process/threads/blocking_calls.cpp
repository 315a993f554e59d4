#include "capture/process/threads/blocking_calls.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>

namespace hangtrap::capture {
namespace {

constexpr long descriptor_system_calls[] = {
    SYS_ioctl,    SYS_read,     SYS_readv,     SYS_pread64,       SYS_preadv,    SYS_write,
    SYS_writev,   SYS_pwrite64, SYS_pwritev,   SYS_accept,        SYS_accept4,   SYS_connect,
    SYS_recvmsg,  SYS_sendmsg,  SYS_recvfrom,  SYS_sendto,        SYS_recvmmsg,  SYS_flock,
    SYS_fcntl,    SYS_fsync,    SYS_close,     SYS_fstat,         SYS_fdatasync, SYS_getdents64,
    SYS_sendfile, SYS_splice,   SYS_ftruncate, SYS_io_uring_enter};

constexpr long restartable_system_calls[] = {
    SYS_futex,         SYS_nanosleep,       SYS_clock_nanosleep, SYS_poll,   SYS_ppoll,
    SYS_select,        SYS_pselect6,        SYS_wait4,           SYS_waitid, SYS_pause,
    SYS_rt_sigsuspend, SYS_restart_syscall, SYS_sched_yield};

int get_futex_command(const os::SystemCall& call) {
  return call.number == SYS_futex ? static_cast<int>(call.arguments[1]) & FUTEX_CMD_MASK : -1;
}

/// A thread's control block starts with a pointer to itself.
std::optional<pid_t> read_pthread_tid(const os::ProcessMemory& process_memory, uint64_t pthread) {
  if (process_memory.read_value<uint64_t>(pthread) != pthread) return std::nullopt;
  return process_memory.read_value<pid_t>(pthread + os::pthread_tid_offset);
}

std::optional<pid_t> find_mutex_owner(const os::ProcessMemory& process_memory, const os::SystemCall& call) {
  constexpr uint32_t contended = 2;
  constexpr int known_kind_bits = 0x3ff;
  constexpr int max_tid = 1 << 22;
  const auto expected = static_cast<uint32_t>(call.arguments[2]);
  const bool lock_word_has_tid = get_futex_command(call) == FUTEX_LOCK_PI || (expected & FUTEX_WAITERS) != 0;
  if (!lock_word_has_tid && expected != contended) return std::nullopt;
  const auto mutex = process_memory.read_value<pthread_mutex_t>(call.arguments[0]);
  if (!mutex) return std::nullopt;
  const auto& fields = mutex->__data;
  const int in_lock_word = lock_word_has_tid ? fields.__lock & FUTEX_TID_MASK : fields.__owner;
  if ((lock_word_has_tid || fields.__lock == contended) && fields.__owner > 0 && fields.__owner <= max_tid &&
      fields.__owner == in_lock_word && fields.__nusers > 0 && (fields.__kind & ~known_kind_bits) == 0) {
    return fields.__owner;
  }
  // A stdio stream's lock identifies its owner by pthread_t.
  const auto pthread =
      lock_word_has_tid ? std::nullopt : process_memory.read_value<uint64_t>(call.arguments[0] + 8);
  return pthread && fields.__count > 0 ? read_pthread_tid(process_memory, *pthread) : std::nullopt;
}

}  // namespace

std::optional<int> get_call_descriptor(const os::SystemCall& call) {
  if (std::ranges::count(descriptor_system_calls, call.number) == 0) return std::nullopt;
  return static_cast<int>(call.arguments[0]);
}

bool restarts_transparently(const os::SystemCall& call, std::string_view target) {
  return std::ranges::count(restartable_system_calls, call.number) != 0 ||
         (call.number == SYS_read && target.starts_with("pipe:"));
}

bool is_large_transfer(const os::SystemCall& call) {
  switch (call.number) {
    case SYS_write:
    case SYS_sendto:
      return call.arguments[2] > PIPE_BUF;
    case SYS_recvfrom:
      return (call.arguments[3] & MSG_WAITALL) != 0;
    case SYS_recvmsg:
      return (call.arguments[2] & MSG_WAITALL) != 0;
    case SYS_writev:
    case SYS_sendmsg:
    case SYS_sendfile:
    case SYS_splice:
    case SYS_vmsplice:
    case SYS_sendmmsg:
    case SYS_pwritev2:
    case SYS_copy_file_range:
      return true;
    default:
      return false;
  }
}

bool has_call_timeout(const os::SystemCall& call) {
  const auto& argument = call.arguments;
  switch (call.number) {
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall:
      return true;
    case SYS_poll:
      return static_cast<int>(argument[2]) >= 0;
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
      return static_cast<int>(argument[3]) >= 0;
    case SYS_ppoll:
    case SYS_rt_sigtimedwait:
      return argument[2] != 0;
    case SYS_futex:
    case SYS_epoll_pwait2:
    case SYS_semtimedop:
      return argument[3] != 0;
    case SYS_select:
    case SYS_pselect6:
      return argument[4] != 0;
    default:
      return false;
  }
}

std::string_view get_futex_operation(const os::SystemCall& call) {
  switch (get_futex_command(call)) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
      return "FUTEX_WAIT";
    case FUTEX_LOCK_PI:
      return "FUTEX_LOCK_PI";
    case FUTEX_WAKE:
      return "FUTEX_WAKE";
    default:
      return {};
  }
}

std::optional<RawLock> find_awaited_lock(const os::ProcessMemory& process_memory,
                                         const os::SystemCall& call) {
  const int command = get_futex_command(call);
  if (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET && command != FUTEX_LOCK_PI) return std::nullopt;
  RawLock lock{.shared = (call.arguments[1] & FUTEX_PRIVATE_FLAG) == 0, .address = call.arguments[0]};
  const auto expected = static_cast<pid_t>(call.arguments[2]);
  if (lock.shared && expected > 0 &&
      read_pthread_tid(process_memory, lock.address - os::pthread_tid_offset) == expected) {
    return RawLock{.is_join = true, .address = lock.address, .owner = expected};
  }
  // Condition variables and semaphores wait with a bit set; a mutex does so only with a timeout.
  if (command == FUTEX_WAIT_BITSET && !has_call_timeout(call)) return std::nullopt;
  lock.owner = find_mutex_owner(process_memory, call).value_or(0);
  return lock.owner > 0 ? std::optional(lock) : std::nullopt;
}

}  // namespace hangtrap::capture
