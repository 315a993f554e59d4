#include "probes/chaos/lock_tracking.hpp"

#include <algorithm>

#include "probes/chaos/seed.hpp"
#include "probes/chaos/site_table.hpp"

namespace hangtrap::probes::chaos {
namespace {

constexpr size_t lock_table_size = 1024;
constexpr uint64_t near_collision_window_ns = 5'000'000;

/// An inner lock was acquired while an outer one was held.
struct LockOrder {
  uint64_t pair_key;
  /// The outermost other lock that was held, which can make both orders safe; 0 if there was none.
  uintptr_t guard;
  uint32_t site_index;
  uint32_t outer_site_index;
  VisitId visit;
  bool is_shared;
};

struct ObjectAccess {
  uintptr_t object;
  uint64_t time_ns;
  uint32_t site_index;
  uint32_t thread_index;
};

uint32_t lock_generations[lock_table_size];
LockOrder lock_orders[lock_table_size];
ObjectAccess object_accesses[lock_table_size];

size_t get_table_index(uint64_t key) {
  return (key * 0x9e3779b97f4a7c15 >> 40) % lock_table_size;
}

uint64_t get_lock_key(uintptr_t lock) {
  return mix_hash(lock, load_relaxed(lock_generations[get_table_index(lock)]));
}

void log_inversion(uint32_t first_index, uint32_t second_index) {
  const InversionEntry inversion{std::min(first_index, second_index) + 1,
                                 std::max(first_index, second_index) + 1};
  for (const InversionEntry& logged : shared_state->inversions) {
    if (logged.first_site == inversion.first_site && logged.second_site == inversion.second_site) return;
  }
  if (const uint32_t index = fetch_add(shared_state->inversion_count, 1); index < max_inversion_count)
    shared_state->inversions[index] = inversion;
}

}  // namespace

void HeldLocks::record_attempt(uintptr_t lock, SiteEntry& site, const VisitId& visit, bool is_shared) {
  const auto is_attempted_lock = [&](const HeldLock& held) { return held.address == lock; };
  // Acquiring a recursive lock again never blocks.
  if (count_ == 0 || std::any_of(locks_, locks_ + count_, is_attempted_lock)) return;
  const uint64_t inner_key = get_lock_key(lock);
  for (uint32_t index = 0; index < count_; ++index) {
    const HeldLock& outer = locks_[index];
    const uint64_t outer_key = get_lock_key(outer.address);
    const LockOrder order{mix_hash(outer_key, inner_key),
                          index != 0 ? locks_[0].address : 0,
                          get_site_index(site),
                          outer.site_index,
                          visit,
                          is_shared || outer.is_shared};
    lock_orders[get_table_index(order.pair_key)] = order;
    const uint64_t reverse_key = mix_hash(inner_key, outer_key);
    const LockOrder reverse = lock_orders[get_table_index(reverse_key)];
    if (reverse.pair_key != reverse_key || reverse.visit.thread_index == visit.thread_index ||
        (order.guard != 0 && order.guard == reverse.guard))
      continue;
    for (const uint32_t site_index :
         {order.site_index, order.outer_site_index, reverse.site_index, reverse.outer_site_index})
      set_site_flag(shared_state->sites[site_index], inverted_order);
    shared_state->sites[reverse.site_index].inverted_visit = reverse.visit;
    if (!order.is_shared && !reverse.is_shared) log_inversion(order.site_index, reverse.site_index);
  }
}

void HeldLocks::add_lock(uintptr_t lock, SiteEntry& site, bool is_shared) {
  // Another thread may have released the oldest.
  if (count_ == capacity) std::copy(locks_ + 1, locks_ + count_--, locks_);
  locks_[count_++] = {lock, get_site_index(site), is_shared};
}

void HeldLocks::remove_lock(uintptr_t lock) {
  for (uint32_t index = count_; index-- > 0;) {
    if (locks_[index].address != lock) continue;
    std::copy(locks_ + index + 1, locks_ + count_, locks_ + index);
    --count_;
    return;
  }
}

void forget_lock(uintptr_t lock) {
  fetch_add(lock_generations[get_table_index(lock)], 1);
}

void record_access(uintptr_t object, SiteEntry& site, uint32_t thread_index) {
  ObjectAccess& entry = object_accesses[get_table_index(object)];
  const ObjectAccess previous = entry;
  const ObjectAccess access{object, read_clock_ns(), get_site_index(site), thread_index};
  entry = access;
  if (previous.object != object || previous.thread_index == thread_index ||
      access.time_ns - previous.time_ns > near_collision_window_ns)
    return;
  set_site_flag(site, near_collision);
  set_site_flag(shared_state->sites[previous.site_index], near_collision);
}

}  // namespace hangtrap::probes::chaos
