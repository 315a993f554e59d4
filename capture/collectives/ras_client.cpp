#include "capture/collectives/ras_client.hpp"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <cstring>
#include <thread>

#include "analysis/diagnosis/collectives/collective_frames.hpp"
#include "capture/collectives/ras_reply_parser.hpp"
#include "capture/process/waits/descriptor_table.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"
#include "os/process/procfs.hpp"
#include "os/process/tcp_sockets.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

constexpr uint16_t default_ras_port = 28028;
/// RAS itself waits 2 s for a rank that does not respond.
constexpr Duration ras_query_timeout = 4s;
constexpr Duration ras_query_interval = 100ms;
constexpr size_t max_ras_reply_size = 128 * os::MiB;
constexpr size_t max_version_search_size = 128 * os::MiB;
/// In earlier versions, a query while any rank initializes a communicator can crash the job.
constexpr std::tuple first_safe_nccl_version{2U, 27U, 3U};

/// `reason` is a fixed phrase for MissingEvidence.
struct RasError {
  const char* reason;
};

struct RasJob {
  /// The rank of each process that has loaded NCCL.
  std::map<pid_t, uint32_t> ranks;
  uint32_t rank_count = 0;
  std::string library_path;
};

/// A wildcard becomes the loopback address.
sockaddr_storage make_listener_address(const os::TcpEndpoint& endpoint) {
  sockaddr_in ipv4{AF_INET, htons(endpoint.port), {htonl(INADDR_LOOPBACK)}, {}};
  sockaddr_in6 ipv6{AF_INET6, htons(endpoint.port), 0, in6addr_loopback, 0};
  sockaddr_storage address{};
  if (endpoint.address == "0.0.0.0" || ::inet_pton(AF_INET, endpoint.address.c_str(), &ipv4.sin_addr) == 1) {
    std::memcpy(&address, &ipv4, sizeof ipv4);
  } else {
    if (endpoint.address != "::") ::inet_pton(AF_INET6, endpoint.address.c_str(), &ipv6.sin6_addr);
    std::memcpy(&address, &ipv6, sizeof ipv6);
  }
  return address;
}

sockaddr_storage find_ras_listener(const RasJob& job) {
  const pid_t first_pid = job.ranks.begin()->first;
  const auto get_network_namespace = [](pid_t pid) {
    const auto link = os::read_link(os::make_proc_path(pid, "ns/net"));
    return link ? *link : "";
  };
  if (get_network_namespace(first_pid) != get_network_namespace(::getpid()))
    throw RasError{"the job is in another network namespace, or belongs to another user"};
  const std::string setting =
      os::find_variable(os::split_at_nul(os::read_proc_entry(first_pid, "environ")), "NCCL_RAS_ADDR")
          .value_or("");
  const uint16_t port =
      os::parse_integer<uint16_t>(setting.substr(setting.rfind(':') + 1)).value_or(default_ras_port);
  DescriptorTable descriptors;
  for (const auto& entry : job.ranks) descriptors.add_process(entry.first, entry.first);
  std::optional<sockaddr_storage> address;
  for (const char* table_path : {"/proc/self/net/tcp", "/proc/self/net/tcp6"}) {
    const auto table = os::read_file(table_path);
    for (const os::TcpSocket& socket : os::parse_tcp_sockets(table ? *table : std::string_view())) {
      if (!socket.is_listening || socket.local.port != port) continue;
      // With SO_REUSEPORT, the kernel can give the connection to any of the listeners.
      if (descriptors.find_open_files(socket.descriptor_target).empty())
        throw RasError{"a process outside the job listens on the RAS port; set NCCL_RAS_ADDR for each job"};
      if (!address) address = make_listener_address(socket.local);
    }
  }
  if (!address)
    throw RasError{"no rank listens on the RAS port: RAS is disabled, or NCCL is older than 2.24"};
  return *address;
}

/// The file name of a wheel's library has no version, so this searches for the first line of the RAS report.
bool is_safe_nccl_version(const std::string& library_path) {
  constexpr size_t chunk_size = 4 * os::MiB;
  static const analysis::Regex version_line(R"([NR]CCL version \d+\.\d+\.\d+)");
  const auto file = os::open_regular_file(library_path);
  for (size_t offset = 0; file && offset < max_version_search_size; offset += chunk_size) {
    const auto chunk = os::read_at(file->get(), offset, chunk_size + os::KiB);
    if (!chunk || chunk->empty()) break;
    const auto line = version_line.find_first(*chunk);
    if (!line) continue;
    std::string_view version = line->substr(line->rfind(' ') + 1);
    const auto take_number = [&] {
      return os::parse_integer<unsigned>(os::take_until(version, '.')).value_or(0);
    };
    return std::tuple{take_number(), take_number(), take_number()} >= first_safe_nccl_version;
  }
  return false;
}

