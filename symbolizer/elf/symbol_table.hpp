#pragma once

#include "evidence/process.hpp"
#include "symbolizer/elf/elf_file.hpp"

namespace hangtrap::symbolizer {

struct Symbol {
  std::string name;
  uint64_t start = 0;
  SymbolSource source = SymbolSource::none;
};

struct SymbolQuery {
  uint64_t address = 0;
  /// From the unwind table. A symbol without a size names an address only if it starts there.
  std::optional<uint64_t> function_start;
};

/// Valid for the lifetime of its ElfFile.
class SymbolTable {
 public:
  /// From the dynamic segment, which a stripped file and a memory image both have.
  /// In a memory image the loader has added `bias` to its addresses.
  static SymbolTable from_dynamic_segment(const ElfFile& file, uint64_t bias);
  static SymbolTable from_symtab(const ElfFile& file, SymbolSource source);

  /// Fills in the elements of `found` that have no name yet, in one pass over the table. `queries` must be
  /// sorted by address. An address outside every symbol gets no name.
  void resolve_symbols(std::span<const SymbolQuery> queries, std::span<Symbol> found) const;
  std::optional<uint64_t> find_symbol_address(std::string_view name) const;

 private:
  size_t size() const { return entries_.size() / sizeof(Elf64_Sym); }
  Elf64_Sym get_entry(size_t index) const {
    return *read_at_offset<Elf64_Sym>(entries_, index * sizeof(Elf64_Sym));
  }

  std::string_view entries_;
  std::string_view names_;
  SymbolSource source_ = SymbolSource::none;
};

std::string demangle_name(std::string_view name);

}  // namespace hangtrap::symbolizer
