#pragma once

#include <set>

#include "symbolizer/arch/x86_64_decoder.hpp"
#include "symbolizer/elf/address_space.hpp"

namespace hangtrap::symbolizer {

/// Determines the target of the call instruction before a return address.
class CallSiteAnalyzer {
 public:
  enum class Reachability { impossible, possible, proven };

  explicit CallSiteAnalyzer(AddressSpace& space) : space_(space) {}

  bool is_return_address(uint64_t address);
  /// Returns whether the call before `return_address` can have reached the code at `callee`, directly or
  /// through tail calls.
  Reachability check_reachability(uint64_t return_address, uint64_t callee);
  /// Returns the GPU API function that was called before `return_address` and whose frame a tail call
  /// removed.
  std::optional<uint64_t> find_tail_called_api(uint64_t return_address, uint64_t callee);
  FrameLayout get_frame_layout(const CodeRange& function);

 private:
  const std::optional<Branch>& find_call_before(uint64_t address);
  std::optional<uint64_t> resolve_branch_target(Branch branch);
  const std::vector<Branch>& get_tail_calls(uint64_t function);
  /// `visited_functions` has the start and the remaining depth of each function that has been searched.
  Reachability follow_branch(Branch branch, const CodeRange& callee, int remaining_depth,
                             std::set<std::pair<uint64_t, int>>& visited_functions);
  bool is_api(uint64_t function);

  AddressSpace& space_;
  std::unordered_map<uint64_t, std::optional<Branch>> calls_;
  std::unordered_map<uint64_t, std::vector<Branch>> tail_calls_;
  std::unordered_map<uint64_t, FrameLayout> frame_layouts_;
  std::map<std::pair<uint64_t, uint64_t>, Reachability> reachability_;
};

}  // namespace hangtrap::symbolizer
