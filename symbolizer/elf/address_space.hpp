#pragma once

#include "symbolizer/elf/module_loading.hpp"

namespace hangtrap::symbolizer {

/// Module files by identity, shared by all processes and snapshots.
using ModuleCache = std::map<std::string, std::shared_ptr<ModuleFile>>;

struct LoadedModule {
  Module description;
  const os::Mapping* code = nullptr;
  std::optional<MappedHeaders> headers;
  /// The run-time address minus the link-time address.
  std::optional<uint64_t> bias;
  /// Null until it is needed, or if it cannot be loaded.
  std::shared_ptr<ModuleFile> file;
  bool load_attempted = false;
  uint32_t index = 0;
};

/// Looks up a process's code by run-time address. Modules are opened lazily.
class AddressSpace {
 public:
  AddressSpace(const ProcessImage& process, ModuleCache& cache);

  MemoryPageCache& get_memory() { return memory_; }
  const std::vector<os::Mapping>& get_maps() const { return process_.maps; }
  std::vector<LoadedModule>& get_modules() { return modules_; }

  /// Reads the headers of `module` from memory, for its build id and bias.
  void read_module_headers(LoadedModule& module);
  LoadedModule& open_module(LoadedModule& module);
  /// Returns null outside any module's code, as in JIT-compiled code.
  LoadedModule* find_module_by_code(uint64_t code_address);
  /// Searches only the modules that have been opened.
  LoadedModule* find_module_by_data(uint64_t data_address);

  bool is_code(uint64_t address) const;
  std::optional<CodeRange> find_function(uint64_t address);
  std::string read_code(uint64_t address, size_t size);

 private:
  const ProcessImage& process_;
  ModuleCache& cache_;
  MemoryPageCache memory_;
  std::vector<LoadedModule> modules_;
  std::map<const os::Mapping*, uint32_t> module_indexes_;
};

}  // namespace hangtrap::symbolizer
