#include "symbolizer/elf/symbol_table.hpp"

#include <cxxabi.h>

#include <map>

#include "symbolizer/elf/fortran_names.hpp"

namespace hangtrap::symbolizer {
namespace {

/// The dynamic segment does not give the table's length; the last chain of the GNU hash table does.
uint64_t count_gnu_hash_symbols(std::string_view table) {
  const auto word = [&](uint64_t index) { return read_at_offset<uint32_t>(table, index * 4); };
  const uint64_t buckets = word(0).value_or(0);
  const uint64_t first_hashed = word(1).value_or(0);
  const uint64_t first_bucket = 4 + 2 * uint64_t{word(2).value_or(0)};
  uint64_t last = 0;
  for (uint64_t bucket = 0; bucket < buckets && word(first_bucket + bucket); ++bucket) {
    last = std::max<uint64_t>(last, *word(first_bucket + bucket));
  }
  if (last < first_hashed) return first_hashed;
  while ((word(first_bucket + buckets + last - first_hashed).value_or(1) & 1) == 0) ++last;
  return last + 1;
}

bool is_defined(const Elf64_Sym& symbol) {
  const int type = ELF64_ST_TYPE(symbol.st_info);
  return symbol.st_shndx != SHN_UNDEF && symbol.st_shndx != SHN_ABS &&
         (type == STT_FUNC || type == STT_OBJECT || type == STT_GNU_IFUNC || type == STT_NOTYPE);
}

}  // namespace

SymbolTable SymbolTable::from_dynamic_segment(const ElfFile& file, uint64_t bias) {
  const Elf64_Phdr* segment = file.find_segment(PT_DYNAMIC);
  if (segment == nullptr) return {};
  const std::string_view dynamic = slice_bytes(file.get_bytes(), segment->p_offset, segment->p_filesz);
  std::map<int64_t, std::string_view> tables;
  for (uint64_t offset = 0; const auto entry = read_at_offset<Elf64_Dyn>(dynamic, offset);
       offset += sizeof(Elf64_Dyn)) {
    if (entry->d_tag == DT_NULL) break;
    tables[entry->d_tag] = file.get_bytes_at(entry->d_un.d_ptr - (entry->d_un.d_ptr >= bias ? bias : 0));
  }
  const uint64_t count = tables[DT_HASH].empty() ? count_gnu_hash_symbols(tables[DT_GNU_HASH])
                                                 : read_at_offset<uint32_t>(tables[DT_HASH], 4).value_or(0);
  SymbolTable table;
  table.entries_ = slice_bytes(tables[DT_SYMTAB], 0, count * sizeof(Elf64_Sym));
  table.names_ = tables[DT_STRTAB];
  table.source_ = SymbolSource::exported;
  return table;
}

SymbolTable SymbolTable::from_symtab(const ElfFile& file, SymbolSource source) {
  SymbolTable table;
  const ElfSection* entries = file.find_section(".symtab");
  if (entries == nullptr || entries->header.sh_link >= file.get_sections().size()) return table;
  table.entries_ = entries->bytes;
  table.names_ = file.get_sections()[entries->header.sh_link].bytes;
  table.source_ = source;
  return table;
}

void SymbolTable::resolve_symbols(std::span<const SymbolQuery> queries, std::span<Symbol> found) const {
  if (std::ranges::all_of(found, [](const Symbol& symbol) { return symbol.source != SymbolSource::none; }))
    return;
  // Among aliases, prefer the public name: "read" before "__libc_read".
  const auto rank = [&](const Elf64_Sym& symbol) {
    const std::string_view text = read_c_string(names_, symbol.st_name);
    return std::tuple(symbol.st_size == 0, ~symbol.st_value, ELF64_ST_BIND(symbol.st_info) == STB_LOCAL,
                      text.find_first_not_of('_'), text.size(), text);
  };
  std::vector<std::optional<Elf64_Sym>> best(queries.size());
  for (size_t index = 0; index < size(); ++index) {
    const Elf64_Sym symbol = get_entry(index);
    if (symbol.st_name == 0 || !is_defined(symbol)) continue;
    auto query = std::ranges::lower_bound(queries, symbol.st_value, {}, &SymbolQuery::address);
    for (; query != queries.end(); ++query) {
      const bool inside = symbol.st_size != 0 ? query->address - symbol.st_value < symbol.st_size
                                              : query->function_start == symbol.st_value;
      if (!inside) break;
      auto& best_symbol = best[static_cast<size_t>(query - queries.begin())];
      if (!best_symbol || rank(symbol) < rank(*best_symbol)) best_symbol = symbol;
    }
  }
  for (size_t index = 0; index < best.size(); ++index) {
    if (!best[index] || found[index].source != SymbolSource::none) continue;
    found[index] = {demangle_name(read_c_string(names_, best[index]->st_name)), best[index]->st_value,
                    source_};
  }
}

std::optional<uint64_t> SymbolTable::find_symbol_address(std::string_view name) const {
  for (size_t index = 0; index < size(); ++index) {
    const Elf64_Sym symbol = get_entry(index);
    if (is_defined(symbol) && slice_bytes(names_, symbol.st_name).starts_with(name) &&
        read_c_string(names_, symbol.st_name) == name) {
      return symbol.st_value;
    }
  }
  return std::nullopt;
}

std::string demangle_name(std::string_view name) {
  std::string unversioned_name(name.substr(0, name.find('@')));
  if (!unversioned_name.starts_with("_Z"))
    return demangle_fortran_name(unversioned_name).value_or(unversioned_name);
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(unversioned_name.c_str(), nullptr, nullptr, nullptr), std::free);
  return demangled ? demangled.get() : unversioned_name;
}

}  // namespace hangtrap::symbolizer
