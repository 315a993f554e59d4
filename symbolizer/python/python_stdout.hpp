#pragma once

#include <optional>
#include <string>

#include "symbolizer/process_image.hpp"
#include "symbolizer/python/python_objects.hpp"

namespace hangtrap::symbolizer {

/// Reads the buffers of the text streams in the sys module of a running CPython 3.7 or later: sys.stdout,
/// also after it has been replaced, and similar streams. Calls block while the process's mmap lock is held.
class PythonStdout {
 public:
  /// `runtime` is the address of _PyRuntime, and `version` that of Py_Version or 0. Returns nullopt if the
  /// interpreter has not created its streams yet.
  static std::optional<PythonStdout> find_in_process(const ProcessImage& process, uint64_t runtime,
                                                     uint64_t version);

  /// Returns the text that has been printed and not yet flushed; at most `max_size` bytes from each buffer.
  std::string read_unflushed_text(size_t max_size);

 private:
  explicit PythonStdout(ProcessImage process) : process_(std::move(process)) {}

  std::string read_bytes(uint64_t address, size_t size) const;
  PythonObjectReader make_object_reader() const;
  std::vector<PythonObject> find_objects(uint64_t address, size_t size, std::string_view type_name) const;
  std::vector<PythonObject> find_streams() const;

  ProcessImage process_;
  /// Only the version and the build are set, which determine the layout of the objects that are read.
  PythonLayout layout_;
  PythonObject sys_dict_ = 0;
  /// The dictionary's memory when `streams_` was found in it.
  std::string sys_dict_entries_;
  std::vector<PythonObject> streams_;
};

}  // namespace hangtrap::symbolizer
