#include "harness/run/crash_listener.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>
#include <random>

#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"
#include "os/process/message_channel.hpp"
#include "os/process/probe_libraries.hpp"
#include "os/process/process_tree.hpp"
#include "os/process/procfs.hpp"
#include "os/process/signals.hpp"
#include "os/text_fields.hpp"
#include "probes/crash_notice.hpp"
#include "probes/seccomp.hpp"

namespace hangtrap::harness {

namespace {

/// Counts in the same way as the crash hook.
int count_seccomp_filters() {
  const std::string status = os::read_proc_entry(::getpid(), "status");
  return os::parse_field_integer<int>(status, "Seccomp_filters")
      .value_or(os::parse_field_integer<int>(status, "Seccomp").value_or(0) != 0 ? 1 : 0);
}

}  // namespace

CrashListener::CrashListener()
    : socket_(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)),
      // Random, so that the run's processes on other nodes do not find an unrelated socket with this name.
      name_(fmt::format("hangtrap-{:08x}{:08x}", std::random_device()(), std::random_device()())) {
  sockaddr_un address{AF_UNIX, {}};
  name_.copy(address.sun_path + 1, name_.size());
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name_.size());
  if (::bind(socket_.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      ::listen(socket_.get(), SOMAXCONN) != 0)
    throw std::system_error(os::get_last_error(), "cannot listen for crashes");
}

std::optional<CrashListener::CrashConnection> CrashListener::accept_crash(pid_t ancestor,
                                                                          const std::vector<int>& run_files) {
  os::FileDescriptor connection(::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  ucred peer{};
  socklen_t size = sizeof peer;
  probes::CrashNotice notice{};
  // Reading /proc blocks if an ancestor is blocked in exec.
  const auto is_run_process = [ancestor](pid_t peer_pid) {
    return os::run_with_timeout(1s, [=] { return os::is_descendant(peer_pid, ancestor); }).value_or(false);
  };
  if (::getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
      !is_run_process(peer.pid) || !os::wait_for_event(connection.get(), POLLIN, make_deadline(1s)) ||
      ::read(connection.get(), &notice, sizeof notice) != sizeof notice) {
    return std::nullopt;
  }
  if (notice.signal == 0) {
    os::Channel(std::move(connection)).send("", run_files, make_deadline(1s));
    return std::nullopt;
  }
  Crash crash{peer.pid, notice.thread, SystemText(os::get_signal_name(notice.signal))};
  const bool has_fault_address =
      notice.code > 0 && notice.code != SI_KERNEL && (notice.signal == SIGSEGV || notice.signal == SIGBUS);
  if (has_fault_address) crash.address = Address{notice.address};
  return CrashConnection{std::move(crash), std::move(connection)};
}

void CrashListener::configure_environment(std::vector<std::string>& environment, pid_t supervisor_pid) const {
  static const std::string filter_count = std::to_string(count_seccomp_filters());
  os::set_variable(environment, probes::crash_socket_variable, name_);
  os::set_variable(environment, probes::supervisor_pid_variable, std::to_string(supervisor_pid));
  os::set_variable(environment, probes::seccomp_filter_count_variable, filter_count);
  os::preload_probe(environment, "crash");
}

}  // namespace hangtrap::harness
