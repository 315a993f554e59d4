#pragma once

#include "symbolizer/unwind/unwound_process.hpp"

namespace hangtrap::symbolizer {

/// Returns the frames at one address, innermost first. `address_info` may be null.
std::vector<Frame> expand_inlined_frames(Frame outer, const ModuleDebugInfo::AddressInfo* address_info);

using AddressInfoMap = std::map<uint64_t, ModuleDebugInfo::AddressInfo>;

/// A process's distinct frames, and each thread's indexes into them, with inlined calls and Python frames
/// inserted.
class FrameTable {
 public:
  /// `address_infos` is keyed by module index.
  FrameTable(const UnwoundProcess& process, const std::map<uint32_t, AddressInfoMap>& address_infos);

  std::vector<uint32_t> build_stack(const UnwoundThread& thread);
  uint32_t intern_python_frame(const Frame& frame);
  std::vector<Frame> take_frames() && { return std::move(frames_); }

 private:
  std::vector<Frame> frames_;
  std::vector<uint32_t> first_frame_indexes_;
  std::map<std::tuple<std::string, std::string, std::optional<int>>, uint32_t> python_frame_indexes_;
};

}  // namespace hangtrap::symbolizer
