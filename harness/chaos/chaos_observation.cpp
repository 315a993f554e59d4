#include "harness/chaos/chaos_observation.hpp"

#include <climits>
#include <map>

#include "probes/chaos/calls.hpp"
#include "probes/chaos/seed.hpp"

namespace hangtrap::harness {

namespace chaos = probes::chaos;

ChaosObservation::ChaosObservation(const chaos::SharedState& state)
    : state_(state), sites_(state.sites, state.sites + std::min(+state.site_count, chaos::max_site_count)) {
  for (chaos::SiteEntry& site : sites_) {
    const bool is_valid = site.call < chaos::call_count && site.frame_count != 0 &&
                          site.frame_count <= chaos::max_frame_count &&
                          std::ranges::all_of(site.frames, [](const chaos::FrameEntry& frame) {
                            return frame.module_index < chaos::max_module_count;
                          });
    if (!is_valid) site.key = 0;
  }
}

std::string ChaosObservation::read_text(chaos::TextOffset offset) const {
  if (offset >= sizeof state_.text) return {};
  const char* text = state_.text + offset;
  return {text, ::strnlen(text, std::min<size_t>(PATH_MAX, sizeof state_.text - offset))};
}

std::string ChaosObservation::get_module_path(const chaos::FrameEntry& frame) const {
  return read_text(state_.modules[frame.module_index].path);
}

std::vector<ChaosSite> ChaosObservation::describe_stack(size_t site_index) const {
  const chaos::SiteEntry& entry = sites_[site_index];
  std::vector<ChaosSite> stack;
  for (const chaos::FrameEntry& frame : std::span(entry.frames, entry.frame_count)) {
    std::string build_id = read_text(state_.modules[frame.module_index].build_id);
    if (build_id.find_first_not_of("0123456789abcdef") != std::string::npos) build_id.clear();
    stack.push_back({.module = get_module_path(frame),
                     .build_id = SystemText(build_id),
                     .offset = Address{frame.offset}});
  }
  stack.front().call = chaos::call_table[entry.call].name;
  stack.front().context = entry.context;
  if (entry.python_file != 0)
    stack.front().location = {read_text(entry.python_function), read_text(entry.python_file),
                              entry.python_line};
  return stack;
}

ChaosSite ChaosObservation::describe_site(size_t site_index, bool is_after) const {
  ChaosSite site = std::move(describe_stack(site_index).front());
  site.is_after = is_after;
  return site;
}

std::vector<chaos::DelayEntry> ChaosObservation::read_delay_log() const {
  const uint32_t count = state_.delay_count;
  std::vector entries(state_.delays, state_.delays + std::min(count, chaos::max_logged_delay_count));
  if (count > chaos::max_logged_delay_count)
    std::rotate(entries.begin(), entries.begin() + count % chaos::max_logged_delay_count, entries.end());
  std::erase_if(entries, [&](const chaos::DelayEntry& entry) {
    return entry.duration_us == 0 || !is_valid_site(entry.site_index);
  });
  return entries;
}

std::vector<ChaosObservation::IndexedDelay> ChaosObservation::list_delays(size_t max_count) const {
  constexpr size_t max_listed_visit_count = 16;
  struct Group {
    size_t delay_count = 0;
    uint32_t first_visit = UINT32_MAX;
    size_t listed_count = 0;
  };
  std::map<std::array<uint32_t, 3>, Group> groups;
  const auto get_group = [&](const chaos::DelayEntry& entry) -> Group& {
    return groups[{entry.site_index, entry.is_after,
                   entry.is_thread_specific != 0 ? entry.visit.thread_index : chaos::any_thread}];
  };
  const std::vector<chaos::DelayEntry> entries = read_delay_log();
  for (const chaos::DelayEntry& entry : entries) {
    Group& group = get_group(entry);
    ++group.delay_count;
    group.first_visit = std::min(group.first_visit, entry.visit.get_number(entry.is_thread_specific != 0));
  }
  std::vector<IndexedDelay> delays;
  for (auto entry = entries.rbegin(); entry != entries.rend() && delays.size() < max_count; ++entry) {
    Group& group = get_group(*entry);
    const bool is_merged =
        group.first_visit == 0 || (group.first_visit == 1 && group.delay_count > max_listed_visit_count);
    if (group.listed_count++ >= (is_merged ? 1 : max_listed_visit_count)) continue;
    ChaosDelay delay{describe_site(entry->site_index, entry->is_after != 0),
                     std::chrono::microseconds(entry->duration_us)};
    if (entry->is_thread_specific != 0) delay.thread_index = entry->visit.thread_index;
    if (!is_merged) delay.visit = entry->visit.get_number(delay.thread_index.has_value());
    delays.push_back({entry->site_index, std::move(delay)});
  }
  std::ranges::reverse(delays);
  return delays;
}

std::vector<std::pair<size_t, size_t>> ChaosObservation::list_inversions() const {
  std::vector<std::pair<size_t, size_t>> inversions;
  for (const chaos::InversionEntry entry : state_.inversions) {
    if (is_valid_site(entry.first_site - 1) && is_valid_site(entry.second_site - 1))
      inversions.emplace_back(entry.first_site - 1, entry.second_site - 1);
  }
  return inversions;
}

uint64_t compute_instruction_key(const ChaosSite& site) {
  return chaos::compute_instruction_key(chaos::hash_text(site.call),
                                        chaos::compute_module_key(site.build_id, site.module),
                                        to_integer(site.offset));
}

}  // namespace hangtrap::harness
