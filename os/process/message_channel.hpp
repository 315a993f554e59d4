#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "os/concurrency/deadline.hpp"
#include "os/files/file_descriptor.hpp"

namespace hangtrap::os {

/// Transfers length-prefixed messages, with attached file descriptors, between two hangtrap processes. After
/// an incomplete transfer (timeout or peer disconnect), the channel stays closed.
class Channel {
 public:
  struct Message {
    std::string bytes;
    std::vector<FileDescriptor> descriptors;
  };

  static std::pair<Channel, Channel> make_pair();
  explicit Channel(FileDescriptor socket) : socket_(std::move(socket)) {}

  bool send(std::string_view bytes, const std::vector<int>& descriptors, Deadline deadline);
  std::optional<Message> receive(Deadline deadline);

  int get_descriptor() const { return socket_.get(); }
  void close() { socket_ = {}; }

 private:
  bool receive_exactly(char* buffer, size_t size, std::vector<FileDescriptor>& descriptors,
                       Deadline deadline);

  FileDescriptor socket_;
};

}  // namespace hangtrap::os
