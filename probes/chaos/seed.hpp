#pragma once

#include <cstdint>
#include <string_view>

// A seed encodes a run's whole delay policy, so it gives the same policy in any campaign. The planner applies
// what it has learned by choosing the seed. Seeds and site keys are stored: do not change their computation.
namespace hangtrap::probes::chaos {

/// The finalizer of SplitMix64, applied to a combination of both values.
constexpr uint64_t mix_hash(uint64_t hash, uint64_t value) {
  hash = hash * 0x9e3779b97f4a7c15 + value + 1;
  hash = (hash ^ (hash >> 30)) * 0xbf58476d1ce4e5b9;
  hash = (hash ^ (hash >> 27)) * 0x94d049bb133111eb;
  return hash ^ (hash >> 31);
}

/// FNV-1a.
constexpr uint64_t hash_text(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char character : text) hash = (hash ^ static_cast<unsigned char>(character)) * 0x100000001b3;
  return hash;
}

/// Identifies a module by its hexadecimal build id, or by its file name if it has none.
constexpr uint64_t compute_module_key(std::string_view build_id, std::string_view path) {
  if (!build_id.empty()) return hash_text(build_id);
  path.remove_prefix(path.rfind('/') + 1);
  return hash_text(path);
}

/// Identifies a call instruction. mix_hash of this key and a context is the key of a site.
constexpr uint64_t compute_instruction_key(uint64_t call_name_hash, uint64_t module_key, uint64_t offset) {
  return mix_hash(mix_hash(call_name_hash, module_key), offset);
}

/// What a run gets in addition to delays at sites.
enum class Disturbance : uint8_t { none, starvation, affinity, load };

/// 53 bits, so that every JSON parser reads a seed exactly.
struct SeedFields {
  static constexpr uint64_t max_seed = (uint64_t{1} << 53) - 1;
  static constexpr uint32_t max_first_visit = (1 << 13) - 1;
  static constexpr uint32_t max_exponent = 15;
  static constexpr uint32_t unlimited_burst = 3;
  static constexpr uint32_t salt_count = 32;
  static constexpr uint64_t min_delay_us = 8;
  static constexpr uint32_t max_jitter_count = 6;
  /// Long enough for a thread that has been notified to wake up.
  static constexpr uint64_t jitter_delay_us = 128;

  /// Selects the focus site and the side of its call; see compute_site_tag.
  uint32_t site_tag = 0;
  /// The first visit of the focus site that is delayed, from 1; 0 for no focus site.
  uint32_t first_visit = 0;
  /// Only one thread's visits of the focus site are counted and delayed.
  bool is_thread_specific = false;
  /// Other sites get short delays between the focus site's previous visit and its first delayed one.
  bool has_jitter = false;
  /// 4^burst_exponent consecutive visits are delayed, or all later ones for `unlimited_burst`.
  uint32_t burst_exponent = 0;
  uint32_t delay_exponent = 0;
  uint32_t budget_exponent = 0;
  /// Any other site's k-th visit is delayed with probability 2^-background_exponent / k^2; never for 0.
  uint32_t background_exponent = 0;
  Disturbance disturbance = Disturbance::none;
  /// Varies the other delays, and selects the thread that is starved or has the focus; see selects_thread.
  uint32_t salt = 0;

  static constexpr SeedFields decode(uint64_t seed) {
    const auto take_bits = [&seed](int bit_count) {
      const auto bits = static_cast<uint32_t>(seed & ((uint64_t{1} << bit_count) - 1));
      seed >>= bit_count;
      return bits;
    };
    return {take_bits(17),     take_bits(13), take_bits(1) != 0,
            take_bits(1) != 0, take_bits(2),  take_bits(4),
            take_bits(4),      take_bits(4),  static_cast<Disturbance>(take_bits(2)),
            take_bits(5)};
  }

  constexpr uint64_t encode() const {
    return site_tag | uint64_t{first_visit} << 17 | uint64_t{is_thread_specific} << 30 |
           uint64_t{has_jitter} << 31 | uint64_t{burst_exponent} << 32 | uint64_t{delay_exponent} << 34 |
           uint64_t{budget_exponent} << 38 | uint64_t{background_exponent} << 42 |
           static_cast<uint64_t>(disturbance) << 46 | uint64_t{salt} << 48;
  }

  constexpr uint64_t get_delay_us() const { return min_delay_us << delay_exponent; }
  /// The limit on the sum of the focus site's delays, and separately on that of all others.
  constexpr uint64_t get_budget_us() const { return get_delay_us() << budget_exponent; }
  constexpr uint64_t get_max_injected_us() const {
    return 2 * get_budget_us() + max_jitter_count * jitter_delay_us;
  }
  constexpr bool selects_thread(uint32_t thread_index) const { return thread_index % salt_count == salt; }
  constexpr bool is_focus_visit(uint64_t visit) const {
    return first_visit != 0 && visit >= first_visit &&
           (burst_exponent == unlimited_burst || visit - first_visit < uint64_t{1} << 2 * burst_exponent);
  }
};

constexpr uint32_t compute_site_tag(uint64_t site_key, bool is_after) {
  return static_cast<uint32_t>(site_key >> (is_after ? 17 : 0)) & ((1 << 17) - 1);
}

}  // namespace hangtrap::probes::chaos
