#include "capture/system/post_run_state_store.hpp"

#include "analysis/diagnosis/hints.hpp"
#include "evidence/json.hpp"
#include "os/files/file_io.hpp"

namespace hangtrap::capture {
namespace {

constexpr size_t max_post_run_entry_count = 2000;

}  // namespace

void PostRunStateStore::record_libraries(const std::vector<std::string>& paths, const Snapshot* snapshot,
                                         size_t configuration,
                                         std::vector<MissingEvidence>& missing_evidence) {
  const std::lock_guard lock(mutex_);
  std::vector<Module> modules = libraries_.resolve_paths(paths);
  for (size_t index = 0; snapshot != nullptr && index < snapshot->get_processes().size(); ++index) {
    for (const Module& snapshot_module : snapshot->get_processes()[index].modules) {
      if (snapshot_module.path.starts_with('/') &&
          std::ranges::count(modules, snapshot_module.path, &Module::path) == 0)
        modules.push_back(snapshot_module);
    }
  }
  state_.loaded_library_indexes.resize(std::max(state_.loaded_library_indexes.size(), configuration + 1));
  std::vector<uint32_t>& loaded = state_.loaded_library_indexes[configuration];
  const size_t previous_count = loaded.size();
  std::vector<Module> new_modules;
  for (Module& module : modules) {
    const auto found = std::ranges::find(state_.libraries, module.path, &Module::path);
    const bool is_new = found == state_.libraries.end();
    const auto index =
        static_cast<uint32_t>(found - state_.libraries.begin() + (is_new ? std::ssize(new_modules) : 0));
    if (module.path.find("/probes/libhangtrap-") != std::string::npos) continue;
    if (index >= max_post_run_entry_count) {
      add_missing_evidence(missing_evidence, {"some libraries", "a campaign lists at most 2,000"});
      continue;
    }
    if (std::ranges::count(loaded, index) == 0) loaded.push_back(index);
    if (is_new) new_modules.push_back(std::move(module));
  }
  if (loaded.size() == previous_count) return;
  libraries_.add_library_info(new_modules, 0, missing_evidence);
  std::ranges::move(new_modules, std::back_inserter(state_.libraries));
  save_state();
}

void PostRunStateStore::record_unresponsive_gpu(const UnresponsiveGpuEvent& event) {
  const std::lock_guard lock(mutex_);
  std::vector<UnresponsiveGpuEvent>& events = state_.unresponsive_gpu_events;
  if (events.size() == max_post_run_entry_count ||
      (!events.empty() && events.back().after_run == event.after_run))
    events.pop_back();
  events.push_back(event);
  save_state();
}

void PostRunStateStore::record_run_process(pid_t pid) {
  const std::lock_guard lock(mutex_);
  if (recent_processes_.size() == max_post_run_entry_count) recent_processes_.pop_front();
  recent_processes_.push_back(pid);
}

std::vector<GpuMemoryLeak> PostRunStateStore::find_new_memory_leaks(const SystemState& baseline,
                                                                    SystemState state, uint64_t after_run) {
  const std::lock_guard lock(mutex_);
  for (Device& device : state.devices) {
    std::erase_if(device.processes, [&](const GpuProcess& process) {
      return std::ranges::count(recent_processes_, process.pid) != 0;
    });
  }
  std::vector<GpuMemoryLeak> memory_leaks = analysis::find_gpu_memory_leaks(baseline, state, after_run);
  std::erase_if(memory_leaks, [&](const GpuMemoryLeak& leak) {
    return std::ranges::any_of(state_.memory_leaks, [&](const GpuMemoryLeak& recorded_leak) {
      return recorded_leak.pci == leak.pci && leak.bytes < 2 * recorded_leak.bytes;
    });
  });
  return memory_leaks;
}

void PostRunStateStore::record_gpu_check(const std::vector<DriverDump>& dumps,
                                         const std::vector<GpuMemoryLeak>& memory_leaks) {
  const std::lock_guard lock(mutex_);
  add_dumps(state_.dumps, dumps);
  state_.memory_leaks.insert(state_.memory_leaks.end(), memory_leaks.begin(), memory_leaks.end());
  save_state();
}

void PostRunStateStore::save_state() {
  writer_.submit([file = path_, text = to_json_line(state_)] {
    try {
      os::replace_file(file, text);
    } catch (const std::system_error&) {
      // The run's own evidence has priority, and storing it will report the error.
    }
  });
  writer_.wait_until_idle();
}

}  // namespace hangtrap::capture
