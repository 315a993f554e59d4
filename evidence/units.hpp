#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "os/concurrency/deadline.hpp"

namespace hangtrap {

/// An address in memory or an offset in a module; hexadecimal in JSON.
enum class Address : uint64_t {};

constexpr uint64_t to_integer(Address address) {
  return static_cast<uint64_t>(address);
}

template <class T>
concept ChronoDuration = std::same_as<T, std::chrono::duration<typename T::rep, typename T::period>>;
using Seconds = std::chrono::duration<double>;

using Timestamp = std::chrono::sys_time<Duration>;

inline Timestamp get_current_timestamp() {
  return std::chrono::floor<Duration>(std::chrono::system_clock::now());
}

/// Parses "90", "1.5s", "8 h" or "1h30m"; a bare number is seconds. Returns nullopt unless the value is from
/// 1 ms to a year.
std::optional<Duration> parse_duration(std::string_view text);

/// Parses "24g", "3.9 GiB" or "512". Units are powers of 1024.
std::optional<uint64_t> parse_size(std::string_view text);

/// Returns text such as "350 ms", "41 s" or "2 min 30 s".
std::string format_duration(Duration duration);

/// Returns text such as "2027-01-03 04:12:38 UTC".
std::string format_timestamp(Timestamp time);

/// Returns text such as "1 run" or "2 runs".
std::string format_count(size_t count, std::string_view noun);

}  // namespace hangtrap
