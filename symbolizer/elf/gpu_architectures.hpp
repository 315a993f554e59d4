#pragma once

#include <set>

#include "symbolizer/elf/elf_file.hpp"

// Lists the GPU architectures that a module contains code for. The parsers accept arbitrary input.
namespace hangtrap::symbolizer {

using Architectures = std::set<std::string>;

/// From a .hip_fatbin section: "gfx90a:xnack-".
Architectures parse_hip_architectures(std::string_view section);
/// From a .nv_fatbin section: "sm_90" for machine code, and "compute_90" for PTX.
Architectures parse_cuda_architectures(std::string_view section);

Architectures read_gpu_architectures(const ElfFile& file);

}  // namespace hangtrap::symbolizer
