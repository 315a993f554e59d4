#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hangtrap::os {

struct TcpEndpoint {
  /// In the notation of inet_ntop.
  std::string address;
  uint16_t port = 0;
};

struct TcpSocket {
  TcpEndpoint local;
  TcpEndpoint remote;
  bool is_listening = false;
  /// The link target of a descriptor of the socket, such as "socket:[123]".
  std::string descriptor_target;
};

/// Parses /proc/PID/net/tcp or tcp6, and skips malformed lines.
std::vector<TcpSocket> parse_tcp_sockets(std::string_view table);

/// Returns an empty string unless `address` is an IPv4 or IPv6 address.
std::string format_ip_address(const sockaddr& address);

}  // namespace hangtrap::os
