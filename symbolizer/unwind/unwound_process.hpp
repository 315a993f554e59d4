#pragma once

#include "evidence/missing_evidence.hpp"
#include "symbolizer/elf/address_space.hpp"
#include "symbolizer/python/python_stacks.hpp"
#include "symbolizer/unwind/cfi_walker.hpp"

// The first stage of symbolization, which uses only the process's memory and the module files, without debug
// files.
namespace hangtrap::symbolizer {

/// A distinct code location, shared by all stacks that contain it.
struct CodeLocation {
  Frame frame;
  /// The link-time address to look up in debug files.
  std::optional<uint64_t> lookup_address;
};

struct UnwoundThread {
  /// Indexes into UnwoundProcess::locations, innermost first.
  std::vector<uint32_t> locations;
  PythonStack python;
  WalkResult::EndReason end_reason = WalkResult::EndReason::root;
  bool is_uncertain = false;
  PythonThreadState python_state;
  std::optional<uint64_t> recovered_frame_pointer;
};

struct UnwoundProcess {
  std::vector<Module> modules;
  /// One for each module; null if it was not needed or could not be loaded.
  std::vector<std::shared_ptr<ModuleFile>> files;
  std::vector<CodeLocation> locations;
  std::vector<UnwoundThread> threads;
  std::vector<PythonTask> tasks;
  std::map<uint64_t, std::string> variable_names;
  std::vector<MissingEvidence> missing_evidence;
};

struct UnwindRequest {
  std::vector<ThreadImage> threads;
  /// Data addresses to symbolize, such as those of mutexes.
  std::vector<uint64_t> variables;
  /// Also read the build ids of modules that are on no stack.
  bool all_build_ids = false;
  /// See PythonRequest::with_references.
  bool with_python_references = false;
};

/// Can block indefinitely on the process's memory or files.
UnwoundProcess unwind_process(const ProcessImage& process, const UnwindRequest& request, ModuleCache& cache);

}  // namespace hangtrap::symbolizer
