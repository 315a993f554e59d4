#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hangtrap::symbolizer {

/// Returns "module::procedure" for a symbol of gfortran, Intel Fortran or flang, and std::nullopt for any
/// other. The suffix of a clone, such as an outlined OpenMP region, becomes " [clone .SUFFIX]", as in C++.
std::optional<std::string> demangle_fortran_name(std::string_view symbol);

/// Returns true if `function` is a demangled Fortran main program or a clone of one. All have the same
/// symbol, so only debug information has the program's name.
bool is_fortran_main_program(std::string_view function);

}  // namespace hangtrap::symbolizer
