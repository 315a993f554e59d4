#include "os/process/tcp_sockets.hpp"

#include <arpa/inet.h>

#include <array>

#include "os/text_fields.hpp"

namespace hangtrap::os {
namespace {

std::string format_address_bytes(int family, const void* bytes) {
  char text[INET6_ADDRSTRLEN];
  return ::inet_ntop(family, bytes, text, sizeof text) != nullptr ? text : "";
}

/// `text` is "ADDRESS:PORT" in hexadecimal. The address is one or four words in this machine's byte order.
std::optional<TcpEndpoint> parse_tcp_endpoint(std::string_view text) {
  const std::string_view hex = take_until(text, ':');
  const auto port = parse_integer<uint16_t>(text, 16);
  if (!port || (hex.size() != 8 && hex.size() != 32)) return std::nullopt;
  std::array<uint32_t, 4> words{};
  for (size_t index = 0; 8 * index < hex.size(); ++index)
    words[index] = parse_integer<uint32_t>(hex.substr(8 * index, 8), 16).value_or(0);
  return TcpEndpoint{format_address_bytes(hex.size() == 8 ? AF_INET : AF_INET6, words.data()), *port};
}

}  // namespace

std::vector<TcpSocket> parse_tcp_sockets(std::string_view table) {
  std::vector<TcpSocket> sockets;
  while (!table.empty()) {
    std::string_view line = take_until(table, '\n');
    std::array<std::string_view, 10> fields;
    for (std::string_view& field : fields) field = take_until(line = trim_whitespace(line), ' ');
    const auto local = parse_tcp_endpoint(fields[1]);
    const auto remote = parse_tcp_endpoint(fields[2]);
    if (local && remote)
      sockets.push_back({*local, *remote, fields[3] == "0A", "socket:[" + std::string(fields[9]) + ']'});
  }
  return sockets;
}

std::string format_ip_address(const sockaddr& address) {
  const void* storage = &address;
  if (address.sa_family == AF_INET)
    return format_address_bytes(AF_INET, &static_cast<const sockaddr_in*>(storage)->sin_addr);
  if (address.sa_family == AF_INET6)
    return format_address_bytes(AF_INET6, &static_cast<const sockaddr_in6*>(storage)->sin6_addr);
  return "";
}

}  // namespace hangtrap::os
