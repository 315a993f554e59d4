#include "symbolizer/arch/x86_64_decoder.hpp"

#include <Zydis/Zydis.h>

#include <algorithm>

namespace hangtrap::symbolizer {
namespace {

struct Instruction {
  uint64_t address = 0;
  ZydisDecodedInstruction info;
  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];

  bool has_mnemonic(ZydisMnemonic mnemonic) const { return info.mnemonic == mnemonic; }
  bool is_jump() const {
    return info.meta.category == ZYDIS_CATEGORY_UNCOND_BR || info.meta.category == ZYDIS_CATEGORY_COND_BR;
  }
  bool has_register(size_t operand, ZydisRegister expected_register) const {
    return operand < info.operand_count_visible && operands[operand].type == ZYDIS_OPERAND_TYPE_REGISTER &&
           operands[operand].reg.value == expected_register;
  }
  bool has_constant(size_t operand) const { return operands[operand].type == ZYDIS_OPERAND_TYPE_IMMEDIATE; }

  Branch get_branch() const {
    const bool through_slot =
        operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY && operands[0].mem.base == ZYDIS_REGISTER_RIP;
    ZyanU64 target = 0;
    if (!has_constant(0) && !through_slot) return {};
    ZydisCalcAbsoluteAddress(&info, &operands[0], address, &target);
    return {through_slot ? Branch::Kind::indirect_slot : Branch::Kind::direct, target};
  }
};

/// Decodes in order for as long as `visit` returns true.
template <class Visit>
void decode_instructions(std::string_view code, uint64_t address, Visit visit) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  Instruction instruction{address};
  while (ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &instruction.info,
                                             instruction.operands)) &&
         visit(instruction)) {
    code.remove_prefix(instruction.info.length);
    instruction.address += instruction.info.length;
  }
}

}  // namespace

std::optional<Branch> decode_trailing_call(std::string_view code, uint64_t address) {
  std::optional<Branch> call;
  // Code cannot be decoded backwards, so try each instruction length, the most common first.
  for (const size_t length : {5U, 6U, 2U, 3U, 7U, 4U, 8U}) {
    if (call || length > code.size()) continue;
    const size_t skipped = code.size() - length;
    decode_instructions(code.substr(skipped), address + skipped, [&](const Instruction& instruction) {
      if (instruction.has_mnemonic(ZYDIS_MNEMONIC_CALL) && instruction.info.length == length)
        call = instruction.get_branch();
      return false;
    });
  }
  return call;
}

std::optional<Branch> decode_stub_jump(std::string_view code, uint64_t address) {
  std::optional<Branch> jump;
  decode_instructions(code, address, [&](const Instruction& instruction) {
    if (instruction.has_mnemonic(ZYDIS_MNEMONIC_JMP) &&
        instruction.get_branch().kind == Branch::Kind::indirect_slot) {
      jump = instruction.get_branch();
    }
    // mold's entries first load their index into r11.
    return instruction.has_mnemonic(ZYDIS_MNEMONIC_ENDBR64) ||
           (instruction.has_mnemonic(ZYDIS_MNEMONIC_MOV) && instruction.has_register(0, ZYDIS_REGISTER_R11D));
  });
  return jump;
}

std::vector<Branch> find_tail_calls(std::string_view function, uint64_t address) {
  std::vector<Branch> jumps;
  decode_instructions(function, address, [&](const Instruction& instruction) {
    if (!instruction.is_jump()) return true;
    const Branch jump = instruction.get_branch();
    if (jump.kind != Branch::Kind::direct || jump.address - address >= function.size()) jumps.push_back(jump);
    return true;
  });
  return jumps;
}

FrameLayout analyze_frame_layout(std::string_view function, uint64_t address) {
  enum class Part { before, prologue, body } part = Part::before;
  FrameLayout layout{.is_fixed = true};
  decode_instructions(function, address, [&](const Instruction& instruction) {
    const bool sets_sp =
        instruction.has_register(0, ZYDIS_REGISTER_RSP) && !instruction.has_mnemonic(ZYDIS_MNEMONIC_CMP);
    const bool by_constant =
        sets_sp && instruction.has_constant(1) &&
        (instruction.has_mnemonic(ZYDIS_MNEMONIC_SUB) || instruction.has_mnemonic(ZYDIS_MNEMONIC_ADD));
    const int64_t growth = !by_constant ? 0
                                        : instruction.operands[1].imm.value.s *
                                              (instruction.has_mnemonic(ZYDIS_MNEMONIC_SUB) ? 1 : -1);
    if (part == Part::before) {
      if (instruction.has_mnemonic(ZYDIS_MNEMONIC_MOV) && instruction.has_register(0, ZYDIS_REGISTER_RBP) &&
          instruction.has_register(1, ZYDIS_REGISTER_RSP)) {
        part = Part::prologue;
      }
    } else if (instruction.is_jump() || instruction.has_mnemonic(ZYDIS_MNEMONIC_CALL) ||
               instruction.has_mnemonic(ZYDIS_MNEMONIC_SYSCALL)) {
      part = Part::body;
    } else if (part == Part::prologue && instruction.has_mnemonic(ZYDIS_MNEMONIC_PUSH)) {
      layout.size += sizeof(uint64_t);
    } else if (part == Part::prologue && growth > 0) {
      layout.size += static_cast<uint64_t>(growth);
      // Exactly one page indicates an iteration of a stack probe loop for a larger frame.
      if (growth == 4096) layout.is_fixed = false;
    } else if (sets_sp && !by_constant && !instruction.has_mnemonic(ZYDIS_MNEMONIC_LEA)) {
      layout.is_fixed = false;
    }
    return true;
  });
  return part == Part::before ? FrameLayout{} : layout;
}

bool is_signal_return(std::string_view code) {
  using namespace std::string_view_literals;
  return code.starts_with("\x48\xc7\xc0\x0f\0\0\0\x0f\x05"sv);
}

bool is_in_loop(std::string_view function, uint64_t offset) {
  bool found = false;
  decode_instructions(function, 0, [&](const Instruction& instruction) {
    found = instruction.is_jump() && instruction.has_constant(0) &&
            instruction.address + instruction.info.length > offset &&
            instruction.get_branch().address <= offset;
    return !found;
  });
  return found;
}

bool is_at_pause(std::string_view function, uint64_t offset) {
  constexpr uint64_t max_distance = 24;
  const uint64_t from = offset - std::min(offset, max_distance);
  if (from > function.size() ||
      function.substr(from, 2 * max_distance).find("\xf3\x90") == std::string_view::npos)
    return false;
  bool found = false;
  decode_instructions(function, 0, [&](const Instruction& instruction) {
    found = instruction.address >= from && instruction.has_mnemonic(ZYDIS_MNEMONIC_PAUSE);
    return !found && instruction.address < offset + max_distance;
  });
  return found;
}

}  // namespace hangtrap::symbolizer
