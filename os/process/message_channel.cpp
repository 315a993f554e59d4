#include "os/process/message_channel.hpp"

#include <sys/socket.h>

#include <cstring>

namespace hangtrap::os {
namespace {

constexpr size_t max_descriptor_count = 4;

struct SocketMessage {
  SocketMessage(void* bytes, size_t size) : data{bytes, size} {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    header.msg_control = control;
    header.msg_controllen = sizeof control;
  }
  iovec data;
  alignas(cmsghdr) char control[CMSG_SPACE(max_descriptor_count * sizeof(int))]{};
  msghdr header{};
};

}  // namespace

std::pair<Channel, Channel> Channel::make_pair() {
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    throw std::system_error(get_last_error(), "cannot create a socket pair");
  }
  return {Channel(FileDescriptor(ends[0])), Channel(FileDescriptor(ends[1]))};
}

bool Channel::send(std::string_view bytes, const std::vector<int>& descriptors, Deadline deadline) {
  const uint64_t size = bytes.size();
  std::string framed(reinterpret_cast<const char*>(&size), sizeof size);
  framed.append(bytes);
  for (size_t sent = 0; sent < framed.size();) {
    SocketMessage socket_message(framed.data() + sent, framed.size() - sent);
    const size_t descriptors_size =
        sent == 0 ? std::min(descriptors.size(), max_descriptor_count) * sizeof(int) : 0;
    if (descriptors_size != 0) {
      cmsghdr* rights = CMSG_FIRSTHDR(&socket_message.header);
      *rights = {CMSG_LEN(descriptors_size), SOL_SOCKET, SCM_RIGHTS};
      std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors_size);
    }
    socket_message.header.msg_controllen = descriptors_size != 0 ? CMSG_SPACE(descriptors_size) : 0;
    const ssize_t count = ::sendmsg(socket_.get(), &socket_message.header, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count > 0) {
      sent += static_cast<size_t>(count);
    } else if (errno != EAGAIN || !wait_for_event(socket_.get(), POLLOUT, deadline)) {
      close();
      return false;
    }
  }
  return true;
}

bool Channel::receive_exactly(char* buffer, size_t size, std::vector<FileDescriptor>& descriptors,
                              Deadline deadline) {
  for (size_t received_size = 0; received_size < size;) {
    SocketMessage socket_message(buffer + received_size, size - received_size);
    const ssize_t count = ::recvmsg(socket_.get(), &socket_message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (count < 0 && errno == EAGAIN && wait_for_event(socket_.get(), POLLIN, deadline)) continue;
    if (count <= 0) {
      close();
      return false;
    }
    received_size += static_cast<size_t>(count);
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&socket_message.header)) {
      std::vector<int> numbers((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int));
      std::memcpy(numbers.data(), CMSG_DATA(rights), numbers.size() * sizeof(int));
      for (const int number : numbers) descriptors.emplace_back(number);
    }
  }
  return true;
}

std::optional<Channel::Message> Channel::receive(Deadline deadline) {
  Message message;
  uint64_t size = 0;
  if (!receive_exactly(reinterpret_cast<char*>(&size), sizeof size, message.descriptors, deadline)) return {};
  message.bytes.resize(size);
  if (!receive_exactly(message.bytes.data(), size, message.descriptors, deadline)) return {};
  return message;
}

}  // namespace hangtrap::os
