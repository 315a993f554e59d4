#pragma once

#include "evidence/missing_evidence.hpp"
#include "symbolizer/elf/elf_file.hpp"

namespace hangtrap::symbolizer {

struct DebugFileSearch {
  std::string module_path;
  std::string build_id;
  /// The target's root directory, then hangtrap's.
  std::vector<std::string> roots;
  bool use_debuginfod = false;
};

struct DebugFiles {
  /// The file with the module's DWARF or full symbol table: the module itself, a separate file, or null.
  std::shared_ptr<ElfFile> main;
  std::shared_ptr<ElfFile> shared;
  std::optional<MissingEvidence> missing_evidence;
};

/// Searches the same paths as gdb, with a timeout. Never returns a file of another build.
DebugFiles find_debug_files(const std::shared_ptr<ElfFile>& module, const DebugFileSearch& search);

}  // namespace hangtrap::symbolizer
