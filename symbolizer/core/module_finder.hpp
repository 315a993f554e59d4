#pragma once

#include <mutex>

#include "evidence/units.hpp"
#include "os/process/procfs.hpp"
#include "symbolizer/elf/build_id_index.hpp"
#include "symbolizer/elf/elf_file.hpp"

namespace hangtrap::symbolizer {

/// What a core shows of one mapped file.
struct CoreModule {
  /// Not empty. All have the same path.
  std::vector<os::Mapping> mappings;
  /// These two are empty if the core does not have them.
  std::string first_page;
  std::string build_id;
};

struct ModuleMatch {
  /// Null if no file matches.
  std::shared_ptr<ElfFile> file;
  std::string path;
  std::vector<Elf64_Phdr> segments;
  /// Why `file` is null, or is not certain to be the file that was mapped; otherwise null.
  const char* problem = nullptr;
  /// Too little is known of the mapped file to take names from `file`.
  bool is_only_for_unwinding = false;
};

/// Returns the run-time address minus the link-time address, given the program headers of `module`.
uint64_t compute_module_bias(const CoreModule& module, const std::vector<Elf64_Phdr>& segments);

/// Finds the files that the processes of some cores had mapped. Thread-safe. Calls can block on a file
/// system.
class ModuleFinder {
 public:
  /// `sysroot` can be empty. Throws if one of `debug_directories` is not a directory.
  ModuleFinder(std::string sysroot, const std::vector<std::string>& debug_directories)
      : sysroot_(std::move(sysroot)), index_(debug_directories) {}

  /// Searches below the sysroot, at the module's path, and in the debug directories. `dump_time` is when the
  /// core was written.
  ModuleMatch find_module(const CoreModule& module, Timestamp dump_time) const;
  /// For a file that has no identity in the core. Returns its path below the sysroot, or else `path` unless
  /// it was modified after `dump_time`, or else "".
  std::string find_unmodified_file(const std::string& path, Timestamp dump_time) const;

  const std::string& get_sysroot() const { return sysroot_; }
  const BuildIdIndex& get_index() const { return index_; }

 private:
  std::shared_ptr<ElfFile> open_cached_file(const std::string& path) const;

  std::string sysroot_;
  BuildIdIndex index_;
  mutable std::mutex mutex_;
  /// The ranks of a job map the same files.
  mutable std::map<std::string, std::shared_ptr<ElfFile>> files_;
};

}  // namespace hangtrap::symbolizer
