#include "symbolizer/cuda/warp_locator.hpp"

#include <algorithm>

namespace hangtrap::symbolizer {
namespace {

/// In instructions.
constexpr uint64_t max_barrier_distance = 32;

/// Returns true for a file of the CUDA toolkit or of Triton's library, such as the one that defines
/// atomicAdd.
bool is_gpu_library_source(const SourceFrame& frame) {
  static constexpr std::string_view markers[] = {
      "-linux/include/",   "/include/cuda/",   "/include/cccl/",
      "/cuda/include/",    "/include/crt/",    "/cooperative_groups",
      "/triton/language/", "/usr/include/sm_", "/device_atomic_functions."};
  return std::ranges::any_of(
      markers, [&](std::string_view marker) { return frame.file.find(marker) != std::string::npos; });
}

}  // namespace

WarpLocator::WarpLocator(DeviceCode& code, const std::vector<CoreWarp>& warps) : code_(code) {
  for (const CoreWarp& warp : warps)
    barriers_by_block_[{warp.device, warp.grid_id, warp.block}].insert(find_preceding_barrier(warp));
}

const WarpLocator::ResolvedAddress& WarpLocator::resolve_address(uint64_t address) {
  const auto [entry, is_new] = resolved_addresses_.try_emplace(address);
  ResolvedAddress& resolved = entry->second;
  if (!is_new) return resolved;
  WarpGroup& location = resolved.location;
  const Symbol function = code_.find_function(address);
  location.function = function.name;
  const std::vector<SourceFrame> frames = code_.find_source_frames(address);
  if (!frames.empty()) {
    const auto program_frame = std::ranges::find_if_not(frames, is_gpu_library_source);
    resolved.is_in_library = program_frame == frames.end();
    const SourceFrame& frame = resolved.is_in_library ? frames.back() : *program_frame;
    if (!frame.function.empty() && frame.line) location.function = frame.function;
    location.file = frame.file;
    location.line = frame.line;
  }
  if (!location.line && !function.name.empty()) location.offset = Address{address - function.start};
  return resolved;
}

std::optional<uint64_t> WarpLocator::find_preceding_barrier(const CoreWarp& warp) const {
  if (warp.is_fault_address || warp.exception != 0) return std::nullopt;
  // Drivers before r590 record no barrier state. A barrier defers blocking: the warp goes on with arithmetic,
  // and stops before the next memory access or branch.
  for (uint64_t distance = 1; distance <= max_barrier_distance; ++distance) {
    const uint64_t address = warp.address - distance * gpu_instruction_size;
    const GpuInstruction instruction = code_.decode_instruction(address);
    if (instruction == GpuInstruction::block_barrier || instruction == GpuInstruction::other_barrier)
      return address;
    if (instruction != GpuInstruction::arithmetic) break;
  }
  return std::nullopt;
}

std::optional<uint64_t> WarpLocator::find_blocking_barrier(const CoreWarp& warp) {
  const std::optional<uint64_t> barrier = find_preceding_barrier(warp);
  const bool has_every_warp_arrived = barrier &&
                                      code_.decode_instruction(*barrier) == GpuInstruction::block_barrier &&
                                      barriers_by_block_[{warp.device, warp.grid_id, warp.block}].size() == 1;
  return has_every_warp_arrived ? std::nullopt : barrier;
}

WarpGroup WarpLocator::locate_warp(const CoreWarp& warp) {
  // The program counter has already advanced past a trap, or past the call of a failed assertion.
  const uint64_t previous_address = warp.address - gpu_instruction_size;
  const GpuInstruction previous = code_.decode_instruction(previous_address);
  const bool is_at_previous =
      !warp.is_fault_address && ((previous == GpuInstruction::trap && warp.has_trapped) ||
                                 (previous == GpuInstruction::call && warp.exception != 0));
  const std::optional<uint64_t> barrier = find_blocking_barrier(warp);
  const ResolvedAddress* resolved =
      &resolve_address(barrier.value_or(is_at_previous ? previous_address : warp.address));
  for (const uint64_t return_address : warp.return_addresses) {
    if (resolved->location.line && !resolved->is_in_library) break;
    const ResolvedAddress& caller = resolve_address(return_address - gpu_instruction_size);
    if (caller.location.line && !caller.is_in_library) resolved = &caller;
  }
  WarpGroup group = resolved->location;
  group.exception = warp.exception == 0 && warp.has_trapped ? "trap" : describe_gpu_exception(warp.exception);
  group.is_at_barrier = barrier.has_value();
  return group;
}

SystemText describe_gpu_exception(uint32_t exception) {
  static const std::map<uint32_t, const char*> descriptions{{0, ""},
                                                            {1, "illegal address"},
                                                            {2, "stack overflow"},
                                                            {3, "hardware stack overflow"},
                                                            {4, "illegal instruction"},
                                                            {5, "out-of-range shared or local address"},
                                                            {6, "misaligned address"},
                                                            {7, "invalid address space"},
                                                            {8, "invalid program counter"},
                                                            {9, "hardware stack overflow"},
                                                            {10, "illegal address"},
                                                            {11, "misaligned address"},
                                                            {12, "failed assertion"},
                                                            {13, "system call error"},
                                                            {14, "illegal address"},
                                                            {17, "out-of-range cluster address"},
                                                            {18, "access to an exited block of the cluster"},
                                                            {19, "overwritten stack canary"},
                                                            {20, "invalid tensor memory access"},
                                                            {21, "tensor memory leak"},
                                                            {22, "call that requires a newer driver"},
                                                            {23, "misaligned program counter"},
                                                            {24, "program counter overflow"}};
  const auto found = descriptions.find(exception);
  return found != descriptions.end() ? SystemText(found->second)
                                     : SystemText(fmt::format("exception {}", exception));
}

}  // namespace hangtrap::symbolizer
