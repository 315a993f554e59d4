#pragma once

#include "probes/chaos/shared_state.hpp"

// Finds the sites at which a delay is most likely to change the outcome. Its tables forget old entries, and
// two threads can overwrite each other's, so a result is only a hint.
namespace hangtrap::probes::chaos {

/// The locks that one thread holds, outermost first.
class HeldLocks {
 public:
  /// Call before blocking on `lock`. Records its order relative to the held locks, and any inversion of that
  /// order.
  void record_attempt(uintptr_t lock, SiteEntry& site, const VisitId& visit, bool is_shared);
  void add_lock(uintptr_t lock, SiteEntry& site, bool is_shared);
  void remove_lock(uintptr_t lock);

 private:
  static constexpr uint32_t capacity = 8;

  struct HeldLock {
    uintptr_t address;
    uint32_t site_index;
    bool is_shared;
  };

  uint32_t count_;
  HeldLock locks_[capacity];
};

/// Call when a lock is created or destroyed, so that a later one at its address is not taken for it.
void forget_lock(uintptr_t lock);

/// Flags `site` and the previous site that used `object`, if that was on another thread and a moment ago.
void record_access(uintptr_t object, SiteEntry& site, uint32_t thread_index);

}  // namespace hangtrap::probes::chaos
