#pragma once

#include "symbolizer/process_image.hpp"

namespace hangtrap::capture {

/// Reads the standard output and standard error that libgfortran has buffered. Reads can block.
class FortranUnits {
 public:
  /// The root of libgfortran's tree of units. Only a program that links the library statically has the
  /// symbol.
  static constexpr const char* root_symbol = "_gfortrani_unit_root";

  /// Returns true if a shared libgfortran is loaded.
  static bool is_library_loaded(const std::vector<os::Mapping>& maps);
  /// `root_address` is that of `root_symbol`, or 0 to search the shared library's variables. Returns
  /// std::nullopt if there is no unit yet.
  static std::optional<FortranUnits> find_in_process(const symbolizer::ProcessImage& process,
                                                     uint64_t root_address);

  /// Returns at most the last `max_size` bytes of each unit's buffer.
  std::string read_unflushed_text(const os::ProcessMemory& memory, size_t max_size) const;

 private:
  /// The addresses of the variables that point to units: the tree's root, and the library's lookup cache.
  std::vector<uint64_t> unit_variables_;
};

}  // namespace hangtrap::capture
