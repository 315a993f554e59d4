#include "os/arch/partial_transfer.hpp"

#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include <climits>
#include <csignal>
#include <cstring>

#include "os/arch/user_registers.hpp"
#include "os/files/file_io.hpp"
#include "os/process/live_process_memory.hpp"
#include "os/process/procfs.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::os {
namespace {

constexpr uint64_t code_segment_of_64_bit_mode = 0x33;
constexpr uint64_t syscall_instruction_size = 2;

template <class T>
std::deque<T> read_array(pid_t thread, uint64_t address, size_t count) {
  const std::string bytes = DirectProcessMemory(thread).read_bytes(address, count * sizeof(T));
  std::deque<T> items(bytes.size() == count * sizeof(T) ? count : 0);
  for (size_t index = 0; index < items.size(); ++index)
    std::memcpy(&items[index], bytes.data() + index * sizeof(T), sizeof(T));
  return items;
}

/// A datagram is shorter than the buffer by design.
bool is_stream_socket(pid_t thread, int descriptor) {
  char protocol[32] = {};
  ::getxattr(make_proc_path(thread, "fd/" + std::to_string(descriptor)).c_str(), "system.sockprotoname",
             protocol, sizeof protocol - 1);
  return std::string_view(protocol).starts_with("TCP") || std::string_view(protocol) == "UNIX-STREAM";
}

/// Returns true if only a signal or an error can prevent `call` from transferring all bytes.
bool guarantees_full_transfer(pid_t thread, const user_regs_struct& call) {
  const auto descriptor = static_cast<int>(call.rdi);
  const auto target = read_descriptor_target(thread, descriptor);
  if (!target ||
      !(target->starts_with("socket:") || target->starts_with("pipe:") || target->starts_with("/dev/pts/")))
    return false;
  const std::string info = read_proc_entry(thread, "fdinfo/" + std::to_string(descriptor));
  if ((parse_integer<int>(find_field_value(info, "flags").value_or(""), 8).value_or(O_NONBLOCK) &
       O_NONBLOCK) != 0)
    return false;

  const uint64_t flags = call.orig_rax == SYS_sendto || call.orig_rax == SYS_recvfrom   ? call.r10
                         : call.orig_rax == SYS_sendmsg || call.orig_rax == SYS_recvmsg ? call.rdx
                                                                                        : 0;
  if ((flags & (MSG_DONTWAIT | MSG_PEEK | MSG_OOB | MSG_ZEROCOPY | MSG_FASTOPEN)) != 0) return false;
  const bool receives = call.orig_rax == SYS_recvfrom || call.orig_rax == SYS_recvmsg;
  return !receives || ((flags & MSG_WAITALL) != 0 && is_stream_socket(thread, descriptor));
}

/// Returns an empty list if `call` is not a data transfer.
std::deque<iovec> read_buffers(pid_t thread, const user_regs_struct& call) {
  switch (call.orig_rax) {
    case SYS_write:
    case SYS_sendto:
    case SYS_recvfrom:
      return {{reinterpret_cast<void*>(call.rsi), call.rdx}};
    case SYS_writev:
      return read_array<iovec>(thread, call.rsi, std::min<size_t>(call.rdx, IOV_MAX));
    case SYS_sendmsg:
    case SYS_recvmsg:
      for (const msghdr& header : read_array<msghdr>(thread, call.rsi, 1))
        return read_array<iovec>(thread, reinterpret_cast<uint64_t>(header.msg_iov),
                                 std::min<size_t>(header.msg_iovlen, IOV_MAX));
      return {};
    case SYS_sendfile:
      return {{nullptr, call.r10}};
    default:
      return {};
  }
}

}  // namespace

std::optional<PartialTransfer> PartialTransfer::resume_if_partial(pid_t thread) {
  user_regs_struct registers{};
  if (::ptrace(PTRACE_GETREGS, thread, nullptr, &registers) != 0 ||
      registers.cs != code_segment_of_64_bit_mode || static_cast<long>(registers.rax) <= 0)
    return std::nullopt;
  PartialTransfer transfer(thread, registers, read_buffers(thread, registers));
  transfer.consume_bytes(registers.rax);
  if (transfer.remaining_buffers_.empty() || !guarantees_full_transfer(thread, registers))
    return std::nullopt;
  transfer.start_next_call();
  return transfer;
}

