#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace hangtrap::symbolizer {

/// Reads a process's memory. The result is shorter than `size` if the rest cannot be read.
using ReadMemoryFunction = std::function<std::string(uint64_t address, size_t size)>;

/// The offsets within CPython's structures that depend on its version or build, on 64-bit Linux.
struct PythonLayout {
  int minor = 0;
  /// Within _PyRuntime.
  uint64_t first_interpreter = 0;
  /// Within PyInterpreterState. Before 3.12 `gil` is the offset of the GIL itself within _PyRuntime.
  uint64_t next_interpreter = 0, first_thread = 0, modules = 0, gil = 0;
  /// Within PyThreadState.
  uint64_t pthread = 0, frame = 0;
  /// In 3.11 and 3.12 `frame` points to a record on the C stack, which has the frame pointer at this offset.
  std::optional<uint64_t> frame_in_record;
  /// Within a frame.
  uint64_t caller = 0, code = 0, instruction = 0, globals = 0, locals = 0, frame_owner = 0;
  /// Within a code object.
  uint64_t first_line = 0, file = 0, name = 0, line_table = 0, local_names = 0, bytecode = 0;
  /// Within a heap type: the keys that its instances share.
  uint64_t shared_keys = 0;
  /// Since 3.14t: a code object's thread-local copies of its bytecode, and a frame's index into them.
  uint64_t bytecode_copies = 0, bytecode_index = 0;
  bool is_free_threaded = false;

  /// Returns sizeof(PyObject).
  uint64_t get_header_size() const { return is_free_threaded ? 32 : 16; }
};

/// Returns the layout of CPython 3.`minor`, whose _PyRuntime is at `runtime`; nullopt if it is not supported.
std::optional<PythonLayout> read_python_layout(const ReadMemoryFunction& read_memory, uint64_t runtime,
                                               int minor);

}  // namespace hangtrap::symbolizer
