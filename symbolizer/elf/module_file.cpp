#include "symbolizer/elf/module_file.hpp"

#include "symbolizer/dwarf/compressed_sections.hpp"

namespace hangtrap::symbolizer {

ModuleFile::ModuleFile(std::shared_ptr<ElfFile> file, uint64_t bias)
    : file_(std::move(file)),
      unwind_table_(*file_),
      dynsym_(SymbolTable::from_dynamic_segment(*file_, bias)),
      symtab_(SymbolTable::from_symtab(*file_, SymbolSource::symbol_table)) {}

std::optional<uint64_t> ModuleFile::find_symbol_address(std::string_view name) {
  if (const auto cached = addresses_.find(name); cached != addresses_.end()) return cached->second;
  const auto address = dynsym_.find_symbol_address(name);
  return addresses_[std::string(name)] = address ? address : symtab_.find_symbol_address(name);
}

void ModuleFile::prepare_symbols(std::vector<uint64_t> addresses) {
  std::ranges::sort(addresses);
  std::vector<SymbolQuery> queries;
  for (const uint64_t address : addresses) {
    if (!symbols_.try_emplace(address).second) continue;
    const auto function = find_function(address);
    queries.push_back({address, function ? std::optional(function->start) : std::nullopt});
  }
  std::vector<Symbol> found(queries.size());
  dynsym_.resolve_symbols(queries, found);
  symtab_.resolve_symbols(queries, found);
  for (size_t index = 0; index < found.size(); ++index)
    symbols_[queries[index].address] = std::move(found[index]);
}

const Symbol& ModuleFile::get_symbol(uint64_t address) {
  if (!symbols_.contains(address)) prepare_symbols({address});
  return symbols_[address];
}

std::map<uint64_t, ModuleDebugInfo::AddressInfo> ModuleDebugInfo::look_up_addresses(
    const std::vector<SymbolQuery>& queries, bool with_lines) {
  if (!files_ || (files_->main && !files_->main->is_unchanged())) {
    dwarf_reader_.reset();
    files_ = find_debug_files(module_, search_);
    if (!files_->main) mini_debug_info_ = extract_mini_debug_info(*module_);
  }
  if (with_lines && files_->main && !dwarf_reader_) dwarf_reader_.emplace(files_->main, files_->shared);

  std::vector<SymbolQuery> uncached;
  std::ranges::copy_if(queries, std::back_inserter(uncached),
                       [&](auto query) { return !address_infos_.contains(query.address); });
  std::vector<Symbol> symbols(uncached.size());
  if (const auto& symbol_file = files_->main ? files_->main : mini_debug_info_;
      symbol_file && symbol_file != module_) {
    SymbolTable::from_symtab(*symbol_file, SymbolSource::debug_file).resolve_symbols(uncached, symbols);
  }
  for (size_t index = 0; index < uncached.size(); ++index) {
    const uint64_t address = uncached[index].address;
    address_infos_[address] = {std::move(symbols[index]), dwarf_reader_
                                                              ? dwarf_reader_->find_source_frames(address)
                                                              : std::vector<SourceFrame>()};
  }

  std::map<uint64_t, AddressInfo> found;
  for (const SymbolQuery& query : queries) found[query.address] = address_infos_[query.address];
  return found;
}

}  // namespace hangtrap::symbolizer
