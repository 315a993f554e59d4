#pragma once

#include "evidence/chaos.hpp"
#include "probes/chaos/shared_state.hpp"

namespace hangtrap::harness {

/// Reads what the probe has recorded during a run. The program can have overwritten any part of the state, so
/// every index is checked.
class ChaosObservation {
 public:
  /// `state` must outlive this object.
  explicit ChaosObservation(const probes::chaos::SharedState& state);

  /// An entry that is unused or invalid has the key 0.
  const std::vector<probes::chaos::SiteEntry>& get_sites() const { return sites_; }
  uint32_t get_thread_count() const { return state_.thread_count; }
  std::string get_module_path(const probes::chaos::FrameEntry& frame) const;

  /// Returns the site at `site_index`, with a source location only if it is in Python code.
  ChaosSite describe_site(size_t site_index, bool is_after) const;
  /// Returns one element for each frame of that site, innermost first.
  std::vector<ChaosSite> describe_stack(size_t site_index) const;

  /// Returns the valid entries of the delay log, oldest first.
  std::vector<probes::chaos::DelayEntry> read_delay_log() const;

  struct IndexedDelay {
    size_t site_index;
    ChaosDelay delay;
  };
  /// Returns the last `max_count` delays. Of many delays at one site, only the last are listed, or one for
  /// every visit if they start at its first.
  std::vector<IndexedDelay> list_delays(size_t max_count) const;
  /// Returns pairs of site indexes.
  std::vector<std::pair<size_t, size_t>> list_inversions() const;

 private:
  bool is_valid_site(size_t site_index) const {
    return site_index < sites_.size() && sites_[site_index].key != 0;
  }
  std::string read_text(probes::chaos::TextOffset offset) const;

  const probes::chaos::SharedState& state_;
  std::vector<probes::chaos::SiteEntry> sites_;
};

/// Returns the key that the probe computes for `site`.
uint64_t compute_instruction_key(const ChaosSite& site);

}  // namespace hangtrap::harness
