#pragma once

#include <set>

#include "symbolizer/python/python_frames.hpp"

namespace hangtrap::symbolizer {

/// Whether `file` is a part of the standard library that implements threads or waits for them.
bool is_synchronization_module(std::string_view file);

struct ThreadReferences {
  /// The targets that were found, each with the name of a variable or attribute that refers to it.
  std::map<PythonObject, std::string_view> names;
  /// The search reached its limit, so the thread may refer to other targets too.
  bool is_incomplete = false;
};

/// Finds the objects that a thread's frames can reach: through locals, cells and the globals that their code
/// names, and from there through a few levels of attributes, containers and functions of the same module.
class PythonReferenceFinder {
 public:
  PythonReferenceFinder(PythonFrameReader& frames, std::set<PythonObject> targets)
      : frames_(frames), objects_(frames.get_objects()), targets_(std::move(targets)) {}

  ThreadReferences find_references(const PythonThread& thread);

 private:
  /// An object to visit, and the code and globals through which it was reached.
  struct Reference {
    PythonVariable variable;
    int depth = 0;
    PythonObject code = 0, globals = 0;
  };

  void add_named_values(PythonObject container, Reference origin, std::vector<Reference>& references);
  void add_children(const Reference& parent, std::vector<Reference>& references);
  const std::vector<PythonVariable>& read_children(PythonObject object);

  PythonFrameReader& frames_;
  PythonObjectReader& objects_;
  std::set<PythonObject> targets_;
  size_t remaining_visit_count_ = 500'000;
  std::unordered_map<PythonObject, std::vector<PythonVariable>> children_;
  std::unordered_map<PythonObject, std::unordered_map<std::string_view, PythonObject>> namespaces_;
};

}  // namespace hangtrap::symbolizer
