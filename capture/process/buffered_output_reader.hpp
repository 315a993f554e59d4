#pragma once

#include <map>

#include "capture/process/fortran_units.hpp"
#include "capture/process/threads/raw_process.hpp"
#include "symbolizer/python/python_stdout.hpp"
#include "symbolizer/symbolizer.hpp"

namespace hangtrap::capture {

/// Reads output that bypasses hangtrap's pipe: text that is still in a process's C, C++, Fortran or Python
/// buffers, and output redirected to files. Does not modify the process.
class BufferedOutputReader {
 public:
  explicit BufferedOutputReader(symbolizer::Symbolizer& symbolizer) : symbolizer_(symbolizer) {}

  /// `captured` must include the process's memory map.
  void locate_buffers(const CapturedProcess& captured);
  bool needs_buffer_lookup(pid_t process) const;

  struct OutputUpdate {
    /// The text added since the last update, by source.
    std::map<std::string, std::string> added;
    std::string unflushed;
    bool has_files = false;
    bool stdout_is_a_file = false;
    uint64_t file_growth = 0;
  };
  /// Has a timeout. Returns an empty update while an earlier read is still blocked.
  OutputUpdate read_output(const std::vector<pid_t>& processes);

 private:
  struct Buffers {
    std::shared_ptr<const os::ProcessMemory> memory;
    uint64_t stdio = 0;
    uint64_t iostream = 0;
    std::optional<symbolizer::PythonStdout> python;
    /// The process runs Python, but its sys.stdout has not been found.
    bool is_python_stdout_missing = false;
    std::optional<FortranUnits> fortran;
    /// The process has loaded libgfortran, but its units have not been found.
    bool are_fortran_units_missing = false;
    std::string content;
    /// The lookup is retried, because the process may not have loaded its libraries yet.
    int attempt_count = 0;
  };
  struct State {
    std::map<pid_t, Buffers> buffers;
    std::map<std::string, uint64_t> file_sizes;

    void read_buffers(pid_t process, OutputUpdate& update);
    /// Returns whether `path` is a regular file.
    bool read_file(const std::string& path, OutputUpdate& update);
  };

  symbolizer::Symbolizer& symbolizer_;
  std::shared_ptr<State> state_ = std::make_shared<State>();
  std::weak_ptr<State> blocked_state_;
};

}  // namespace hangtrap::capture
