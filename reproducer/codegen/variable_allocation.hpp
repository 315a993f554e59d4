#pragma once

#include "reproducer/step_planner.hpp"

namespace hangtrap::reproducer {

/// A variable is reused after the last use of its object, so that loop iterations have identical text.
struct VariableAllocation {
  /// The variable name of each object; empty for one that is not created.
  std::vector<std::string> names;
  /// The declared variables, by C type.
  std::map<std::string, std::vector<std::string>> declared;
};

/// The variables of `pinned_objects` are never reused.
VariableAllocation allocate_variables(const CallTrace& trace, const std::vector<ProgramStep>& steps,
                                      const std::vector<uint32_t>& pinned_objects);

/// Step `to` must not start before step `from` of another thread has ended. Both are step indexes.
struct ThreadDependency {
  size_t from;
  size_t to;
};

/// Calls that overlapped in the recording may still race. The dependencies between two threads are in order.
std::vector<ThreadDependency> find_thread_dependencies(const CallTrace& trace,
                                                       const std::vector<ProgramStep>& steps,
                                                       const VariableAllocation& variables);

}  // namespace hangtrap::reproducer