/// Sends `command`, and reads one line or, if `reads_to_end`, until the server closes the connection.
std::string exchange_ras_command(int socket, std::string_view command, bool reads_to_end, Deadline deadline) {
  if (!os::wait_for_event(socket, POLLOUT, deadline) ||
      ::send(socket, command.data(), command.size(), MSG_NOSIGNAL) != std::ssize(command))
    throw RasError{"RAS did not accept the connection"};
  std::string reply;
  for (std::string buffer(64 * os::KiB, '\0'); reads_to_end || !reply.ends_with('\n');) {
    if (Clock::now() > deadline || !os::wait_for_event(socket, POLLIN, deadline))
      throw RasError{"RAS did not reply within 4 s"};
    const ssize_t size = ::recv(socket, buffer.data(), buffer.size(), 0);
    if (size <= 0) break;
    reply.append(buffer, 0, static_cast<size_t>(size));
    if (reply.size() > max_ras_reply_size) throw RasError{"the reply is larger than 128 MiB"};
  }
  return reply;
}

std::vector<RasCommunicator> query_ras_status(const RasJob& job) {
  const sockaddr_storage address = find_ras_listener(job);
  const Deadline deadline = make_deadline(ras_query_timeout);
  const os::FileDescriptor socket(::socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 &&
      errno != EINPROGRESS)
    throw RasError{"RAS did not accept the connection"};
  // JSON was added after the crash was fixed, and earlier versions merely reject the command.
  if (exchange_ras_command(socket.get(), "SET FORMAT json\n", false, deadline) != "OK\n" &&
      !is_safe_nccl_version(job.library_path))
    throw RasError{"NCCL is not known to be 2.27.3 or later, and a query can crash earlier versions"};
  exchange_ras_command(socket.get(), "TIMEOUT 2\n", false, deadline);
  std::vector communicators =
      parse_ras_reply(exchange_ras_command(socket.get(), "VERBOSE STATUS\n", true, deadline));
  std::ranges::stable_sort(communicators, {}, &RasCommunicator::hash);
  return communicators;
}

std::vector<RankOperation> read_ras_operations(const RasJob& job) {
  const std::vector<RasCommunicator> communicators = query_ras_status(job);
  std::this_thread::sleep_for(ras_query_interval);
  // The counts of a running job also differ between ranks.
  if (query_ras_status(job) != communicators)
    throw RasError{"they changed between two queries, so some ranks still make progress"};
  std::map<pid_t, uint32_t> ranks_by_inner_pid;
  for (const auto& [pid, rank] : job.ranks)
    ranks_by_inner_pid[os::parse_namespace_pid(os::read_proc_entry(pid, "status")).value_or(pid)] = rank;
  return list_ras_operations(communicators, ranks_by_inner_pid, job.rank_count);
}

}  // namespace

void add_ras_operations(Snapshot& snapshot) {
  static const analysis::Regex communicator_change(
      "^nccl(CommInit|CommSplit|CommShrink|CommDestroy|CommAbort)");
  RasJob job;
  const char* error = nullptr;
  for (const Process& process : snapshot.get_processes()) {
    const Module* library = analysis::find_nccl_module(process);
    if (library == nullptr || !process.rank || analysis::is_data_loader_worker(process)) continue;
    if (std::ranges::count(job.ranks, *process.rank, [](const auto& entry) { return entry.second; }) == 0)
      job.ranks[process.pid] = *process.rank;
    job.rank_count = std::max(job.rank_count, process.rank_count.value_or(*process.rank + 1));
    job.library_path = os::make_proc_path(process.pid, "root") + library->path;
    if (std::ranges::any_of(process.frames, [](const Frame& frame) {
          return communicator_change.is_found_in(frame.function);
        }))
      error = "a rank is creating or destroying a communicator, when a query is not safe";
  }
  if (job.ranks.empty()) return;
  using Reply = std::pair<std::vector<RankOperation>, const char*>;
  const auto read_reply = [job]() -> Reply {
    try {
      return {read_ras_operations(job), nullptr};
    } catch (const RasError& ras_error) {
      return {{}, ras_error.reason};
    } catch (const std::runtime_error&) {
      return {{}, "the reply is damaged, or its processes are not the ranks of this job"};
    }
  };
  Reply reply = error != nullptr ? Reply{{}, error}
                                 : os::run_with_timeout(3 * ras_query_timeout, read_reply)
                                       .value_or(Reply{{}, "reading /proc or NCCL's library timed out"});
  std::ranges::move(reply.first, std::back_inserter(snapshot.rank_operations));
  if (reply.second != nullptr)
    snapshot.missing_evidence.push_back({"NCCL's collective counts", reply.second});
}

}  // namespace hangtrap::capture
