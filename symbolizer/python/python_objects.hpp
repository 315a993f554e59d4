#pragma once

#include <unordered_map>
#include <vector>

#include "symbolizer/elf/elf_file.hpp"
#include "symbolizer/python/python_layout.hpp"

namespace hangtrap::symbolizer {

/// The address of a PyObject in the target. 0 is no object.
using PythonObject = uint64_t;

struct PythonVariable {
  /// Valid as long as the PythonObjectReader.
  std::string_view name;
  PythonObject value = 0;
};

/// Reads CPython's objects. Any address is a valid argument: unreadable memory or an object of the wrong type
/// gives 0 or an empty result. Types and strings are cached, so an instance serves one point in time.
class PythonObjectReader {
 public:
  static constexpr size_t max_item_count = 100'000;

  PythonObjectReader(ReadMemoryFunction read_memory, const PythonLayout& layout)
      : read_memory_(std::move(read_memory)), layout_(layout) {}

  const PythonLayout& get_layout() const { return layout_; }

  /// Returns nothing once the read limit is reached, which bounds the work on corrupt memory.
  std::string read_bytes(uint64_t address, size_t size);
  bool has_reached_read_limit() const { return remaining_read_cost_ <= 0; }

  template <class T = uint64_t>
  T read_value(uint64_t address) {
    return read_at_offset<T>(read_bytes(address, sizeof(T))).value_or(0);
  }
  std::vector<uint64_t> read_words(uint64_t address, size_t count);
  /// `offset` counts from the end of the object's header.
  uint64_t read_field(PythonObject object, uint64_t offset) {
    return object == 0 ? 0 : read_value(object + layout_.get_header_size() + offset);
  }

  PythonObject read_type(PythonObject object);
  const std::string& read_type_name(PythonObject object) { return describe_type(read_type(object)).name; }
  /// Whether the object's type, or one of its primary bases, has the name `type_name`.
  bool is_instance(PythonObject object, std::string_view type_name);

  /// Returns a str as UTF-8; empty if it has more than 4,096 characters.
  const std::string& read_string(PythonObject object);
  /// Returns the start of a bytes object or of an ASCII str.
  std::string read_raw_text(PythonObject object, size_t max_size);
  /// Reads a non-negative int or a bool.
  std::optional<uint64_t> read_integer(PythonObject object);
  /// Returns the items of a tuple, list or set.
  std::vector<PythonObject> read_items(PythonObject object, size_t max_count = max_item_count);
  /// Returns the live objects of a weakref.WeakSet.
  std::vector<PythonObject> read_weak_set(PythonObject object);
  /// Returns the keys and values of a dict.
  std::vector<std::pair<PythonObject, PythonObject>> read_dict(PythonObject dict,
                                                               size_t max_count = max_item_count);
  PythonObject find_dict_value(PythonObject dict, std::string_view key);
  /// Returns the attributes that an instance, a module or a class itself stores.
  std::vector<PythonVariable> read_attributes(PythonObject object);
  PythonObject find_attribute(PythonObject object, std::string_view name);
  /// Returns the object to which a Python or built-in method is bound.
  PythonObject read_bound_object(PythonObject method);

  struct Function {
    PythonObject code = 0, globals = 0, closure = 0;
  };
  Function read_function(PythonObject function);

 private:
  struct TypeInfo {
    std::string name;
    PythonObject base = 0;
  };

  const TypeInfo& describe_type(PythonObject type);
  std::vector<std::pair<PythonObject, PythonObject>> read_dict_entries(uint64_t keys, uint64_t values,
                                                                       size_t max_count);
  std::vector<std::pair<PythonObject, PythonObject>> read_instance_dict(PythonObject object);
  /// Returns the names and offsets of the __slots__ of `type` and its bases.
  const std::vector<std::pair<std::string, uint64_t>>& read_slots(PythonObject type);

  ReadMemoryFunction read_memory_;
  PythonLayout layout_;
  int64_t remaining_read_cost_ = 20'000'000;
  std::unordered_map<PythonObject, TypeInfo> types_;
  std::unordered_map<PythonObject, std::string> strings_;
  std::unordered_map<PythonObject, std::vector<std::pair<std::string, uint64_t>>> slots_;
};

/// Returns the value of the first variable with this name, or 0.
PythonObject find_variable(const std::vector<PythonVariable>& variables, std::string_view name);

}  // namespace hangtrap::symbolizer
