#include "symbolizer/frame_table.hpp"

#include "symbolizer/elf/fortran_names.hpp"

namespace hangtrap::symbolizer {

std::vector<Frame> expand_inlined_frames(Frame outer, const ModuleDebugInfo::AddressInfo* address_info) {
  if (address_info == nullptr || outer.origin == FrameOrigin::inferred) return {outer};
  if (outer.symbol_source == SymbolSource::none) {
    outer.function = !address_info->symbol.name.empty() || address_info->source_frames.empty()
                         ? address_info->symbol.name
                         : address_info->source_frames.back().function;
    if (!outer.function.empty()) outer.symbol_source = SymbolSource::debug_file;
  }
  if (is_fortran_main_program(outer.function) && !address_info->source_frames.empty() &&
      !address_info->source_frames.back().function.empty())
    outer.function = address_info->source_frames.back().function;
  std::vector<Frame> frames;
  for (const SourceFrame& source : address_info->source_frames) {
    Frame& frame = frames.emplace_back(outer);
    frame.file = source.file;
    frame.line = source.line;
    if (&source == &address_info->source_frames.back()) break;
    frame.inlined = true;
    frame.function = source.function;
    frame.symbol_source = SymbolSource::debug_file;
  }
  if (frames.empty()) frames.push_back(outer);
  return frames;
}

FrameTable::FrameTable(const UnwoundProcess& process,
                       const std::map<uint32_t, AddressInfoMap>& address_infos) {
  for (const CodeLocation& location : process.locations) {
    const auto module_infos =
        location.lookup_address ? address_infos.find(*location.frame.module) : address_infos.end();
    const bool has_info =
        module_infos != address_infos.end() && module_infos->second.contains(*location.lookup_address);
    first_frame_indexes_.push_back(static_cast<uint32_t>(frames_.size()));
    for (Frame& frame : expand_inlined_frames(
             location.frame, has_info ? &module_infos->second.at(*location.lookup_address) : nullptr)) {
      frames_.push_back(std::move(frame));
    }
  }
  first_frame_indexes_.push_back(static_cast<uint32_t>(frames_.size()));
}

std::vector<uint32_t> FrameTable::build_stack(const UnwoundThread& thread) {
  const auto is_interpreter_loop = [&](uint32_t location) {
    return !thread.python.empty() &&
           frames_[first_frame_indexes_[location + 1] - 1].function.starts_with("_PyEval_EvalFrameDefault");
  };
  // If the native stack is complete, the two stacks are matched from their outer ends, which do not change.
  size_t remaining_loop_count =
      thread.end_reason == WalkResult::EndReason::root
          ? static_cast<size_t>(std::ranges::count_if(thread.locations, is_interpreter_loop))
          : thread.python.size();
  std::vector<uint32_t> stack;
  size_t group = 0;
  const auto add_python_frames_except = [&](size_t outer_groups) {
    for (; group + outer_groups < thread.python.size(); ++group) {
      for (const Frame& frame : thread.python[group]) stack.push_back(intern_python_frame(frame));
    }
  };
  for (const uint32_t location : thread.locations) {
    if (remaining_loop_count > 0 && is_interpreter_loop(location))
      add_python_frames_except(--remaining_loop_count);
    for (uint32_t frame = first_frame_indexes_[location]; frame < first_frame_indexes_[location + 1]; ++frame)
      stack.push_back(frame);
  }
  add_python_frames_except(0);
  return stack;
}

uint32_t FrameTable::intern_python_frame(const Frame& frame) {
  const auto [entry, is_new] =
      python_frame_indexes_.try_emplace({frame.function, frame.file, frame.line}, frames_.size());
  if (is_new) frames_.push_back(frame);
  return entry->second;
}

}  // namespace hangtrap::symbolizer
