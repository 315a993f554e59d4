#pragma once

#include <map>

#include "symbolizer/dwarf/debug_files.hpp"
#include "symbolizer/dwarf/dwarf_reader.hpp"
#include "symbolizer/elf/symbol_table.hpp"
#include "symbolizer/unwind/unwind_table.hpp"

namespace hangtrap::symbolizer {

/// A module's own symbols and unwind table, cached across snapshots. Addresses are link-time addresses.
class ModuleFile {
 public:
  /// `bias` is for a file rebuilt from a process's memory.
  ModuleFile(std::shared_ptr<ElfFile> file, uint64_t bias);

  const std::shared_ptr<ElfFile>& get_elf() const { return file_; }
  std::optional<CodeRange> find_function(uint64_t address) const {
    return unwind_table_.find_code_range(address);
  }
  std::optional<uint64_t> find_symbol_address(std::string_view name);

  /// Resolves all `addresses` in one pass over the symbol tables. Call it before get_symbol to avoid a pass
  /// for each address.
  void prepare_symbols(std::vector<uint64_t> addresses);
  const Symbol& get_symbol(uint64_t address);

 private:
  std::shared_ptr<ElfFile> file_;
  UnwindTable unwind_table_;
  SymbolTable dynsym_;
  SymbolTable symtab_;
  std::map<uint64_t, Symbol> symbols_;
  std::map<std::string, std::optional<uint64_t>, std::less<>> addresses_;
};

/// The symbols and source lines from a module's debug files.
class ModuleDebugInfo {
 public:
  struct AddressInfo {
    Symbol symbol;
    std::vector<SourceFrame> source_frames;
  };

  ModuleDebugInfo(std::shared_ptr<ElfFile> module, DebugFileSearch search)
      : module_(std::move(module)), search_(std::move(search)) {}

  /// `queries` must be sorted by address. The first call opens the files, and can be slow.
  std::map<uint64_t, AddressInfo> look_up_addresses(const std::vector<SymbolQuery>& queries, bool with_lines);
  std::optional<MissingEvidence> get_missing_evidence() const {
    return files_ ? files_->missing_evidence : std::nullopt;
  }

 private:
  std::shared_ptr<ElfFile> module_;
  DebugFileSearch search_;
  std::optional<DebugFiles> files_;
  std::shared_ptr<ElfFile> mini_debug_info_;
  std::optional<DwarfReader> dwarf_reader_;
  std::map<uint64_t, AddressInfo> address_infos_;
};

}  // namespace hangtrap::symbolizer
