#pragma once

#include "evidence/process.hpp"

// The perturbations of a run under --chaos.
namespace hangtrap {

/// A call site, identified so that it is the same in every run and on every machine.
struct ChaosSite {
  SystemText call;
  /// The delay follows the call, as opposed to preceding it.
  bool is_after = false;
  PathText module;
  SystemText build_id;
  Address offset{};
  /// A hash of the callers, if `offset` alone does not identify the program's own line.
  std::optional<uint64_t> context;
  std::optional<SourceLocation> location;
};
BOOST_DESCRIBE_STRUCT(ChaosSite, (), (call, is_after, module, build_id, offset, context, location))

struct ChaosDelay {
  ChaosSite site;
  std::chrono::microseconds duration{};
  /// The visit of the site that was delayed, from 1; empty for every visit.
  std::optional<uint64_t> visit;
  /// The thread, by its order of creation; empty for any thread.
  std::optional<uint32_t> thread_index;
};
BOOST_DESCRIBE_STRUCT(ChaosDelay, (), (site, duration, visit, thread_index))

/// Two locks that were acquired in both orders. Each stack has its innermost frame first.
struct LockOrderInversion {
  std::vector<ChaosSite> first_stack;
  std::vector<ChaosSite> second_stack;
};
BOOST_DESCRIBE_STRUCT(LockOrderInversion, (), (first_stack, second_stack))

struct ChaosRecord {
  uint64_t seed = 0;
  std::vector<ChaosDelay> delays;
  std::chrono::microseconds injected_time{};
  /// The number of CPUs to which the run was restricted.
  std::optional<uint32_t> cpu_count;
  std::optional<uint32_t> load_thread_count;
  /// Only those that no earlier run has reported.
  std::vector<LockOrderInversion> lock_order_inversions;
};
BOOST_DESCRIBE_STRUCT(ChaosRecord, (),
                      (seed, delays, injected_time, cpu_count, load_thread_count, lock_order_inversions))

}  // namespace hangtrap
