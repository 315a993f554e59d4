#include "symbolizer/elf/address_space.hpp"

namespace hangtrap::symbolizer {

AddressSpace::AddressSpace(const ProcessImage& process, ModuleCache& cache)
    : process_(process), cache_(cache), memory_(process) {
  for (const os::Mapping& mapping : process.maps) {
    if (!mapping.is_file_backed_code() && mapping.path != "[vdso]") continue;
    // mprotect can split a module's code into several mappings.
    const os::Mapping* previous = modules_.empty() ? nullptr : modules_.back().code;
    if (previous == nullptr || previous->path != mapping.path ||
        previous->start - previous->file_offset != mapping.start - mapping.file_offset) {
      modules_.push_back({.description = {mapping.path, {}, mapping.deleted},
                          .code = &mapping,
                          .index = static_cast<uint32_t>(modules_.size())});
    }
    module_indexes_[&mapping] = modules_.back().index;
  }
}

void AddressSpace::read_module_headers(LoadedModule& module) {
  if (module.headers) return;
  module.headers = read_mapped_headers(memory_, process_.maps, *module.code);
  if (!module.headers) return;
  module.bias = module.headers->bias;
  module.description.build_id = SystemText(module.headers->build_id);
}

LoadedModule& AddressSpace::open_module(LoadedModule& module) {
  if (std::exchange(module.load_attempted, true)) return module;
  read_module_headers(module);
  std::shared_ptr<ModuleFile>& cached =
      cache_[fmt::format("{}\n{}\n{}", module.code->path, module.code->inode, module.description.build_id)];
  if (!cached || !cached->get_elf()->is_unchanged())
    cached = load_module(process_, *module.code, module.headers);
  if (cached && !module.headers) {
    module.bias = compute_load_bias(*cached->get_elf(), *module.code);
    module.description.build_id = SystemText(cached->get_elf()->get_build_id());
  }
  if (module.bias) module.file = cached;
  return module;
}

LoadedModule* AddressSpace::find_module_by_code(uint64_t code_address) {
  const auto found = module_indexes_.find(os::find_mapping(process_.maps, code_address));
  return found != module_indexes_.end() ? &open_module(modules_[found->second]) : nullptr;
}

LoadedModule* AddressSpace::find_module_by_data(uint64_t data_address) {
  const auto found = std::ranges::find_if(modules_, [&](const LoadedModule& module) {
    return module.file && module.file->get_elf()->contains_address(data_address - *module.bias);
  });
  return found != modules_.end() ? &*found : nullptr;
}

bool AddressSpace::is_code(uint64_t address) const {
  const os::Mapping* mapping = os::find_mapping(process_.maps, address);
  return mapping != nullptr && mapping->executable;
}

std::optional<CodeRange> AddressSpace::find_function(uint64_t address) {
  const LoadedModule* module = find_module_by_code(address);
  if (module == nullptr || !module->file) return std::nullopt;
  const uint64_t bias = *module->bias;
  const auto range = module->file->find_function(address - bias);
  if (!range) return std::nullopt;
  return CodeRange{range->start + bias, range->end + bias, range->fde_address + bias};
}

std::string AddressSpace::read_code(uint64_t address, size_t size) {
  const LoadedModule* module = find_module_by_code(address);
  if (module == nullptr || !module->file) return is_code(address) ? memory_.read_bytes(address, size) : "";
  return std::string(module->file->get_elf()->get_bytes_at(address - *module->bias).substr(0, size));
}

}  // namespace hangtrap::symbolizer
