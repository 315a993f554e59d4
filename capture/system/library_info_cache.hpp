#pragma once

#include <map>

#include "evidence/missing_evidence.hpp"
#include "evidence/process.hpp"

namespace hangtrap::capture {

/// Reads information from module files and caches it, so that each file is read once per session.
class LibraryInfoCache {
 public:
  /// Adds versions, GPU architectures and any missing build ids to `modules`, with a timeout. `pid` is a
  /// process in whose mount namespace the files are visible, or 0.
  void add_library_info(std::vector<Module>& modules, pid_t pid,
                        std::vector<MissingEvidence>& missing_evidence);
  /// Returns one module for each distinct file. Symbolic links are resolved, since only a library's real name
  /// has its full version.
  std::vector<Module> resolve_paths(const std::vector<std::string>& paths);

 private:
  std::map<std::string, Module> modules_;
  std::map<std::string, Module> resolved_;
};

}  // namespace hangtrap::capture
