#pragma once

#include <map>

#include "evidence/snapshot.hpp"
#include "symbolizer/elf/build_id_index.hpp"
#include "symbolizer/elf/module_file.hpp"

namespace hangtrap::symbolizer {

/// Symbolizes stored frames from ELF files that are matched by build id.
class OfflineSymbolizer {
 public:
  /// `index` must outlive this object. Without `with_lines`, it adds only function names.
  explicit OfflineSymbolizer(const BuildIdIndex& index, bool with_lines = true)
      : index_(index), with_lines_(with_lines) {}

  /// Returns the number of frames that gained a name or a line.
  size_t symbolize_frames(Snapshot& snapshot);

 private:
  struct DebugSource {
    ModuleFile symbols;
    DwarfReader lines;
  };

  DebugSource* find_debug_source(const std::string& build_id);
  size_t symbolize_frames(Process& process);

  const BuildIdIndex& index_;
  bool with_lines_;
  std::map<std::string, DebugSource> sources_;
};

}  // namespace hangtrap::symbolizer
