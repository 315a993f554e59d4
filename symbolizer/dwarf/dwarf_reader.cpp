#include "symbolizer/dwarf/dwarf_reader.hpp"

#include <dwarf.h>

#include <algorithm>

#include "symbolizer/dwarf/compressed_sections.hpp"
#include "symbolizer/elf/fortran_names.hpp"
#include "symbolizer/elf/symbol_table.hpp"

namespace hangtrap::symbolizer {
namespace {

constexpr int max_scope_depth = 200;

template <class Visit>
void for_each_child(Dwarf_Die parent, Visit visit) {
  Dwarf_Die child;
  for (int status = dwarf_child(&parent, &child); status == 0; status = dwarf_siblingof(&child, &child)) {
    if (!visit(child)) return;
  }
}

/// Replaces the generic name in `function` with that of the PROGRAM statement in the unit of `entry`.
std::string name_fortran_main_program(Dwarf_Die entry, std::string function) {
  Dwarf_Die unit;
  if (dwarf_diecu(&entry, &unit, nullptr, nullptr) == nullptr) return function;
  for_each_child(unit, [&](Dwarf_Die child) {
    const char* name = dwarf_hasattr(&child, DW_AT_main_subprogram) != 0 ? dwarf_diename(&child) : nullptr;
    if (name != nullptr) function.replace(0, function.find(' '), name);
    return name == nullptr;
  });
  return function;
}

std::string get_die_function_name(Dwarf_Die entry) {
  Dwarf_Attribute attribute;
  for (const unsigned key : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
    if (const char* name = dwarf_formstring(dwarf_attr_integrate(&entry, key, &attribute))) {
      const std::string function = demangle_name(name);
      return is_fortran_main_program(function) ? name_fortran_main_program(entry, function) : function;
    }
  }
  return {};
}

std::optional<Dwarf_Word> read_unsigned_attribute(Dwarf_Die entry, unsigned key) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  return dwarf_formudata(dwarf_attr(&entry, key, &attribute), &value) == 0 ? std::optional(value)
                                                                           : std::nullopt;
}

SourceFrame make_source_frame(const char* file, uint64_t line) {
  return {{}, file != nullptr ? file : "", line > 0 ? std::optional(static_cast<int>(line)) : std::nullopt};
}

/// Returns `function` and the calls inlined into it at `address`, outermost first.
std::vector<Dwarf_Die> find_inline_chain(Dwarf_Die function, uint64_t address) {
  std::vector<Dwarf_Die> chain{function};
  std::optional<Dwarf_Die> scope = function;
  for (int depth = 0; scope && depth < max_scope_depth; ++depth) {
    for_each_child(*std::exchange(scope, {}), [&](Dwarf_Die child) {
      const int tag = dwarf_tag(&child);
      if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_lexical_block) return true;
      if (dwarf_haspc(&child, address) != 1) return true;
      if (tag == DW_TAG_inlined_subroutine) chain.push_back(child);
      scope = child;
      return false;
    });
  }
  return chain;
}

}  // namespace

DwarfReader::DwarfHandle::DwarfHandle(const std::shared_ptr<ElfFile>& source)
    : file(source ? decompress_dwarf(source) : nullptr),
      dwarf(file ? dwarf_begin_elf(file->get_handle(), DWARF_C_READ, nullptr) : nullptr, dwarf_end) {}

DwarfReader::DwarfReader(const std::shared_ptr<ElfFile>& file, const std::shared_ptr<ElfFile>& shared)
    : shared_(shared), main_(file) {
  if (main_.dwarf && shared_.dwarf) dwarf_setalt(main_.dwarf.get(), shared_.dwarf.get());
}

void DwarfReader::add_ranges(Dwarf_Die entry, std::vector<DieRange>& ranges) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&entry, next, &base, &start, &end)) > 0;) {
    // Code that the linker discarded has address zero.
    if (start != 0 && start < end) ranges.push_back({start, end, entry});
  }
}

void DwarfReader::add_functions(Dwarf_Die scope, bool search_all_scopes, int depth,
                                std::vector<DieRange>& ranges) {
  for_each_child(scope, [&](Dwarf_Die child) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram) add_ranges(child, ranges);
    if (depth < max_scope_depth && (search_all_scopes || tag == DW_TAG_namespace || tag == DW_TAG_module)) {
      add_functions(child, search_all_scopes, depth + 1, ranges);
    }
    return true;
  });
  if (depth == 0) std::ranges::sort(ranges, {}, &DieRange::start);
}

std::optional<Dwarf_Die> DwarfReader::find_die(const std::vector<DieRange>& ranges, uint64_t address) {
  const auto next = std::ranges::upper_bound(ranges, address, {}, &DieRange::start);
  if (next == ranges.begin() || address >= std::prev(next)->end) return std::nullopt;
  return std::prev(next)->entry;
}

std::optional<Dwarf_Die> DwarfReader::find_unit(uint64_t address) {
  Dwarf_Die unit;
  if (dwarf_addrdie(main_.dwarf.get(), address, &unit) != nullptr) return unit;
  // Clang emits no .debug_aranges index.
  if (!units_) {
    units_.emplace();
    for (Dwarf_CU* next = nullptr;
         dwarf_get_units(main_.dwarf.get(), next, &next, nullptr, nullptr, &unit, nullptr) == 0;) {
      add_ranges(unit, *units_);
    }
    std::ranges::sort(*units_, {}, &DieRange::start);
  }
  return find_die(*units_, address);
}

std::optional<Dwarf_Die> DwarfReader::find_function(Dwarf_Die unit, uint64_t address) {
  // GCC describes lambdas and local classes inside other entries, which are slow to walk.
  for (const bool search_all_scopes : {false, true}) {
    const auto [ranges, is_new] = functions_.try_emplace({unit.addr, search_all_scopes});
    if (is_new) add_functions(unit, search_all_scopes, 0, ranges->second);
    if (const auto function = find_die(ranges->second, address)) return function;
  }
  return std::nullopt;
}

std::vector<SourceFrame> DwarfReader::find_source_frames(uint64_t address) {
  auto unit = main_.dwarf ? find_unit(address) : std::nullopt;
  if (!unit) return {};
  Dwarf_Line* row = dwarf_getsrc_die(&*unit, address);
  int line = 0;
  dwarf_lineno(row, &line);
  std::vector<SourceFrame> frames{
      make_source_frame(dwarf_linesrc(row, nullptr, nullptr), static_cast<uint64_t>(line))};

  Dwarf_Files* files = nullptr;
  dwarf_getsrcfiles(&*unit, &files, nullptr);
  Dwarf_Die split{};
  dwarf_cu_info(unit->cu, nullptr, nullptr, nullptr, &split, nullptr, nullptr, nullptr);
  const auto function = find_function(split.addr != nullptr ? split : *unit, address);
  if (!function) return frames;
  for (std::vector<Dwarf_Die> chain = find_inline_chain(*function, address);; chain.pop_back()) {
    frames.back().function = get_die_function_name(chain.back());
    if (chain.size() == 1) return frames;
    const auto file = read_unsigned_attribute(chain.back(), DW_AT_call_file);
    frames.push_back(make_source_frame(file ? dwarf_filesrc(files, *file, nullptr, nullptr) : nullptr,
                                       read_unsigned_attribute(chain.back(), DW_AT_call_line).value_or(0)));
  }
}

}  // namespace hangtrap::symbolizer
