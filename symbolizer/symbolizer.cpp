#include "symbolizer/symbolizer.hpp"

#include "os/concurrency/abandonable_work.hpp"
#include "os/concurrency/launch_policy.hpp"
#include "os/text_fields.hpp"
#include "symbolizer/core/core_memory.hpp"
#include "symbolizer/frame_table.hpp"
#include "symbolizer/reference_finder.hpp"

namespace hangtrap::symbolizer {
namespace {

constexpr Duration unwind_timeout = 5s;
constexpr Duration debug_info_timeout = 30s;
constexpr size_t max_loaded_module_count = 128;
constexpr size_t min_preload_thread_count = 200;

const char* get_truncation_reason(const UnwoundThread& thread) {
  if (thread.locations.empty()) return nullptr;
  switch (thread.end_reason) {
    case WalkResult::EndReason::root:
      return nullptr;
    case WalkResult::EndReason::unknown_register:
      return "unwinding needs a register that can be read only by stopping the thread";
    case WalkResult::EndReason::no_table:
      return "the caller of code without unwind tables could not be found";
    case WalkResult::EndReason::unreadable:
      return "the stack is damaged or could not be read";
    case WalkResult::EndReason::limit:
      return "the stack is deeper than 50,000 frames";
  }
  return nullptr;
}

std::string get_root_directory(const ProcessImage& process) {
  const auto core = get_core_memory(process.memory);
  return core ? core->get_sysroot() : os::make_proc_path(process.live_thread, "root");
}

}  // namespace

struct Symbolizer::Cache {
  /// Replaced after a timeout, because the abandoned work still uses the old cache.
  std::shared_ptr<ModuleCache> modules = std::make_shared<ModuleCache>();
  /// Null for a module whose debug information has timed out before.
  std::map<std::shared_ptr<ModuleFile>, std::shared_ptr<ModuleDebugInfo>> debug_info;

  std::optional<UnwoundProcess> unwind_with_timeout(const ProcessImage& process,
                                                    const std::shared_ptr<UnwindRequest>& request) {
    auto result = os::run_with_timeout(
        unwind_timeout + 1ms * request->threads.size(),
        [process, request, cache = modules] { return unwind_process(process, *request, *cache); });
    if (!result) modules = std::make_shared<ModuleCache>();
    return result;
  }

  /// Preloads the debug information that two of the threads need, while all of them are being unwound.
  std::future<void> preload_debug_info(const ProcessImage& process, const std::vector<ThreadImage>& threads,
                                       const SymbolizerOptions& options) {
    if (threads.size() < min_preload_thread_count) return {};
    auto unwound_sample = unwind_with_timeout(
        process, std::make_shared<UnwindRequest>(UnwindRequest{{threads.front(), threads.back()}}));
    if (!unwound_sample) return {};
    return std::async(os::async_or_deferred, [this, sample = std::move(*unwound_sample),
                                              root = get_root_directory(process), options] {
      std::vector<MissingEvidence> ignored_missing_evidence;
      look_up_debug_info(sample, root, options, ignored_missing_evidence);
    });
  }

