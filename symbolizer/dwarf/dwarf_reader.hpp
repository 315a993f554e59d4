#pragma once

#include <elfutils/libdw.h>

#include <map>

#include "symbolizer/elf/elf_file.hpp"

namespace hangtrap::symbolizer {

struct SourceFrame {
  std::string function;
  std::string file;
  std::optional<int> line;
};

/// Reads a module's DWARF. Parses only the compilation units that contain a requested address.
class DwarfReader {
 public:
  /// `shared` is the file into which dwz has moved what several modules have in common; it may be null.
  DwarfReader(const std::shared_ptr<ElfFile>& file, const std::shared_ptr<ElfFile>& shared);

  /// Returns the inlined calls at `address`, innermost first, followed by the function that contains them.
  std::vector<SourceFrame> find_source_frames(uint64_t address);

 private:
  struct DieRange {
    uint64_t start;
    uint64_t end;
    Dwarf_Die entry;
  };
  struct DwarfHandle {
    explicit DwarfHandle(const std::shared_ptr<ElfFile>& source);
    std::shared_ptr<ElfFile> file;
    std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf;
  };
  static void add_ranges(Dwarf_Die entry, std::vector<DieRange>& ranges);
  static void add_functions(Dwarf_Die scope, bool search_all_scopes, int depth,
                            std::vector<DieRange>& ranges);
  static std::optional<Dwarf_Die> find_die(const std::vector<DieRange>& ranges, uint64_t address);
  std::optional<Dwarf_Die> find_unit(uint64_t address);
  std::optional<Dwarf_Die> find_function(Dwarf_Die unit, uint64_t address);

  DwarfHandle shared_;
  DwarfHandle main_;
  std::optional<std::vector<DieRange>> units_;
  std::map<std::pair<void*, bool>, std::vector<DieRange>> functions_;
};

}  // namespace hangtrap::symbolizer
