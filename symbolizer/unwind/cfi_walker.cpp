#include "symbolizer/unwind/cfi_walker.hpp"

#include <libunwind.h>

#include "symbolizer/arch/x86_64_decoder.hpp"

// Exported for remote unwinders, but in no header.
extern "C" int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*,
                                                  unw_proc_info_t*, int, void*);

// libunwind blocks all signals around every step, in case a signal handler also unwinds. None of hangtrap's
// does, and those calls took most of the time, so the linker redirects them here. hangtrap's own code uses
// pthread_sigmask.
extern "C" int __wrap_sigprocmask(int, const sigset_t*, sigset_t*) {
  return 0;
}

namespace hangtrap::symbolizer {
namespace {

using os::Register;

// libunwind cannot represent an unknown register. Each gets a sentinel value far from any valid address, so
// that a read through it, even many frames later, identifies the register that was needed.
constexpr uint64_t unknown_base = 0xdead'0080'0000'0000;
constexpr int unknown_shift = 40;

uint64_t make_register_sentinel(size_t number) {
  return unknown_base + (uint64_t{number} << unknown_shift);
}

std::optional<Register> decode_register_sentinel(uint64_t value) {
  const uint64_t number = (value >> unknown_shift) - (unknown_base >> unknown_shift);
  return number < static_cast<uint64_t>(Register::count) ? std::optional(static_cast<Register>(number))
                                                         : std::nullopt;
}

// The entry has already been found, so libunwind is given a table with only that entry, at this fake address.
constexpr uint64_t table_address = 0xbeef'0000'0000'0000;

os::Registers read_cursor_registers(unw_cursor_t& cursor) {
  os::Registers registers;
  for (size_t number = 0; number < registers.values.size(); ++number) {
    unw_word_t value = 0;
    if (unw_get_reg(&cursor, static_cast<int>(number), &value) == 0 && !decode_register_sentinel(value)) {
      registers.values[number] = value;
    }
  }
  return registers;
}

}  // namespace

struct CfiWalker::Accessors {
  static int find_procedure(unw_addr_space_t space, unw_word_t address, unw_proc_info_t* info,
                            int need_unwind_info, void* self) {
    auto& walker = *static_cast<CfiWalker*>(self);
    const auto function = walker.space_.find_function(address);
    if (!function) return -UNW_EINVAL;
    walker.table_entry_ = static_cast<uint32_t>(function->start - function->fde_address);
    unw_dyn_info_t table{};
    table.start_ip = function->start;
    table.end_ip = function->end;
    table.format = UNW_INFO_FORMAT_REMOTE_TABLE;
    table.u.rti.segbase = function->fde_address;
    table.u.rti.table_data = table_address;
    table.u.rti.table_len = 1;
    const int status =
        UNW_OBJ(dwarf_search_unwind_table)(space, address, &table, info, need_unwind_info, self);
    // UNW_ENOINFO would make libunwind fall back to heuristics.
    return status == -UNW_ENOINFO ? -UNW_EINVAL : status;
  }

  static int read_word(unw_addr_space_t, unw_word_t address, unw_word_t* value, int write, void* self) {
    auto& walker = *static_cast<CfiWalker*>(self);
    const auto word = address == table_address ? walker.table_entry_ : walker.read_word_at(address);
    if (!word) walker.missing_register_ = decode_register_sentinel(address);
    *value = word.value_or(0);
    return word && write == 0 ? 0 : -UNW_EINVAL;
  }

  static int read_register(unw_addr_space_t, unw_regnum_t register_number, unw_word_t* value, int write,
                           void* self) {
    const auto& values = static_cast<CfiWalker*>(self)->start_.values;
    const auto number = static_cast<size_t>(register_number);
    if (write != 0 || number >= values.size()) return -UNW_EBADREG;
    *value = values[number].value_or(make_register_sentinel(number));
    return 0;
  }