  std::map<uint32_t, AddressInfoMap> look_up_debug_info(const UnwoundProcess& process,
                                                        const std::string& root,
                                                        const SymbolizerOptions& options,
                                                        std::vector<MissingEvidence>& missing_evidence);
};

std::map<uint32_t, AddressInfoMap> Symbolizer::Cache::look_up_debug_info(
    const UnwoundProcess& process, const std::string& root, const SymbolizerOptions& options,
    std::vector<MissingEvidence>& missing_evidence) {
  struct Job {
    std::shared_ptr<ModuleDebugInfo> info;
    std::vector<uint32_t> modules;
    std::map<uint64_t, SymbolQuery> queries;
  };
  // By file, since a library can be loaded twice.
  std::map<std::shared_ptr<ModuleFile>, Job> by_file;
  for (const CodeLocation& location : process.locations) {
    if (!location.lookup_address ||
        (!options.with_lines && location.frame.symbol_source != SymbolSource::none))
      continue;
    Job& job = by_file[process.files[*location.frame.module]];
    if (std::ranges::count(job.modules, *location.frame.module) == 0)
      job.modules.push_back(*location.frame.module);
    SymbolQuery& query = job.queries[*location.lookup_address] = {*location.lookup_address};
    if (location.frame.function_offset) query.function_start = to_integer(*location.frame.function_offset);
  }
  std::vector<Job> jobs;
  for (auto& [file, job] : by_file) {
    const Module& module = process.modules[job.modules.front()];
    const DebugFileSearch search{module.path, module.build_id, {root, ""}, options.use_debuginfod};
    job.info = debug_info.try_emplace(file, std::make_shared<ModuleDebugInfo>(file->get_elf(), search))
                   .first->second;
    jobs.push_back(std::move(job));
  }

  const os::WorkerLimits limits{debug_info_timeout, options.use_debuginfod ? jobs.size() : 8, 1};
  const auto found = os::map_with_timeout(jobs.size(), limits, [jobs, options](size_t index) {
    std::vector<SymbolQuery> queries;
    for (const auto& entry : jobs[index].queries) queries.push_back(entry.second);
    return jobs[index].info ? jobs[index].info->look_up_addresses(queries, options.with_lines)
                            : AddressInfoMap();
  });

  std::map<uint32_t, AddressInfoMap> address_infos;
  for (size_t index = 0; index < jobs.size(); ++index) {
    const uint32_t first = jobs[index].modules.front();
    if (!found[index] || !jobs[index].info) {
      debug_info[process.files[first]] = nullptr;
      missing_evidence.push_back({.item = "debug information",
                                  .reason = "it did not load within 30 s",
                                  .location = process.modules[first].path});
      continue;
    }
    if (const auto missing_item = jobs[index].info->get_missing_evidence())
      missing_evidence.push_back(*missing_item);
    for (const uint32_t module : jobs[index].modules) address_infos[module] = *found[index];
  }
  return address_infos;
}

Symbolizer::Symbolizer(SymbolizerOptions options) : options_(options), cache_(std::make_unique<Cache>()) {}
Symbolizer::~Symbolizer() = default;

SymbolizedStacks Symbolizer::symbolize_stacks(const ProcessImage& process, std::vector<ThreadImage> threads,
                                              const std::vector<uint64_t>& variables,
                                              bool with_python_references) {
  SymbolizedStacks symbolized;
  symbolized.stacks.resize(threads.size());
  symbolized.variable_names.resize(variables.size());
  // Runtimes that compile kernels load new modules throughout a session.
  if (cache_->modules->size() > max_loaded_module_count ||
      cache_->debug_info.size() > max_loaded_module_count)
    *cache_ = {};
  const std::future<void> preload = cache_->preload_debug_info(process, threads, options_);
  const auto request = std::make_shared<UnwindRequest>(
      UnwindRequest{std::move(threads), variables, options_.all_build_ids, with_python_references});
  auto unwound = cache_->unwind_with_timeout(process, request);
  if (!unwound && process.memory) {
    symbolized.missing_evidence.push_back({"memory outside the stacks", "reading it blocked"});
    unwound = cache_->unwind_with_timeout({process.live_thread, process.maps, nullptr}, request);
  }
  if (!unwound) {
    symbolized.missing_evidence.push_back(
        {"stacks", "the file system that contains the program did not respond"});
    return symbolized;
  }
  symbolized.missing_evidence.insert(symbolized.missing_evidence.end(), unwound->missing_evidence.begin(),
                                     unwound->missing_evidence.end());

  if (preload.valid()) preload.wait();
  FrameTable table(*unwound, cache_->look_up_debug_info(*unwound, get_root_directory(process), options_,
                                                        symbolized.missing_evidence));
  std::ranges::transform(unwound->threads, symbolized.stacks.begin(), [&](const UnwoundThread& thread) {
    return SymbolizedStack{table.build_stack(thread), thread.is_uncertain, get_truncation_reason(thread),
                           thread.python_state, thread.recovered_frame_pointer};
  });
  for (PythonTask& task : unwound->tasks) {
    for (const Frame& frame : task.frames) task.task.stack.push_back(table.intern_python_frame(frame));
    symbolized.tasks.push_back(std::move(task.task));
  }
  std::ranges::transform(variables, symbolized.variable_names.begin(),
                         [&](uint64_t address) { return unwound->variable_names[address]; });
  symbolized.frames = std::move(table).take_frames();
  symbolized.modules = std::move(unwound->modules);
  return symbolized;
}

std::vector<uint64_t> Symbolizer::find_variables(const ProcessImage& process,
                                                 const std::vector<std::string>& names) {
  const auto found = os::run_with_timeout(unwind_timeout, [process, names, cache = cache_->modules] {
    AddressSpace space(process, *cache);
    std::vector<uint64_t> addresses(names.size());
    // The executable comes first: if it refers to a library's variable, its copy relocation is the instance
    // in use.
    for (LoadedModule& module : space.get_modules()) {
      const std::string_view name = os::get_file_name(module.description.path);
      const bool candidate = module.index == 0 || name.starts_with("libc.so") || name.starts_with("libc-") ||
                             name.starts_with("libstdc++.so") || name.starts_with("libpython3") ||
                             name.starts_with("libCatch2") || name.starts_with("libhangtrap-crash") ||
                             name.starts_with("libhsa-runtime64") || name.starts_with("libhangtrap-mpi");
      if (!candidate || !space.open_module(module).file) continue;
      for (size_t index = 0; index < names.size(); ++index) {
        const auto address =
            addresses[index] == 0 ? module.file->find_symbol_address(names[index]) : std::nullopt;
        if (address) addresses[index] = *module.bias + *address;
      }
    }
    return addresses;
  });
  if (!found) *cache_ = {};
  return found.value_or(std::vector<uint64_t>(names.size()));
}

std::vector<ObjectReferences> Symbolizer::find_references(const ProcessImage& process,
                                                          const ReferenceQuery& query) {
  auto found = os::run_with_timeout(unwind_timeout, [process, query, cache = cache_->modules] {
    AddressSpace space(process, *cache);
    return symbolizer::find_references(space, query);
  });
  if (!found) *cache_ = {};
  return std::move(found).value_or(std::vector<ObjectReferences>());
}

}  // namespace hangtrap::symbolizer
