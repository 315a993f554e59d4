#pragma once

#include <cstdint>

namespace hangtrap::mpi {

constexpr uint32_t no_slot = UINT32_MAX;

constexpr uint64_t combine_hashes(uint64_t hash, uint64_t value) {
  const uint64_t product = (hash * 31 + value + 1) * 0x9e3779b97f4a7c15;
  return product ^ product >> 32;
}

/// Maps MPI handles to the slots of a table with `capacity` elements. Empty when zero-initialized.
template <uint32_t capacity>
class HandleIndex {
 public:
  /// Returns `no_slot` if `handle` is absent.
  uint32_t find_slot(uint64_t handle) const {
    uint32_t link = buckets_[get_bucket(handle)];
    while (link != 0 && entries_[link - 1].handle != handle) link = entries_[link - 1].next;
    return link - 1;
  }

  void insert_slot(uint32_t slot, uint64_t handle) {
    uint32_t& head = buckets_[get_bucket(handle)];
    entries_[slot] = {handle, head};
    head = slot + 1;
  }

  /// Does nothing if `slot` is absent.
  void erase_slot(uint32_t slot) {
    uint32_t* link = &buckets_[get_bucket(entries_[slot].handle)];
    while (*link != 0 && *link != slot + 1) link = &entries_[*link - 1].next;
    if (*link != 0) *link = entries_[slot].next;
  }

 private:
  static uint64_t get_bucket(uint64_t handle) { return combine_hashes(0, handle) % capacity; }

  /// A link is a slot plus 1, or 0 at the end of a chain.
  struct Entry {
    uint64_t handle;
    uint32_t next;
  };
  uint32_t buckets_[capacity];
  Entry entries_[capacity];
};

}  // namespace hangtrap::mpi
