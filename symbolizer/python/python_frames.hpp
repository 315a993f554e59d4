#pragma once

#include <map>

#include "evidence/process.hpp"
#include "symbolizer/python/python_objects.hpp"

namespace hangtrap::symbolizer {

/// An interpreter frame in the target. The strings are valid as long as the PythonObjectReader.
struct PythonFrame {
  uint64_t address = 0;
  PythonObject code = 0;
  std::string_view function;
  std::string_view file;
  /// The byte offset of the current instruction.
  int64_t instruction_offset = 0;

  bool is_in(std::string_view file_suffix, std::string_view function_name) const {
    return function == function_name && file.ends_with(file_suffix);
  }
};

/// A thread that has a PyThreadState.
struct PythonThread {
  /// In the process's own PID namespace.
  pid_t tid = 0;
  uint64_t state = 0;
  /// The result of threading.get_ident().
  uint64_t ident = 0;
  /// Innermost first.
  std::vector<PythonFrame> frames;
};

/// Returns the id of the thread in `threads` whose ident is `ident`, or 0.
pid_t find_thread_by_ident(const std::vector<PythonThread>& threads, uint64_t ident);

/// Reads frames, with their variables and value stacks.
class PythonFrameReader {
 public:
  explicit PythonFrameReader(PythonObjectReader& objects)
      : objects_(objects), layout_(objects.get_layout()) {}

  PythonObjectReader& get_objects() { return objects_; }

  /// Returns nullopt if the frame has no named code object.
  std::optional<PythonFrame> read_frame(uint64_t address);
  /// Returns the frame as evidence, with its line number.
  Frame describe_frame(const PythonFrame& frame);

  /// Returns the bound locals, with the contents of cells in place of the cells.
  std::vector<PythonVariable> read_locals(const PythonFrame& frame);
  PythonObject find_local(const PythonFrame& frame, std::string_view name) {
    return find_variable(read_locals(frame), name);
  }
  PythonObject read_globals(const PythonFrame& frame) {
    return objects_.read_value(frame.address + layout_.globals);
  }
  /// Returns the names of the locals of `code`. Those of its closure come last.
  const std::vector<std::string_view>& read_local_names(PythonObject code);
  /// Returns the names of the globals and attributes that `code` uses.
  const std::vector<std::string_view>& read_used_names(PythonObject code);

  /// Returns every slot of the value stack. A running frame does not store its stack depth, so some slots can
  /// refer to objects that have been freed.
  std::vector<PythonObject> read_stack_slots(const PythonFrame& frame);
  /// Returns the value stack of a suspended generator or coroutine, bottom first.
  std::vector<PythonObject> read_suspended_stack(const PythonFrame& frame);
  /// Returns the context managers of the `with` statements whose bodies the frame is in.
  std::vector<PythonObject> read_context_managers(const PythonFrame& frame);

 private:
  std::vector<std::string_view> read_names(PythonObject tuple);
  uint64_t get_stack_address(const PythonFrame& frame);
  std::vector<PythonObject> read_references(uint64_t address, uint64_t count);
  uint64_t read_handler_stack_depth(const PythonFrame& frame);
  bool is_exit_method(PythonObject callable);

  PythonObjectReader& objects_;
  const PythonLayout& layout_;
  std::unordered_map<PythonObject, std::vector<std::string_view>> local_names_;
  std::unordered_map<PythonObject, std::vector<std::string_view>> used_names_;
  std::map<std::pair<PythonObject, int64_t>, std::optional<int>> lines_;
};

}  // namespace hangtrap::symbolizer
