#include "symbolizer/unwind/unwound_process.hpp"

#include <boost/container_hash/hash.hpp>
#include <set>

#include "os/files/file_io.hpp"
#include "os/text_fields.hpp"
#include "symbolizer/core/core_memory.hpp"
#include "symbolizer/unwind/unwinder.hpp"

namespace hangtrap::symbolizer {
namespace {

class CodeLocationTable {
 public:
  CodeLocationTable(AddressSpace& space, CallSiteAnalyzer& call_sites)
      : space_(space), call_sites_(call_sites) {}

  std::vector<uint32_t> add_stack(const std::vector<UnwindStep>& steps, bool may_spin) {
    constexpr size_t max_spin_depth = 8;
    std::vector<uint32_t> indexes;
    indexes.reserve(steps.size());
    for (size_t depth = 0; depth < steps.size(); ++depth) {
      const UnwindStep& step = steps[depth];
      if (depth > 0 && !step.is_exact) {
        const auto [api, is_new] =
            tail_called_apis_.try_emplace({step.pc, steps[depth - 1].get_lookup_address()});
        if (is_new)
          api->second = call_sites_.find_tail_called_api(step.pc, steps[depth - 1].get_lookup_address());
        if (api->second) indexes.push_back(intern_step({*api->second, true, FrameOrigin::inferred}));
      }
      indexes.push_back(intern_step(step));
      if (may_spin && depth < max_spin_depth && spin_checked_indexes_.insert(indexes.back()).second) {
        detect_spin(step, locations_[indexes.back()].frame);
      }
    }
    return indexes;
  }

  std::vector<CodeLocation> take_symbolized_locations() && {
    std::map<uint32_t, std::vector<uint64_t>> addresses_by_module;
    for (const CodeLocation& location : locations_) {
      if (location.lookup_address)
        addresses_by_module[*location.frame.module].push_back(*location.lookup_address);
    }
    for (auto& [module, addresses] : addresses_by_module)
      space_.get_modules()[module].file->prepare_symbols(std::move(addresses));
    for (CodeLocation& location : locations_) {
      if (!location.lookup_address) continue;
      const Symbol& symbol =
          space_.get_modules()[*location.frame.module].file->get_symbol(*location.lookup_address);
      location.frame.function = symbol.name;
      location.frame.symbol_source = symbol.source;
      if (!location.frame.function_offset && symbol.source != SymbolSource::none)
        location.frame.function_offset = Address{symbol.start};
    }
    return std::move(locations_);
  }

 private:
  template <class Key, class Value>
  using HashMap = std::unordered_map<Key, Value, boost::hash<Key>>;

  uint32_t intern_step(const UnwindStep& step) {
    const auto [entry, is_new] =
        indexes_.try_emplace({step.pc, step.is_exact, step.origin}, locations_.size());
    if (is_new) locations_.push_back(make_location(step));
    return entry->second;
  }

  CodeLocation make_location(const UnwindStep& step) {
    CodeLocation location{{.origin = step.origin, .pc = Address{step.pc}}};
    const LoadedModule* module = space_.find_module_by_code(step.get_lookup_address());
    if (module == nullptr) return location;
    location.frame.module = module->index;
    if (module->bias) location.frame.offset = Address{step.pc - *module->bias};
    if (module->file) location.lookup_address = step.get_lookup_address() - *module->bias;
    if (const auto function = space_.find_function(step.get_lookup_address())) {
      location.frame.function_offset = Address{function->start - *module->bias};
    }
    return location;
  }

  void detect_spin(const UnwindStep& step, Frame& frame) {
    const auto function = space_.find_function(step.get_lookup_address());
    if (!function) return;
    const std::string code =
        space_.read_code(function->start, std::min(function->end - function->start, 64 * os::KiB));
    frame.at_pause = step.is_exact && is_at_pause(code, step.pc - function->start);
    frame.in_loop = is_in_loop(code, step.get_lookup_address() - function->start);
  }

