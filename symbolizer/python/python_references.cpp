#include "symbolizer/python/python_references.hpp"

#include <unordered_set>

namespace hangtrap::symbolizer {
namespace {

constexpr int max_reference_depth = 3;
constexpr size_t max_searched_item_count = 128;
constexpr size_t max_reference_count_per_thread = 20'000;

}  // namespace

bool is_synchronization_module(std::string_view file) {
  return file.ends_with("/threading.py") || file.ends_with("/queue.py") ||
         file.find("/concurrent/futures/") != std::string_view::npos ||
         file.find("/multiprocessing/") != std::string_view::npos;
}

/// Adds the values in a dict, module or class whose names `origin.code` uses.
void PythonReferenceFinder::add_named_values(PythonObject container, Reference origin,
                                             std::vector<Reference>& references) {
  const auto [entry, is_new] = namespaces_.try_emplace(container);
  if (is_new) {
    for (const auto& [key, value] : objects_.read_dict(container))
      entry->second.emplace(objects_.read_string(key), value);
    for (const auto& [name, value] : objects_.read_attributes(container)) entry->second.emplace(name, value);
  }
  for (const std::string_view name : frames_.read_used_names(origin.code)) {
    const auto value = entry->second.find(name);
    if (value == entry->second.end()) continue;
    origin.variable = {name, value->second};
    references.push_back(origin);
  }
}

const std::vector<PythonVariable>& PythonReferenceFinder::read_children(PythonObject object) {
  const auto [entry, is_new] = children_.try_emplace(object);
  std::vector<PythonVariable>& children = entry->second;
  if (!is_new) return children;
  children = objects_.read_attributes(object);
  for (const PythonObject item : objects_.read_items(object, max_searched_item_count))
    children.push_back({{}, item});
  for (const auto& item : objects_.read_dict(object, max_searched_item_count))
    children.push_back({{}, item.second});
  if (const PythonObject self = objects_.read_bound_object(object); self != 0) children.push_back({{}, self});
  for (const PythonObject cell :
       objects_.read_items(objects_.read_function(object).closure, max_searched_item_count))
    children.push_back({{}, objects_.read_field(cell, 0)});
  return children;
}

void PythonReferenceFinder::add_children(const Reference& parent, std::vector<Reference>& references) {
  const PythonObject object = parent.variable.value;
  Reference child = parent;
  ++child.depth;
  if (objects_.is_instance(object, "module") || objects_.is_instance(object, "type"))
    return add_named_values(object, child, references);
  if (const auto function = objects_.read_function(object);
      function.code != 0 && function.globals == parent.globals)
    add_named_values(function.globals, {{}, child.depth, function.code, function.globals}, references);
  for (const PythonVariable& variable : read_children(object)) {
    child.variable = {variable.name.empty() ? parent.variable.name : variable.name, variable.value};
    references.push_back(child);
  }
}

ThreadReferences PythonReferenceFinder::find_references(const PythonThread& thread) {
  std::vector<Reference> references;
  // The user's frames come first, so that their names for an object take precedence.
  for (const bool is_library : {false, true}) {
    for (const PythonFrame& frame : thread.frames) {
      if (is_synchronization_module(frame.file) != is_library) continue;
      if (references.size() > max_reference_count_per_thread) break;
      const PythonObject globals = frames_.read_globals(frame);
      for (const PythonVariable& local : frames_.read_locals(frame))
        references.push_back(
            {{is_library ? std::string_view() : local.name, local.value}, 0, frame.code, globals});
      // The library's globals refer to every thread.
      if (!is_library) add_named_values(globals, {{}, 0, frame.code, globals}, references);
    }
  }
  ThreadReferences result;
  std::unordered_set<PythonObject> visited_objects;
  for (size_t index = 0; index < references.size(); ++index) {
    if (index == max_reference_count_per_thread || remaining_visit_count_ == 0) {
      result.is_incomplete = true;
      break;
    }
    --remaining_visit_count_;
    const Reference reference = references[index];
    const auto [name, object] = reference.variable;
    if (targets_.contains(object) && result.names[object].empty()) result.names[object] = name;
    // The result for a module depends on the code that refers to it.
    if (reference.depth < max_reference_depth &&
        (visited_objects.insert(object).second || namespaces_.contains(object)))
      add_children(reference, references);
  }
  result.is_incomplete = result.is_incomplete || objects_.has_reached_read_limit();
  return result;
}

}  // namespace hangtrap::symbolizer