  static unw_addr_space_t make_space() {
    unw_accessors_t accessors{};
    accessors.find_proc_info = find_procedure;
    accessors.put_unwind_info = [](unw_addr_space_t, unw_proc_info_t*, void*) {};
    accessors.get_dyn_info_list_addr = [](unw_addr_space_t, unw_word_t*, void*) { return -int{UNW_ENOINFO}; };
    accessors.access_mem = read_word;
    accessors.access_reg = read_register;
    unw_addr_space_t space = unw_create_addr_space(&accessors, 0);
    if (space == nullptr) throw std::bad_alloc();
    unw_set_caching_policy(space, UNW_CACHE_GLOBAL);
    return space;
  }
};

CfiWalker::CfiWalker(AddressSpace& space)
    : space_(space), unwinder_(Accessors::make_space(), unw_destroy_addr_space) {}

std::optional<uint64_t> CfiWalker::read_word_at(uint64_t address) {
  if (const auto word = read_at_offset<uint64_t>(thread_->stack, address - thread_->stack_start)) return word;
  if (const LoadedModule* module = space_.find_module_by_data(address)) {
    // libunwind reads whole words, also where a table ends in the middle of one.
    const std::string_view constant = module->file->get_elf()->get_bytes_at(address - *module->bias, false);
    uint64_t word = 0;
    if (constant.copy(reinterpret_cast<char*>(&word), sizeof word) != 0) return word;
  }
  return space_.get_memory().read_value(address);
}

const CfiWalker::CodeInfo& CfiWalker::get_code_info(const UnwindStep& step) {
  const auto [entry, is_new] = code_.try_emplace(step.get_lookup_address());
  if (is_new)
    entry->second = {space_.find_function(step.get_lookup_address()),
                     is_signal_return(space_.read_code(step.pc, 9))};
  return entry->second;
}

bool CfiWalker::walk_to_signal_frame(WalkResult& walk, bool is_exact, size_t max_step_count) {
  UnwindStep step{walk.registers[Register::pc].value_or(0), is_exact};
  start_ = walk.registers;
  start_[Register::pc] = step.get_lookup_address();
  unw_cursor_t cursor;
  if (unw_init_remote(&cursor, unwinder_.get(), this) != 0) return false;
  const auto stop = [&](WalkResult::EndReason end, unw_cursor_t& stop_cursor) {
    walk.end_reason = end;
    walk.registers = read_cursor_registers(stop_cursor);
    walk.registers[Register::pc] = step.pc;
    return false;
  };
  for (;;) {
    const CodeInfo& code = get_code_info(step);
    if (code.signal_return) step = {step.pc, true, FrameOrigin::signal};
    walk.steps.push_back(step);
    if (walk.steps.size() >= max_step_count) return stop(WalkResult::EndReason::limit, cursor);
    if (code.signal_return) return !stop(WalkResult::EndReason::unreadable, cursor);
    if (!code.function) return stop(WalkResult::EndReason::no_table, cursor);

    unw_cursor_t before = cursor;
    missing_register_.reset();
    const int status = unw_step(&cursor);
    if (status == 0) return stop(WalkResult::EndReason::root, before);
    if (status < 0 && missing_register_) {
      walk.missing_register = *missing_register_;
      return stop(WalkResult::EndReason::unknown_register, before);
    }
    unw_word_t next = 0;
    if (status < 0 || unw_get_reg(&cursor, UNW_REG_IP, &next) != 0 || !space_.is_code(next - 1)) {
      return stop(WalkResult::EndReason::unreadable, before);
    }
    step = {next, false};
  }
}

WalkResult CfiWalker::walk_stack(os::Registers registers, bool is_exact, size_t max_step_count) {
  WalkResult result{.registers = registers};
  for (; walk_to_signal_frame(result, is_exact, max_step_count); is_exact = true) {
    gregset_t saved;
    uint64_t address = result.registers[Register::sp].value_or(0) + saved_registers_offset;
    for (greg_t& value : saved) {
      const auto word = read_word_at(address);
      if (!word) return result;
      value = static_cast<greg_t>(*word);
      address += sizeof value;
    }
    result.registers = os::make_registers(saved);
  }
  return result;
}

}  // namespace hangtrap::symbolizer
