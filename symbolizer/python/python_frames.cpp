#include "symbolizer/python/python_frames.hpp"

#include "os/files/file_io.hpp"
#include "symbolizer/python/line_table.hpp"

namespace hangtrap::symbolizer {
namespace {

constexpr uint64_t max_frame_slot_count = 4096;
constexpr size_t max_code_table_size = 4 * os::MiB;

}  // namespace

pid_t find_thread_by_ident(const std::vector<PythonThread>& threads, uint64_t ident) {
  const auto thread = std::ranges::find(threads, ident, &PythonThread::ident);
  return thread == threads.end() ? 0 : thread->tid;
}

std::vector<PythonObject> PythonFrameReader::read_references(uint64_t address, uint64_t count) {
  std::vector<PythonObject> references = objects_.read_words(address, std::min(count, max_frame_slot_count));
  // Since 3.14 the low bits are a tag, and one tag marks an integer that is not an object.
  constexpr uint64_t tag_mask = 3;
  constexpr uint64_t integer_tag = 3;
  for (PythonObject& reference : references)
    reference = (reference & tag_mask) == integer_tag ? 0 : reference & ~tag_mask;
  return references;
}

std::optional<PythonFrame> PythonFrameReader::read_frame(uint64_t address) {
  const std::vector<PythonObject> executable = read_references(address + layout_.code, 1);
  if (executable.empty()) return std::nullopt;
  const PythonObject code = executable.front();
  PythonFrame frame{address, code, objects_.read_string(objects_.read_value(code + layout_.name)),
                    objects_.read_string(objects_.read_value(code + layout_.file))};
  if (frame.function.empty()) return std::nullopt;
  if (layout_.minor <= 10) {
    frame.instruction_offset =
        int64_t{objects_.read_value<int32_t>(address + layout_.instruction)} * (layout_.minor == 10 ? 2 : 1);
    return frame;
  }
  uint64_t bytecode = code + layout_.bytecode;
  if (layout_.bytecode_copies != 0) {
    const uint64_t index = objects_.read_value<uint32_t>(address + layout_.bytecode_index);
    bytecode = objects_.read_value(objects_.read_value(code + layout_.bytecode_copies) + 8 * (index + 1));
  }
  frame.instruction_offset =
      static_cast<int64_t>(objects_.read_value(address + layout_.instruction) - bytecode);
  return frame;
}

Frame PythonFrameReader::describe_frame(const PythonFrame& frame) {
  const auto [line, is_new] = lines_.try_emplace({frame.code, frame.instruction_offset});
  if (is_new) {
    line->second = find_python_line(
        layout_.minor,
        objects_.read_raw_text(objects_.read_value(frame.code + layout_.line_table), max_code_table_size),
        objects_.read_value<int32_t>(frame.code + layout_.first_line), frame.instruction_offset);
  }
  return {
      .origin = FrameOrigin::python, .function = frame.function, .file = frame.file, .line = line->second};
}

std::vector<std::string_view> PythonFrameReader::read_names(PythonObject tuple) {
  std::vector<std::string_view> names;
  for (const PythonObject name : objects_.read_items(tuple, max_frame_slot_count))
    names.emplace_back(objects_.read_string(name));
  return names;
}

const std::vector<std::string_view>& PythonFrameReader::read_local_names(PythonObject code) {
  const auto [entry, is_new] = local_names_.try_emplace(code);
  if (!is_new) return entry->second;
  entry->second = read_names(objects_.read_value(code + layout_.local_names));
  if (layout_.minor >= 11) return entry->second;
  constexpr uint64_t cell_names_offset = 88;
  constexpr uint64_t free_names_offset = 80;
  for (const uint64_t offset : {cell_names_offset, free_names_offset})
    std::ranges::copy(read_names(objects_.read_value(code + offset)), std::back_inserter(entry->second));
  return entry->second;
}

const std::vector<std::string_view>& PythonFrameReader::read_used_names(PythonObject code) {
  const auto [entry, is_new] = used_names_.try_emplace(code);
  if (is_new) entry->second = read_names(objects_.read_field(code, layout_.minor >= 11 ? 16 : 48));
  return entry->second;
}

std::vector<PythonVariable> PythonFrameReader::read_locals(const PythonFrame& frame) {
  const std::vector<std::string_view>& names = read_local_names(frame.code);
  std::vector<PythonVariable> locals;
  for (size_t index = 0; PythonObject value : read_references(frame.address + layout_.locals, names.size())) {
    if (objects_.read_type_name(value) == "cell") value = objects_.read_field(value, 0);
    if (value != 0) locals.push_back({names[index], value});
    ++index;
  }
  return locals;
}

uint64_t PythonFrameReader::get_stack_address(const PythonFrame& frame) {
  return frame.address + layout_.locals + 8 * read_local_names(frame.code).size();
}

std::vector<PythonObject> PythonFrameReader::read_stack_slots(const PythonFrame& frame) {
  const uint64_t stack_size_offset = layout_.first_line - (layout_.minor >= 11 ? 4 : 8);
  return read_references(get_stack_address(frame),
                         objects_.read_value<uint32_t>(frame.code + stack_size_offset));
}

std::vector<PythonObject> PythonFrameReader::read_suspended_stack(const PythonFrame& frame) {
  const uint64_t bottom = get_stack_address(frame);
  uint64_t top = 0;
  if (layout_.minor == 9) {
    top = objects_.read_value(frame.address + 72);
  } else if (layout_.minor == 10) {
    top = bottom + 8 * uint64_t{objects_.read_value<uint32_t>(frame.address + 80)};
  } else if (layout_.minor <= 13) {
    top = frame.address + layout_.locals + 8 * uint64_t{objects_.read_value<uint32_t>(frame.address + 64)};
  } else {
    top = objects_.read_value(frame.address + 64);
  }
  const uint64_t depth = (top - bottom) / 8;
  return read_references(bottom, depth <= max_frame_slot_count ? depth : 0);
}

// The slots below the depth to which an exception would unwind the value stack are certainly in use.
uint64_t PythonFrameReader::read_handler_stack_depth(const PythonFrame& frame) {
  if (layout_.minor >= 11) {
    return find_python_handler_depth(
        objects_.read_raw_text(objects_.read_field(frame.code, 24), max_code_table_size),
        frame.instruction_offset);
  }
  // The block stack precedes the locals. Each block is a type, a handler and a stack depth.
  constexpr uint64_t max_block_count = 20;
  constexpr uint64_t block_size = 12;
  const uint64_t blocks = frame.address + layout_.locals - max_block_count * block_size;
  const uint64_t block_count = objects_.read_value<uint32_t>(blocks - 8);
  if (block_count == 0 || block_count > max_block_count) return 0;
  return objects_.read_value<uint32_t>(blocks + block_count * block_size - 4);
}

bool PythonFrameReader::is_exit_method(PythonObject callable) {
  constexpr std::string_view name = "__exit__";
  if (objects_.read_type_name(callable) == "method") callable = objects_.read_field(callable, 0);
  const std::string& type_name = objects_.read_type_name(callable);
  if (type_name == "builtin_function_or_method") {
    const uint64_t c_name = objects_.read_value(objects_.read_field(callable, 0));
    return read_c_string(objects_.read_bytes(c_name, name.size() + 1)) == name;
  }
  if (type_name == "method_descriptor") return objects_.read_string(objects_.read_field(callable, 8)) == name;
  const PythonObject code = objects_.read_function(callable).code;
  return code != 0 && objects_.read_string(objects_.read_value(code + layout_.name)) == name;
}

std::vector<PythonObject> PythonFrameReader::read_context_managers(const PythonFrame& frame) {
  const std::vector<PythonObject> stack =
      read_references(get_stack_address(frame), read_handler_stack_depth(frame));
  std::vector<PythonObject> managers;
  for (size_t index = 0; index < stack.size(); ++index) {
    if (!is_exit_method(stack[index])) continue;
    // Since 3.14 the method is unbound, and the object is in the next slot.
    const PythonObject bound_object = objects_.read_bound_object(stack[index]);
    if (bound_object != 0 || index + 1 < stack.size())
      managers.push_back(bound_object != 0 ? bound_object : stack[index + 1]);
  }
  return managers;
}

}  // namespace hangtrap::symbolizer
