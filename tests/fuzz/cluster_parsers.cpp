#include <algorithm>
#include <set>

#include "evidence/quoting.hpp"
#include "harness/launchers/ssh/launch_command.hpp"
#include "harness/launchers/ssh/node_messages.hpp"
#include "os/process/procfs.hpp"
#include "os/process/tcp_sockets.hpp"
#include "tests/fuzz/parser_properties.hpp"

namespace hangtrap::fuzz {
namespace {

bool check_parsed_hosts(const std::optional<harness::ssh::HostList>& hosts) {
  if (!hosts) return false;
  for (const std::string& host : *hosts) {
    require_property(!host.starts_with('-') && !has_substring(host, "@-"), "no host is an option");
    require_property(quote_for_shell(host) == host && !has_substring(host, "%"),
                     "no host is special to a shell or to ssh");
  }
  require_property(std::set(hosts->begin(), hosts->end()).size() == hosts->size(), "no host is repeated");
  return !hosts->empty();
}

bool check_host_file(std::string_view bytes) {
  check_parsed_hosts(try_parse([&] { return harness::ssh::parse_host_list(bytes); }));
  return check_parsed_hosts(try_parse([&] { return harness::ssh::parse_host_file(bytes); }));
}

SeedInputs make_host_file_seeds() {
  return {"# nodes\r\nn1 slots=4\r\nn2:8\r\n", "al@gpu[01-03,7]\n^gpu02\n", "rank 0=a slot=1\n[fd00::1]:2\n"};
}

bool check_launch_command(std::string_view bytes) {
  // The input must not make the parser read a file of this machine.
  if (has_substring(bytes, "/")) return false;
  return check_parsed_hosts(try_parse([&] {
    return harness::ssh::find_launch_hosts({os::split_at_nul(bytes), {}, "scratch"}).hosts;
  }));
}

SeedInputs make_launch_command_seeds() {
  return {"mpirun\0-H\0a:2,b\0--mca\0btl\0tcp\0-n\0004\0app\0--size\0large\0:\0-host\0c\0app\0"s,
          "torchrun\0--nnodes=2\0--master-addr\0a\0train.py\0--epochs\0many\0--input\0data\0"s};
}

bool check_node_message(std::string_view bytes) {
  try_parse([&] { return harness::ssh::decode_request(bytes); });
  const auto response = try_parse([&] { return harness::ssh::decode_response(bytes); });
  if (!response) return false;
  for (const NamedFile& file : response->files)
    require_property(!file.name.starts_with('/') && !has_substring(file.name, ".."),
                     "files stay in the node's directory");
  return true;
}

SeedInputs make_node_message_seeds() {
  return {
      harness::ssh::encode_response(
          {"machine", {{7, 1234}}, false, {{"node.json", "{}"}, {"dumps/0a.txt", "ring"}}}),
      harness::ssh::encode_request({.node_name = "n1", .selection = {{{{"A=1"}, "proxy", true}}, 5s, {7}}})};
}

bool check_tcp_table(std::string_view bytes) {
  const std::vector<os::TcpSocket> sockets = os::parse_tcp_sockets(bytes);
  for (const os::TcpSocket& socket : sockets)
    require_property(!socket.local.address.empty() && !socket.remote.address.empty(),
                     "each endpoint has an address");
  return !sockets.empty();
}

SeedInputs make_tcp_table_seeds() {
  return {"   0: 0100000A:C350 0200000A:0016 01 00000000:00000000 02:000A 00000000  1000        0 4711 2\n"};
}

}  // namespace

std::vector<FuzzTarget> get_cluster_parsers() {
  return {{"host-file", check_host_file, make_host_file_seeds, 500},
          {"launch-command", check_launch_command, make_launch_command_seeds},
          {"node-message", check_node_message, make_node_message_seeds},
          {"tcp-table", check_tcp_table, make_tcp_table_seeds}};
}

}  // namespace hangtrap::fuzz
