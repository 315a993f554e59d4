#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace hangtrap::probes {

constexpr uint64_t mix_key(uint64_t first, uint64_t second = 0) {
  const uint64_t product = first * 0x9e3779b97f4a7c15;
  return (product ^ product >> 32 ^ second) * 0xd6e8feb86659fd93;
}

/// A fixed-size cache from nonzero keys to nonzero values, without locks or allocation.
template <size_t capacity>
class HandleMap {
 public:
  /// Returns 0 if `key` is absent.
  uint64_t find_value(uint64_t key) const {
    for (size_t step = 0; step < probe_count; ++step) {
      const Entry& entry = entries_[get_index(key, step)];
      const uint64_t found = entry.key;
      if (found == 0) break;
      if (found != key) continue;
      const uint64_t value = entry.value;
      return entry.key == key ? value : 0;
    }
    return 0;
  }

  /// Evicts another key if there is no free entry.
  void store_value(uint64_t key, uint64_t value) {
    for (size_t step = 0; step < probe_count; ++step) {
      Entry& entry = entries_[get_index(key, step)];
      if (uint64_t found = 0; entry.key.compare_exchange_strong(found, key) || found == key)
        return entry.value.store(value);
    }
    Entry& evicted = entries_[get_index(key, 0)];
    evicted.value = 0;
    evicted.key = key;
    evicted.value = value;
  }

 private:
  static constexpr size_t probe_count = 8;

  struct Entry {
    std::atomic<uint64_t> key;
    std::atomic<uint64_t> value;
  };

  static size_t get_index(uint64_t key, size_t step) { return ((mix_key(key) >> 40) + step) % capacity; }

  Entry entries_[capacity];
};

}  // namespace hangtrap::probes
