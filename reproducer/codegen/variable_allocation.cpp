#include "reproducer/codegen/variable_allocation.hpp"

#include <set>

namespace hangtrap::reproducer {
namespace {

using std::chrono::nanoseconds;

nanoseconds get_call_end_time(const GpuCall& call) {
  return call.duration ? call.start + *call.duration : nanoseconds::max();
}

}  // namespace

VariableAllocation allocate_variables(const CallTrace& trace, const std::vector<ProgramStep>& steps,
                                      const std::vector<uint32_t>& pinned_objects) {
  std::vector<nanoseconds> last_use_times(trace.objects.size());
  for (const ProgramStep& step : steps) {
    for (const auto* ids : {&step.read_objects, &step.modified_objects, &step.created_objects}) {
      for (const uint32_t id : *ids)
        last_use_times[id] = std::max(last_use_times[id], get_call_end_time(trace.calls[step.call_index]));
    }
  }
  for (const uint32_t id : pinned_objects) last_use_times[id] = nanoseconds::max();
  struct Pool {
    std::vector<std::string> names;
    std::multimap<nanoseconds, size_t> busy;
    std::set<size_t> free;
  };
  std::map<std::pair<uint32_t, std::string>, Pool> pools;
  std::map<std::string, size_t> counts;
  VariableAllocation variables{std::vector<std::string>(trace.objects.size())};
  for (const ProgramStep& step : steps) {
    for (const uint32_t id : step.created_objects) {
      const analysis::GpuObject& object = trace.objects[id];
      std::vector<std::string>& declared =
          variables.declared[object.type == "memory" || object.type == "mapping" ? "Memory" : object.type];
      if (object.is_preexisting()) {
        variables.names[id] = fmt::format("{}[{}]", object.get_kind(), object.number);
        counts[object.get_kind()] = std::max<size_t>(counts[object.get_kind()], object.number + 1);
        declared = {fmt::format("{}[{}]", object.get_kind(), counts[object.get_kind()])};
        continue;
      }
      Pool& pool = pools[{trace.thread_indexes[step.call_index], object.type}];
      while (!pool.busy.empty() && pool.busy.begin()->first < trace.calls[step.call_index].start)
        pool.free.insert(pool.busy.extract(pool.busy.begin()).mapped());
      if (pool.free.empty()) {
        pool.free.insert(pool.names.size());
        pool.names.push_back(
            declared.emplace_back(fmt::format("{}{}", object.get_kind(), counts[object.get_kind()]++)));
      }
      const size_t name_index = pool.free.extract(pool.free.begin()).value();
      pool.busy.emplace(last_use_times[id], name_index);
      variables.names[id] = pool.names[name_index];
    }
  }
  return variables;
}

std::vector<ThreadDependency> find_thread_dependencies(const CallTrace& trace,
                                                       const std::vector<ProgramStep>& steps,
                                                       const VariableAllocation& variables) {
  struct VariableUses {
    std::vector<size_t> all;
    std::vector<size_t> changes;
  };
  // Indexed by variable, then by thread.
  std::map<std::string, std::map<uint32_t, VariableUses>> uses;
  std::map<std::pair<uint32_t, uint32_t>, size_t> synchronized_until;
  std::vector<ThreadDependency> dependencies;
  for (size_t index = 0; index < steps.size(); ++index) {
    const ProgramStep& step = steps[index];
    const GpuCall& call = trace.calls[step.call_index];
    const uint32_t thread = trace.thread_indexes[step.call_index];
    std::map<uint32_t, size_t> awaited;
    const auto add_dependencies = [&](const std::string& variable, bool changes) {
      for (const auto& [other, earlier] : uses[variable]) {
        const std::vector<size_t>& conflicting_steps = changes ? earlier.all : earlier.changes;
        const auto last =
            std::find_if(conflicting_steps.rbegin(), conflicting_steps.rend(), [&](size_t step_index) {
              return get_call_end_time(trace.calls[steps[step_index].call_index]) <= call.start;
            });
        if (other != thread && last != conflicting_steps.rend())
          awaited[other] = std::max(awaited[other], *last);
      }
    };
    const auto record_use = [&](const std::string& variable, bool changes) {
      add_dependencies(variable, changes);
      uses[variable][thread].all.push_back(index);
      if (changes) uses[variable][thread].changes.push_back(index);
    };
    record_use("the runtime", analysis::is_initialization(call));
    for (const uint32_t id : step.read_objects) record_use(variables.names[id], false);
    for (const uint32_t id : step.modified_objects) record_use(variables.names[id], true);
    for (const uint32_t id : step.created_objects) record_use(variables.names[id], true);
    // Another thread's GPU work on the object continues until a later wait that does not name the object.
    if (frees_immediately(call, trace) && !step.modified_objects.empty() &&
        uses[variables.names[step.modified_objects.back()]].size() > 1)
      add_dependencies("the runtime", true);
    for (const auto& [other, from] : awaited) {
      size_t& synchronized_index = synchronized_until[{other, thread}];
      if (from >= synchronized_index) dependencies.push_back({from, index}), synchronized_index = from + 1;
    }
  }
  return dependencies;
}

}  // namespace hangtrap::reproducer
