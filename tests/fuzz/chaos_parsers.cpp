#include "tests/fuzz/chaos_parsers.hpp"

#include <cstring>
#include <memory>

#include "harness/chaos/chaos_observation.hpp"

namespace hangtrap::fuzz {
namespace {

namespace chaos = probes::chaos;

/// The parts of the shared state that an input fills.
struct ChaosStateInput {
  uint32_t site_count;
  uint32_t delay_count;
  chaos::InversionEntry inversion;
  chaos::ModuleEntry module;
  chaos::DelayEntry delays[2];
  chaos::SiteEntry sites[2];
  char text[16];
};

bool check_chaos_state(std::string_view bytes) {
  ChaosStateInput input{};
  bytes.copy(reinterpret_cast<char*>(&input), sizeof input);
  static const auto state = std::make_unique<chaos::SharedState>();
  state->site_count = input.site_count;
  state->delay_count = input.delay_count;
  state->inversions[0] = input.inversion;
  state->modules[0] = input.module;
  std::ranges::copy(input.delays, state->delays);
  std::ranges::copy(input.sites, state->sites);
  std::ranges::copy(input.text, state->text);
  const harness::ChaosObservation observation(*state);
  const auto delays = observation.list_delays(1);
  require_property(delays.size() <= 1, "the number of delays is bounded");
  for (const auto& [site_index, delay] : delays)
    require_property(!delay.site.call.empty() && is_terminal_safe(delay.site.build_id),
                     "system text is hangtrap's own");
  for (const auto& [first, second] : observation.list_inversions())
    require_property(
        !observation.describe_stack(first).empty() && !observation.describe_stack(second).empty(),
        "an inversion has two stacks");
  return !delays.empty();
}

SeedInputs make_chaos_state_seeds() {
  return {pack_bytes(
      ChaosStateInput{2,
                      2,
                      {1, 2},
                      {1, 1, 5},
                      {{0, {1, 0, 1}, 0, 0, 100}, {1, {2, 3, 1}, 1, 1, 100}},
                      {{.key = 1, .frame_count = 1}, {.key = 2, .frame_count = 2, .python_file = 1}},
                      "\0/ab\0c0ffee"})};
}

}  // namespace

FuzzTarget get_chaos_state_parser() {
  return {"chaos-state", check_chaos_state, make_chaos_state_seeds, 1000};
}

}  // namespace hangtrap::fuzz