void PartialTransfer::consume_bytes(size_t byte_count) {
  transferred_byte_count_ += byte_count;
  for (; !remaining_buffers_.empty() && remaining_buffers_.front().iov_len <= byte_count;
       remaining_buffers_.pop_front())
    byte_count -= remaining_buffers_.front().iov_len;
  if (remaining_buffers_.empty()) return;
  iovec& buffer = remaining_buffers_.front();
  buffer = {reinterpret_cast<void*>(reinterpret_cast<uint64_t>(buffer.iov_base) + byte_count),
            buffer.iov_len - byte_count};
}

/// Always repeats the program's own system call, because a seccomp filter can reject any other.
void PartialTransfer::start_next_call() {
  user_regs_struct registers = original_registers_;
  const iovec& buffer = remaining_buffers_.front();
  const uint64_t number = registers.orig_rax;
  if (number == SYS_sendfile) {
    registers.r10 = buffer.iov_len;
  } else if (number == SYS_writev || number == SYS_sendmsg || number == SYS_recvmsg) {
    struct {
      iovec buffer;
      msghdr header;
    } arguments{buffer, {}};
    // Where the kernel would put a signal frame.
    const uint64_t address = (registers.rsp - red_zone_size - sizeof arguments) & ~uint64_t{15};
    arguments.header.msg_iov = reinterpret_cast<iovec*>(address);
    arguments.header.msg_iovlen = 1;
    const iovec local{&arguments, sizeof arguments};
    const iovec remote{reinterpret_cast<void*>(address), sizeof arguments};
    const bool is_written = ::process_vm_writev(thread_, &local, 1, &remote, 1, 0) == sizeof arguments;
    // With a null pointer the call fails, which ends the transfer.
    registers.rsi = !is_written ? 0 : number == SYS_writev ? address : address + sizeof buffer;
    if (number == SYS_writev) registers.rdx = 1;
  } else {
    registers.rsi = reinterpret_cast<uint64_t>(buffer.iov_base);
    registers.rdx = buffer.iov_len;
  }
  registers.rax = number;
  registers.rip -= syscall_instruction_size;
  // Keeps the kernel's own restart logic from acting on the previous call.
  registers.orig_rax = UINT64_MAX;
  ::ptrace(PTRACE_SETREGS, thread_, nullptr, &registers);
  ::ptrace(PTRACE_SYSCALL, thread_, nullptr, 0);
}

void PartialTransfer::detach(int signal) {
  original_registers_.rax = transferred_byte_count_;
  ::ptrace(PTRACE_SETREGS, thread_, nullptr, &original_registers_);
  ::ptrace(PTRACE_DETACH, thread_, nullptr, signal);
}

bool PartialTransfer::advance() {
  // Does not use waitid, because waitpid(-1) in another thread can consume its notifications.
  siginfo_t stop{};
  if (::ptrace(PTRACE_GETSIGINFO, thread_, nullptr, &stop) != 0) {
    const auto stat = read_stat(thread_);
    return !stat || stat->is_dead();
  }
  if (stop.si_code >> 8 == PTRACE_EVENT_STOP) return detach(0), true;
  if (stop.si_signo != SIGTRAP || stop.si_code != (SIGTRAP | 0x80)) {
    // A handled signal ends the call early without a tracer too. An ignored one is seen only by a tracer.
    if (is_signal_in_mask(read_proc_entry(thread_, "status"), "SigCgt", stop.si_signo))
      return detach(stop.si_signo), true;
    ::ptrace(PTRACE_SYSCALL, thread_, nullptr, stop.si_signo);
    return false;
  }
  has_entered_call_ = !has_entered_call_;
  if (has_entered_call_) return ::ptrace(PTRACE_SYSCALL, thread_, nullptr, 0), false;

  user_regs_struct registers{};
  ::ptrace(PTRACE_GETREGS, thread_, nullptr, &registers);
  const auto result = static_cast<long>(registers.rax);
  if (result > 0) consume_bytes(registers.rax);
  if (remaining_buffers_.empty() || (result <= 0 && !is_interruption_result(result))) return detach(0), true;
  start_next_call();
  return false;
}

}  // namespace hangtrap::os
