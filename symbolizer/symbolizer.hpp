#pragma once

#include "evidence/missing_evidence.hpp"
#include "evidence/process.hpp"
#include "symbolizer/process_image.hpp"
#include "symbolizer/python/python_thread_state.hpp"
#include "symbolizer/reference_query.hpp"

namespace hangtrap::symbolizer {

struct SymbolizerOptions {
  /// Files, lines and inlined calls, from DWARF.
  bool with_lines = true;
  bool use_debuginfod = false;
  bool all_build_ids = true;
};

struct SymbolizedStack {
  /// Indexes into the frames, innermost first.
  std::vector<uint32_t> frames;
  /// Unwinding with all of the thread's registers may give a better stack.
  bool is_uncertain = false;
  /// Why the stack does not reach the thread's entry function; null if it does.
  const char* truncation_reason = nullptr;
  PythonThreadState python_state;
  /// See UnwoundStack.
  std::optional<uint64_t> recovered_frame_pointer;
};

struct SymbolizedStacks {
  std::vector<Module> modules;
  std::vector<Frame> frames;
  /// One for each input thread.
  std::vector<SymbolizedStack> stacks;
  /// Their thread ids are in the process's own PID namespace.
  std::vector<AsyncTask> tasks;
  /// One for each input variable; empty if it has no symbol.
  std::vector<std::string> variable_names;
  std::vector<MissingEvidence> missing_evidence;
};

/// Turns registers and memory into frames. Caches loaded modules for later calls. Every call has a timeout,
/// and reports what timed out as missing evidence.
class Symbolizer {
 public:
  explicit Symbolizer(SymbolizerOptions options = {});
  ~Symbolizer();

  /// `with_python_references` adds asyncio tasks, and the names and referring threads of Python's locks.
  SymbolizedStacks symbolize_stacks(const ProcessImage& process, std::vector<ThreadImage> threads,
                                    const std::vector<uint64_t>& variables,
                                    bool with_python_references = false);

  /// Returns the address of each exported variable in `names`, from the executable or its C, C++, Python and
  /// ROCr libraries; 0 if none defines it.
  std::vector<uint64_t> find_variables(const ProcessImage& process, const std::vector<std::string>& names);

  /// See reference_finder.hpp. Returns an empty list on timeout.
  std::vector<ObjectReferences> find_references(const ProcessImage& process, const ReferenceQuery& query);

 private:
  struct Cache;
  SymbolizerOptions options_;
  std::unique_ptr<Cache> cache_;
};

}  // namespace hangtrap::symbolizer
