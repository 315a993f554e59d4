#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <type_traits>

#include "os/result.hpp"

namespace hangtrap::os {

/// Read access to the address space of a target process. All reads of a target's memory go through it.
///
/// Reads are thread-safe and unbuffered. On a live process they can block without limit, so run them under a
/// timeout. Reading a device mapping can access the device, so check the memory map before following an
/// arbitrary pointer.
class ProcessMemory {
 public:
  virtual ~ProcessMemory() = default;

  /// Fills `buffer` from `address`, up to the first unreadable page. Returns the number of bytes copied, or
  /// an error if `address` itself is unreadable.
  virtual Result<size_t> read_into(uint64_t address, std::span<char> buffer) const = 0;

  /// Returns the readable prefix of the `size` bytes at `address`, which can be empty.
  std::string read_bytes(uint64_t address, size_t size) const;

  /// Returns `std::nullopt` unless all bytes of the value are readable.
  template <class T>
  std::optional<T> read_value(uint64_t address) const {
    static_assert(std::is_trivially_copyable_v<T>);
    T value{};
    const Result<size_t> byte_count = read_into(address, {reinterpret_cast<char*>(&value), sizeof value});
    if (!byte_count || *byte_count != sizeof value) return std::nullopt;
    return value;
  }
};

}  // namespace hangtrap::os
