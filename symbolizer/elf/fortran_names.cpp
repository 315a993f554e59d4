#include "symbolizer/elf/fortran_names.hpp"

#include <algorithm>

namespace hangtrap::symbolizer {
namespace {

constexpr std::string_view main_program_symbol = "MAIN__";
constexpr std::string_view lowercase_identifier_characters = "abcdefghijklmnopqrstuvwxyz0123456789_$";

/// All three compilers convert identifiers to lower case, which distinguishes them from the separators.
bool is_fortran_identifier(std::string_view name) {
  return !name.empty() && name.front() >= 'a' && name.front() <= 'z' &&
         name.find_first_not_of(lowercase_identifier_characters) == std::string_view::npos;
}

/// Demangles PREFIX module SEPARATOR procedure SUFFIX. gfortran writes a submodule as "module.submodule".
std::optional<std::string> demangle_module_member(std::string_view symbol, std::string_view prefix,
                                                  std::string_view separator, std::string_view suffix) {
  if (!symbol.starts_with(prefix) || !symbol.ends_with(suffix)) return std::nullopt;
  symbol = symbol.substr(prefix.size(), symbol.size() - prefix.size() - suffix.size());
  const size_t separator_index = symbol.find(separator);
  if (separator_index == std::string_view::npos) return std::nullopt;
  const std::string_view scope = symbol.substr(0, separator_index);
  const std::string_view member = symbol.substr(separator_index + separator.size());
  const std::string_view module = scope.substr(0, scope.find('.'));
  const bool has_submodule = module.size() < scope.size();
  const std::string_view submodule = has_submodule ? scope.substr(module.size() + 1) : "";
  if (!is_fortran_identifier(module) || !is_fortran_identifier(member) ||
      (has_submodule && !is_fortran_identifier(submodule)))
    return std::nullopt;
  return std::string(module).append(has_submodule ? "::" : "").append(submodule).append("::").append(member);
}

/// After "_Q", each scope is a tag and a name: M for a module, S a submodule, F a host procedure, which has
/// no name if it is the main program. The last is P for a procedure or E for a variable.
std::optional<std::string> demangle_flang_name(std::string_view symbol) {
  if (!symbol.starts_with("_Q")) return std::nullopt;
  std::string name;
  for (symbol.remove_prefix(2); !symbol.empty();) {
    const char tag = symbol.front();
    const std::string_view identifier = symbol.substr(
        1, std::min(symbol.find_first_not_of(lowercase_identifier_characters, 1), symbol.size()) - 1);
    symbol.remove_prefix(1 + identifier.size());
    if (tag == 'F' && identifier.empty()) continue;
    if (!is_fortran_identifier(identifier)) break;
    name += identifier;
    if ((tag == 'P' || tag == 'E') && symbol.empty()) return name;
    if (tag != 'M' && tag != 'S' && tag != 'F') break;
    name += "::";
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> demangle_fortran_name(std::string_view symbol) {
  const size_t module_end = symbol.find("_MOD_");
  const std::string_view base =
      symbol.substr(0, symbol.find('.', module_end == std::string_view::npos ? 0 : module_end));
  std::optional<std::string> name;
  if (base == main_program_symbol || base == "_QQmain") name = main_program_symbol;
  if (!name) name = demangle_module_member(base, "__", "_MOD_", "");
  if (!name) name = demangle_module_member(base, "", "_mp_", "_");
  if (!name) name = demangle_flang_name(base);
  if (name && base.size() < symbol.size())
    name->append(" [clone ").append(symbol.substr(base.size())).append("]");
  return name;
}

bool is_fortran_main_program(std::string_view function) {
  return function.substr(0, function.find(' ')) == main_program_symbol;
}

}  // namespace hangtrap::symbolizer
