#include "harness/launchers/ssh/ssh_sessions.hpp"

#include <fmt/format.h>

#include <set>

#include "analysis/regex.hpp"
#include "capture/process/waits/descriptor_table.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/process/procfs.hpp"
#include "os/process/tcp_sockets.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness::ssh {
namespace {

/// A connection's master listens on a Unix socket. `table` is /proc/PID/net/unix.
std::set<pid_t> find_connection_masters(std::string_view table, const capture::DescriptorTable& descriptors) {
  constexpr std::string_view listening_flags = "00010000";
  std::set<pid_t> masters;
  while (!table.empty()) {
    std::string_view line = os::take_until(table, '\n');
    std::array<std::string_view, 7> fields;
    for (std::string_view& field : fields) field = os::take_until(line = os::trim_whitespace(line), ' ');
    if (fields[3] != listening_flags) continue;
    for (const auto& file : descriptors.find_open_files(fmt::format("socket:[{}]", fields[6])))
      masters.insert(file.pid);
  }
  return masters;
}

std::vector<std::string> list_connection_patterns(const std::vector<pid_t>& clients) {
  capture::DescriptorTable descriptors;
  for (const pid_t client : clients) descriptors.add_process(client, client);
  const auto read_table = [&](const char* name) { return os::read_proc_entry(clients.front(), name); };
  const std::string unix_table = read_table("net/unix");
  if (unix_table.empty()) return {};
  const std::set<pid_t> masters = find_connection_masters(unix_table, descriptors);
  const auto quote_endpoint = [](const os::TcpEndpoint& endpoint) {
    return fmt::format(R"({}(?:%\S+)? {})", analysis::Regex::quote(endpoint.address), endpoint.port);
  };
  std::vector<std::string> patterns;
  for (const os::TcpSocket& socket : os::parse_tcp_sockets(read_table("net/tcp") + read_table("net/tcp6"))) {
    const auto files = descriptors.find_open_files(socket.descriptor_target);
    if (!socket.is_listening && !files.empty() && !masters.contains(files.front().pid))
      patterns.push_back(quote_endpoint(socket.local) + ' ' + quote_endpoint(socket.remote));
  }
  return patterns;
}

}  // namespace

std::string make_ssh_session_pattern(const std::vector<pid_t>& clients) {
  if (clients.empty()) return "";
  const auto patterns = os::run_with_timeout(5s, [clients] { return list_connection_patterns(clients); });
  return patterns && !patterns->empty() ? fmt::format("SSH_CONNECTION=(?:{})", fmt::join(*patterns, "|"))
                                        : "";
}

}  // namespace hangtrap::harness::ssh
