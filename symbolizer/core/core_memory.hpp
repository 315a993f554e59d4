#pragma once

#include <deque>

#include "os/files/file_descriptor.hpp"
#include "os/process/process_memory.hpp"
#include "symbolizer/core/core_contents.hpp"
#include "symbolizer/core/module_finder.hpp"

namespace hangtrap::symbolizer {

/// The address space in a core file. A core omits read-only code and constants, which are read from the
/// matching module files instead. Nothing is cached, and any call can block on a file system.
class CoreMemory final : public os::ProcessMemory {
 public:
  /// `dump_time` is when the core was written. Throws as parse_core_contents does.
  CoreMemory(os::FileDescriptor file, Timestamp dump_time, std::shared_ptr<const ModuleFinder> finder);

  os::Result<size_t> read_into(uint64_t address, std::span<char> buffer) const override;

  const CoreContents& get_contents() const { return contents_; }
  /// Sorted and disjoint. The inode of a file is a hash that distinguishes it from other versions.
  const std::vector<os::Mapping>& get_maps() const { return maps_; }
  const std::string& get_sysroot() const { return finder_->get_sysroot(); }

  /// Returns the addresses of the pages from the page-aligned `start` to `end` that the core itself stores.
  std::vector<uint64_t> list_stored_pages(uint64_t start, uint64_t end) const;
  /// Returns the file that is mapped at `address`, or null if the mapping has no file.
  const ModuleMatch* find_module_file(uint64_t address) const;
  /// Returns where this machine has the file that the process knew as `path`, or "" if it is missing or has
  /// changed.
  std::string resolve_path(const std::string& path) const;

 private:
  struct ModuleState {
    CoreModule module;
    mutable std::once_flag is_searched;
    mutable ModuleMatch match;
  };

  void build_maps();
  void group_modules();
  void read_module_identity(CoreModule& module) const;
  void complete_file_mappings();
  const ModuleState* find_module_state(uint64_t address) const;
  const CoreSegment* find_segment(uint64_t address) const;
  /// These return the number of bytes that they copied from one segment or mapping.
  size_t read_from_core(uint64_t address, std::span<char> buffer) const;
  size_t read_from_module(uint64_t address, std::span<char> buffer) const;

  os::FileDescriptor file_;
  Timestamp dump_time_;
  std::shared_ptr<const ModuleFinder> finder_;
  CoreContents contents_;
  std::vector<os::Mapping> maps_;
  std::deque<ModuleState> modules_;
  /// By the start address of each file mapping.
  std::map<uint64_t, const ModuleState*> modules_by_mapping_;
};

/// Returns null unless `memory` is that of a core file.
inline std::shared_ptr<const CoreMemory> get_core_memory(
    const std::shared_ptr<const os::ProcessMemory>& memory) {
  return std::dynamic_pointer_cast<const CoreMemory>(memory);
}

}  // namespace hangtrap::symbolizer
