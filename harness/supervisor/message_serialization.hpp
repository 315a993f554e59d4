#pragma once

#include <boost/pfr/core.hpp>
#include <cereal/archives/binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/chrono.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/variant.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>

#include "harness/supervisor/message_types.hpp"
#include "os/process/message_channel.hpp"

// Message serialization. Both ends always come from the same build.
namespace cereal {

template <class Archive, class T>
requires(
    std::is_aggregate_v<T> && !requires { std::tuple_size<T>::value; } && !std::is_array_v<T> &&
    !requires(T t) { t.data; }) void serialize(Archive& archive, T& message) {
  boost::pfr::for_each_field(message, [&](auto& field) { archive(field); });
}

}  // namespace cereal

namespace hangtrap::harness {

template <class T>
bool send_message(os::Channel& channel, const T& message, const std::vector<int>& descriptors = {}) {
  std::ostringstream bytes;
  cereal::BinaryOutputArchive{bytes}(message);
  return channel.send(bytes.view(), descriptors, make_deadline(60s));
}

template <class T>
struct ReceivedMessage {
  T message;
  std::vector<os::FileDescriptor> descriptors;
};

template <class T>
std::optional<ReceivedMessage<T>> receive_message(os::Channel& channel, Deadline deadline) {
  auto raw = channel.receive(deadline);
  if (!raw) return std::nullopt;
  ReceivedMessage<T> received{{}, std::move(raw->descriptors)};
  std::istringstream bytes(std::move(raw->bytes));
  cereal::BinaryInputArchive{bytes}(received.message);
  return received;
}

}  // namespace hangtrap::harness
