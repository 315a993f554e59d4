#include "symbolizer/python/python_layout.hpp"

#include <algorithm>

#include "symbolizer/elf/elf_file.hpp"

namespace hangtrap::symbolizer {
namespace {

// As offsetof gives them for each version's headers.
// clang-format off
constexpr PythonLayout fixed_python_layouts[] = {
    { 9, 32, 0,  8, 856, 352, 176, 24, {}, 24, 32, 104, 48, 360,  0, 40, 104, 112, 120, 72,   0,   0},
    {10, 32, 0,  8, 856, 352, 176, 24, {}, 24, 32,  96, 48, 352,  0, 40, 104, 112, 120, 72,   0,   0},
    {11, 40, 0, 16, 888, 360, 152, 56,  8, 48, 32,  56,  8,  72, 69, 72, 112, 120, 136, 96, 184, 872},
    {12, 40, 0, 72, 944, 384, 136, 56,  0,  8,  0,  56, 24,  72, 70, 68, 112, 120, 136, 96, 192, 880}};
// clang-format on

/// Word indexes into _Py_DebugOffsets, with which _PyRuntime begins. The `*_section` members are the indexes
/// of the sections for one structure each.
struct DebugOffsetIndexes {
  int minor;
  uint64_t modules, current_frame, thread_id, frame_section, code_section, object_section;
};

constexpr DebugOffsetIndexes debug_offset_indexes[] = {
    {13, 11, 23, 24, 28, 34, 44}, {14, 12, 26, 27, 31, 39, 50}, {15, 12, 26, 30, 39, 47, 58}};

}  // namespace

std::optional<PythonLayout> read_python_layout(const ReadMemoryFunction& read_memory, uint64_t runtime,
                                               int minor) {
  if (const auto* fixed = std::ranges::find(fixed_python_layouts, minor, &PythonLayout::minor);
      fixed != std::end(fixed_python_layouts))
    return *fixed;
  const auto* indexes = std::ranges::find(debug_offset_indexes, minor, &DebugOffsetIndexes::minor);
  if (indexes == std::end(debug_offset_indexes)) return std::nullopt;
  const std::string table = read_memory(runtime, 1024);
  const auto get_offset = [&](uint64_t index) {
    return read_at_offset<uint64_t>(table, 8 * index).value_or(0);
  };
  PythonLayout layout{.minor = minor,
                      .first_interpreter = get_offset(5),
                      .next_interpreter = get_offset(8),
                      .first_thread = get_offset(9),
                      .modules = get_offset(indexes->modules),
                      .gil = get_offset(indexes->modules + 3),
                      .pthread = get_offset(indexes->thread_id),
                      .frame = get_offset(indexes->current_frame),
                      .caller = get_offset(indexes->frame_section + 1),
                      .code = get_offset(indexes->frame_section + 2),
                      .instruction = get_offset(indexes->frame_section + 3),
                      .globals = 24,
                      .locals = get_offset(indexes->frame_section + 4),
                      .frame_owner = get_offset(indexes->frame_section + 5),
                      .first_line = get_offset(indexes->code_section + 5),
                      .file = get_offset(indexes->code_section + 1),
                      .name = get_offset(indexes->code_section + 2),
                      .line_table = get_offset(indexes->code_section + 4),
                      .local_names = get_offset(indexes->code_section + 7),
                      .bytecode = get_offset(indexes->code_section + 9),
                      .is_free_threaded = get_offset(2) != 0};
  // A prerelease can have a different table.
  if (get_offset(indexes->object_section) != layout.get_header_size()) return std::nullopt;
  layout.shared_keys = minor >= 15 ? get_offset(indexes->object_section + 9) : layout.get_header_size() + 864;
  if (minor >= 14 && layout.is_free_threaded) {
    layout.bytecode_copies = get_offset(indexes->code_section + 10);
    layout.bytecode_index = get_offset(indexes->frame_section + 7);
  }
  return layout;
}

}  // namespace hangtrap::symbolizer
