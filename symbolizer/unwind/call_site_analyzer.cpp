#include "symbolizer/unwind/call_site_analyzer.hpp"

#include "evidence/gpu_names.hpp"
#include "os/files/file_io.hpp"

namespace hangtrap::symbolizer {
namespace {

constexpr size_t max_decoded_function_size = 64 * os::KiB;
constexpr size_t max_stub_size = 16;
constexpr int max_tail_call_depth = 3;

}  // namespace

const std::optional<Branch>& CallSiteAnalyzer::find_call_before(uint64_t address) {
  const auto [entry, is_new] = calls_.try_emplace(address);
  if (is_new) {
    const os::Mapping* mapping = os::find_mapping(space_.get_maps(), address - 1);
    const uint64_t length =
        mapping != nullptr ? std::min<uint64_t>(max_call_instruction_size, address - mapping->start) : 0;
    entry->second = decode_trailing_call(space_.read_code(address - length, length), address - length);
    // The target is not code, so those bytes were the end of another instruction.
    if (entry->second && entry->second->kind == Branch::Kind::direct &&
        !space_.is_code(entry->second->address)) {
      entry->second = decode_trailing_call(space_.read_code(address - 4, 4), address - 4);
    }
  }
  return entry->second;
}

bool CallSiteAnalyzer::is_return_address(uint64_t address) {
  return space_.is_code(address) &&
         (find_call_before(address) || is_signal_return(space_.read_code(address, max_stub_size)));
}

std::optional<uint64_t> CallSiteAnalyzer::resolve_branch_target(Branch branch) {
  if (branch.kind == Branch::Kind::direct) {
    const auto stub = decode_stub_jump(space_.read_code(branch.address, max_stub_size), branch.address);
    if (!stub) return branch.address;
    branch = *stub;
  }
  return branch.kind == Branch::Kind::indirect_slot ? space_.get_memory().read_value(branch.address)
                                                    : std::nullopt;
}

const std::vector<Branch>& CallSiteAnalyzer::get_tail_calls(uint64_t function) {
  const auto [entry, is_new] = tail_calls_.try_emplace(function);
  if (!is_new) return entry->second;
  const auto range = space_.find_function(function);
  if (!range || range->end - range->start > max_decoded_function_size) return entry->second = {Branch{}};
  return entry->second =
             find_tail_calls(space_.read_code(range->start, range->end - range->start), range->start);
}

CallSiteAnalyzer::Reachability CallSiteAnalyzer::follow_branch(
    Branch branch, const CodeRange& callee, int remaining_depth,
    std::set<std::pair<uint64_t, int>>& visited_functions) {
  const auto target = resolve_branch_target(branch);
  if (!target) return Reachability::possible;
  if (callee.contains(*target)) return Reachability::proven;
  // A function pointer in a variable may have changed since.
  Reachability best =
      branch.kind == Branch::Kind::indirect_slot ? Reachability::possible : Reachability::impossible;
  if (remaining_depth == 0) return best;
  // The hot and cold parts of a large function, such as an interpreter loop, jump to each other at hundreds
  // of addresses.
  const uint64_t function = space_.find_function(*target).value_or(CodeRange{*target, *target}).start;
  if (!visited_functions.emplace(function, remaining_depth).second) return best;
  for (const Branch& tail_jump : get_tail_calls(function)) {
    best = std::max(best, follow_branch(tail_jump, callee, remaining_depth - 1, visited_functions));
    if (best == Reachability::proven) break;
  }
  return best;
}

CallSiteAnalyzer::Reachability CallSiteAnalyzer::check_reachability(uint64_t return_address,
                                                                    uint64_t callee) {
  if (!is_return_address(return_address)) return Reachability::impossible;
  const auto [entry, is_new] = reachability_.try_emplace({return_address, callee}, Reachability::possible);
  if (const auto call = find_call_before(return_address); is_new && call) {
    const auto function = space_.find_function(callee);
    const auto target = resolve_branch_target(*call);
    // Without an unwind table the callee's range is unknown, so any target that also has none could be the
    // callee.
    if (function || (target && space_.find_function(*target))) {
      std::set<std::pair<uint64_t, int>> visited_functions;
      entry->second = follow_branch(*call, function.value_or(CodeRange{callee, callee + 1}),
                                    max_tail_call_depth, visited_functions);
    }
  }
  return entry->second;
}

bool CallSiteAnalyzer::is_api(uint64_t function) {
  const LoadedModule* module = space_.find_module_by_code(function);
  return module != nullptr && module->file &&
         is_gpu_api(module->file->get_symbol(function - *module->bias).name);
}

std::optional<uint64_t> CallSiteAnalyzer::find_tail_called_api(uint64_t return_address, uint64_t callee) {
  const auto call = find_call_before(return_address);
  const auto target = call ? resolve_branch_target(*call) : std::nullopt;
  const auto function = space_.find_function(callee);
  if (!target || (function && function->contains(*target))) return std::nullopt;
  if (is_api(*target)) return target;
  // The program's own wrapper can end in a tail call too. The target is certain only if there is exactly one.
  const std::vector<Branch>& tail_jumps = get_tail_calls(*target);
  const auto tail_target = tail_jumps.size() == 1 ? resolve_branch_target(tail_jumps.front()) : std::nullopt;
  return tail_target && !(function && function->contains(*tail_target)) && is_api(*tail_target)
             ? tail_target
             : std::nullopt;
}

FrameLayout CallSiteAnalyzer::get_frame_layout(const CodeRange& function) {
  const auto [entry, is_new] = frame_layouts_.try_emplace(function.start);
  if (is_new) {
    const size_t size = std::min(function.end - function.start, max_decoded_function_size);
    entry->second = symbolizer::analyze_frame_layout(space_.read_code(function.start, size), function.start);
  }
  return entry->second;
}

}  // namespace hangtrap::symbolizer
