#pragma once

#include "symbolizer/cuda/cubin_lines.hpp"
#include "symbolizer/elf/symbol_table.hpp"

namespace hangtrap::symbolizer {

/// `arithmetic` changes only registers. All warps of a block take part in a `block_barrier`; `other_barrier`
/// is one with a thread count, or that of a cluster.
enum class GpuInstruction { other, arithmetic, block_barrier, other_barrier, call, trap };

/// The size of every instruction since Volta.
constexpr uint64_t gpu_instruction_size = 16;

/// The code of the modules in a GPU core. A cubin's symbols and lines are loaded on first use.
class DeviceCode {
 public:
  /// The bytes of `cubins` must outlive this object.
  explicit DeviceCode(const std::vector<std::string_view>& cubins);

  GpuInstruction decode_instruction(uint64_t address) const;
  /// Returns the function that contains `address`, which has no name if there is none.
  Symbol find_function(uint64_t address);
  /// See CubinLines::find_source_frames.
  std::vector<SourceFrame> find_source_frames(uint64_t address);
  /// Returns the start of the code section that contains `address`. A kernel has a section of its own.
  std::optional<uint64_t> find_section_start(uint64_t address) const;

 private:
  struct Cubin {
    std::string_view image;
    bool is_loaded = false;
    SymbolTable symbols;
    /// Owns the memory that `symbols` refers to.
    std::optional<CubinLines> lines;
  };
  struct CodeSection {
    uint64_t start;
    std::string_view instructions;
    size_t cubin_index;
  };
  const CodeSection* find_section(uint64_t address) const;
  const Cubin* load_cubin_at(uint64_t address);

  std::vector<Cubin> cubins_;
  std::map<uint64_t, CodeSection> section_by_start_;
};

}  // namespace hangtrap::symbolizer
