#pragma once

#include "symbolizer/elf/address_space.hpp"

struct unw_addr_space;

namespace hangtrap::symbolizer {

struct UnwindStep {
  uint64_t pc = 0;
  /// `pc` is the exact program counter, not a return address.
  bool is_exact = false;
  FrameOrigin origin = FrameOrigin::unwound;

  /// Returns an address within the instruction that this frame is executing.
  uint64_t get_lookup_address() const { return is_exact ? pc : pc - 1; }
};

struct WalkResult {
  enum class EndReason { root, unknown_register, no_table, unreadable, limit };
  std::vector<UnwindStep> steps;
  EndReason end_reason = EndReason::unreadable;
  /// The registers at the last step.
  os::Registers registers;
  os::Register missing_register = os::Register::fp;
};

/// Unwinds a copied stack with libunwind, as far as the call frame information (CFI) allows.
class CfiWalker {
 public:
  explicit CfiWalker(AddressSpace& space);

  void set_thread(const ThreadImage& thread) { thread_ = &thread; }
  std::optional<uint64_t> read_word_at(uint64_t address);
  WalkResult walk_stack(os::Registers registers, bool is_exact, size_t max_step_count);

 private:
  struct Accessors;
  struct CodeInfo {
    std::optional<CodeRange> function;
    bool signal_return = false;
  };
  const CodeInfo& get_code_info(const UnwindStep& step);
  bool walk_to_signal_frame(WalkResult& walk, bool is_exact, size_t max_step_count);

  AddressSpace& space_;
  std::unique_ptr<unw_addr_space, void (*)(unw_addr_space*)> unwinder_;
  const ThreadImage* thread_ = nullptr;
  std::unordered_map<uint64_t, CodeInfo> code_;
  os::Registers start_;
  std::optional<os::Register> missing_register_;
  uint64_t table_entry_ = 0;
};

}  // namespace hangtrap::symbolizer
