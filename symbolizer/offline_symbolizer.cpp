#include "symbolizer/offline_symbolizer.hpp"

#include <set>

#include "symbolizer/frame_table.hpp"

namespace hangtrap::symbolizer {
namespace {

/// Returns the frames whose address is the exact program counter; all others have a return address.
std::set<uint32_t> find_innermost_frames(const Process& process) {
  std::set<uint32_t> frames;
  for (const Thread& thread : process.threads) {
    for (bool is_first = true; const uint32_t index : thread.stack) {
      if (std::exchange(is_first, process.frames[index].origin == FrameOrigin::signal)) frames.insert(index);
    }
  }
  return frames;
}

void symbolize_thread_location(ThreadLocation& location, const Process& process) {
  const auto thread = std::ranges::find(process.threads, location.tid, &Thread::tid);
  if (thread == process.threads.end() || !location.function.empty() || location.module.empty()) return;
  const auto innermost = std::ranges::find_if(thread->stack, [&](uint32_t frame_index) {
    return process.get_module_path(process.frames[frame_index]) == location.module &&
           !process.frames[frame_index].inlined;
  });
  if (innermost != thread->stack.end()) location.function = process.frames[*innermost].function;
}

}  // namespace

OfflineSymbolizer::DebugSource* OfflineSymbolizer::find_debug_source(const std::string& build_id) {
  if (const auto cached = sources_.find(build_id); cached != sources_.end()) return &cached->second;
  const auto file = ElfFile::open(index_.find_debug_file(build_id));
  return file ? &sources_.emplace(build_id, DebugSource{ModuleFile(file, 0), DwarfReader(file, nullptr)})
                     .first->second
              : nullptr;
}

size_t OfflineSymbolizer::symbolize_frames(Process& process) {
  const std::set<uint32_t> exact_pc_frames = find_innermost_frames(process);
  std::vector<Frame> frames;
  std::vector<uint32_t> first_frame_indexes;
  size_t symbolized_count = 0;
  for (const Frame& frame : process.frames) {
    const auto index = static_cast<uint32_t>(first_frame_indexes.size());
    first_frame_indexes.push_back(static_cast<uint32_t>(frames.size()));
    DebugSource* source = frame.module && frame.offset && frame.file.empty()
                              ? find_debug_source(process.modules[*frame.module].build_id)
                              : nullptr;
    if (source == nullptr) {
      frames.push_back(frame);
      continue;
    }
    const uint64_t address = to_integer(*frame.offset) - (exact_pc_frames.contains(index) ? 0 : 1);
    const ModuleDebugInfo::AddressInfo address_info{
        source->symbols.get_symbol(address),
        with_lines_ ? source->lines.find_source_frames(address) : std::vector<SourceFrame>()};
    std::ranges::move(expand_inlined_frames(frame, &address_info), std::back_inserter(frames));
    symbolized_count += frames.back().function != frame.function || frames.back().line ? 1 : 0;
  }
  first_frame_indexes.push_back(static_cast<uint32_t>(frames.size()));
  const auto renumber_frames = [&](std::vector<uint32_t>& stack) {
    for (const uint32_t index : std::exchange(stack, {})) {
      for (uint32_t frame = first_frame_indexes[index]; frame < first_frame_indexes[index + 1]; ++frame)
        stack.push_back(frame);
    }
  };
  for (Thread& thread : process.threads) renumber_frames(thread.stack);
  for (AsyncTask& task : process.tasks) renumber_frames(task.stack);
  process.frames = std::move(frames);
  return symbolized_count;
}

size_t OfflineSymbolizer::symbolize_frames(Snapshot& snapshot) {
  size_t symbolized_count = 0;
  for (Process& process : snapshot.samples.front().processes) {
    symbolized_count += symbolize_frames(process);
    for (size_t index = 0; snapshot.diagnosis && index < snapshot.diagnosis->root_cause_threads.size();
         ++index)
      symbolize_thread_location(snapshot.diagnosis->root_cause_threads[index], process);
  }
  return symbolized_count;
}

}  // namespace hangtrap::symbolizer
