#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

// Analyzes x86-64 machine code for unwinding. The functions take the code bytes and the address of the first
// byte.
namespace hangtrap::symbolizer {

/// The target of a call or jump: an address, a pointer slot at a fixed address, or a register (unknown).
struct Branch {
  enum class Kind { direct, indirect_slot, unknown };
  Kind kind = Kind::unknown;
  uint64_t address = 0;
};

constexpr size_t max_call_instruction_size = 8;

/// Returns the call instruction that ends at the end of `code`, if any.
std::optional<Branch> decode_trailing_call(std::string_view code, uint64_t address);

/// Returns the jump of a PLT entry or another stub that does nothing else.
std::optional<Branch> decode_stub_jump(std::string_view code, uint64_t address);

/// Returns the jumps whose target is outside `function`.
std::vector<Branch> find_tail_calls(std::string_view function, uint64_t address);

struct FrameLayout {
  /// The distance from the stack pointer to the frame pointer after the prologue.
  uint64_t size = 0;
  /// The function never moves its stack pointer by an amount that is known only at run time.
  bool is_fixed = false;
};
FrameLayout analyze_frame_layout(std::string_view function, uint64_t address);

bool is_signal_return(std::string_view code);

/// Whether one of the few instructions on either side of `offset` is a pause.
bool is_at_pause(std::string_view function, uint64_t offset);

/// Returns whether a jump after `offset` goes back to or before `offset`.
bool is_in_loop(std::string_view function, uint64_t offset);

/// The kernel's signal frame holds the interrupted registers this far above the handler's return address.
constexpr uint64_t saved_registers_offset = 40;

}  // namespace hangtrap::symbolizer