  AddressSpace& space_;
  CallSiteAnalyzer& call_sites_;
  std::vector<CodeLocation> locations_;
  std::set<uint32_t> spin_checked_indexes_;
  HashMap<std::tuple<uint64_t, bool, FrameOrigin>, uint32_t> indexes_;
  HashMap<std::pair<uint64_t, uint64_t>, std::optional<uint64_t>> tail_called_apis_;
};

/// _asyncio is either an extension module or built into `interpreter`.
uint64_t find_asyncio_section(AddressSpace& space, const LoadedModule& interpreter) {
  for (LoadedModule& module : space.get_modules()) {
    if (&module != &interpreter && !os::get_file_name(module.description.path).starts_with("_asyncio."))
      continue;
    if (!space.open_module(module).file) continue;
    if (const ElfSection* section = module.file->get_elf()->find_section(".AsyncioDebug"))
      return *module.bias + section->header.sh_addr;
  }
  return 0;
}

void add_python_stacks(AddressSpace& space, const UnwindRequest& request, UnwoundProcess& result) {
  const auto loop = std::ranges::find_if(result.locations, [](const CodeLocation& location) {
    return location.frame.function.starts_with("_PyEval_EvalFrame");
  });
  if (loop == result.locations.end()) return;
  const LoadedModule& interpreter = space.get_modules()[*loop->frame.module];
  PythonRequest python_request{
      .with_references = request.with_python_references,
      .find_asyncio_section = [&] { return find_asyncio_section(space, interpreter); }};
  for (size_t index = 0; index < request.threads.size(); ++index) {
    const ThreadImage& thread = request.threads[index];
    if (thread.futex_address != 0) python_request.futex_addresses[thread.inner_tid] = thread.futex_address;
    if (std::ranges::any_of(result.threads[index].locations, [&](uint32_t location) {
          return result.locations[location].frame.function.starts_with("take_gil");
        }))
      python_request.gil_waiters.push_back(thread.inner_tid);
  }
  PythonStacks stacks = read_python_stacks(space.get_memory(), interpreter, python_request);
  if (stacks.error != nullptr) result.missing_evidence.push_back({"Python frames", stacks.error});
  std::ranges::move(stacks.missing_evidence, std::back_inserter(result.missing_evidence));
  for (size_t index = 0; index < request.threads.size(); ++index) {
    const pid_t tid = request.threads[index].inner_tid;
    result.threads[index].python = std::move(stacks.threads[tid]);
    result.threads[index].python_state = std::move(stacks.thread_states[tid]);
  }
  result.tasks = std::move(stacks.tasks);
}

std::string get_variable_name(AddressSpace& space, uint64_t address) {
  const LoadedModule* module = space.find_module_by_data(address);
  if (module == nullptr) return {};
  const Symbol& symbol = module->file->get_symbol(address - *module->bias);
  const uint64_t offset = address - *module->bias - symbol.start;
  return symbol.name.empty() || offset == 0 ? symbol.name : fmt::format("{}+{}", symbol.name, offset);
}

}  // namespace

UnwoundProcess unwind_process(const ProcessImage& process, const UnwindRequest& request, ModuleCache& cache) {
  AddressSpace space(process, cache);
  CallSiteAnalyzer call_sites(space);
  Unwinder unwinder(space, call_sites);
  CodeLocationTable locations(space, call_sites);
  UnwoundProcess result;
  for (const ThreadImage& thread : request.threads) {
    const UnwoundStack stack = unwinder.unwind_thread(thread);
    result.threads.push_back({locations.add_stack(stack.steps, thread.may_spin),
                              {},
                              stack.end_reason,
                              stack.is_uncertain,
                              {},
                              stack.recovered_frame_pointer});
  }
  result.locations = std::move(locations).take_symbolized_locations();
  add_python_stacks(space, request, result);
  for (const uint64_t address : request.variables)
    result.variable_names[address] = get_variable_name(space, address);

  const auto core = get_core_memory(process.memory);
  for (LoadedModule& module : space.get_modules()) {
    if (request.all_build_ids) space.read_module_headers(module);
    const ModuleMatch* match =
        core && module.load_attempted ? core->find_module_file(module.code->start) : nullptr;
    if (match != nullptr && match->problem != nullptr) {
      result.missing_evidence.push_back({.item = match->file && !match->is_only_for_unwinding
                                                     ? "verified function names"
                                                     : "function names",
                                         .reason = match->problem,
                                         .location = module.description.path});
    } else if (module.load_attempted && !module.file && module.headers) {
      result.missing_evidence.push_back({.item = "function names",
                                         .reason = "the module could not be read",
                                         .location = module.description.path});
    }
    result.modules.push_back(module.description);
    result.files.push_back(module.file);
  }
  return result;
}

}  // namespace hangtrap::symbolizer
