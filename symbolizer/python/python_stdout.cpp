// The position of the sys module's dictionary differs in every version, so objects are found by their type's
// name. The layouts of the io module's objects have not changed since 3.7.
#include "symbolizer/python/python_stdout.hpp"

#include <map>
#include <set>
#include <utility>

#include "os/files/file_io.hpp"
#include "symbolizer/memory_page_cache.hpp"

namespace hangtrap::symbolizer {
namespace {

namespace python_offset {
constexpr uint64_t size = 0;
constexpr uint64_t dict_keys = 16;
constexpr uint64_t text_io_buffer = 16;
constexpr uint64_t text_io_pending_bytes = 120;
constexpr uint64_t buffered_data = 40;
constexpr uint64_t buffered_write_start = 72;
constexpr uint64_t buffered_write_end = 80;
}  // namespace python_offset

constexpr size_t searched_interpreter_size = 12 * os::KiB;
constexpr size_t searched_dict_size = 6 * os::KiB;
/// sys has about 110 attributes.
constexpr uint64_t min_sys_dict_length = 50;
constexpr uint64_t max_sys_dict_length = 250;
/// TextIOWrapper holds up to 8 KiB in a list, and each print adds two items or more.
constexpr uint64_t max_pending_item_count = 8 * os::KiB;

std::string read_pending_item(PythonObjectReader& objects, PythonObject item, size_t max_size) {
  // Text that is not ASCII has been encoded already.
  const std::string& type_name = objects.read_type_name(item);
  return type_name == "str" || type_name == "bytes" ? objects.read_raw_text(item, max_size) : "";
}

std::string read_binary_buffer(PythonObjectReader& objects, PythonObject buffer, size_t max_size) {
  if (objects.read_type_name(buffer) != "_io.BufferedWriter") return {};
  const auto end = static_cast<int64_t>(objects.read_field(buffer, python_offset::buffered_write_end));
  const auto start =
      std::max(static_cast<int64_t>(objects.read_field(buffer, python_offset::buffered_write_start)),
               std::max<int64_t>(end, 0) - static_cast<int64_t>(max_size));
  if (start < 0 || end <= start) return {};
  return objects.read_bytes(
      objects.read_field(buffer, python_offset::buffered_data) + static_cast<uint64_t>(start),
      static_cast<size_t>(end - start));
}

std::string read_pending_text(PythonObjectReader& objects, PythonObject stream, size_t max_size) {
  const PythonObject pending = objects.read_field(stream, python_offset::text_io_pending_bytes);
  if (objects.read_type_name(pending) != "list") return read_pending_item(objects, pending, max_size);
  std::string text;
  // The newline of every print is the same object.
  std::map<PythonObject, std::string> strings;
  for (const PythonObject item : objects.read_items(pending, max_pending_item_count)) {
    if (text.size() >= max_size) break;
    const auto [entry, is_new] = strings.try_emplace(item);
    if (is_new) entry->second = read_pending_item(objects, item, max_size);
    text += entry->second;
  }
  return text;
}

}  // namespace

std::string PythonStdout::read_bytes(uint64_t address, size_t size) const {
  // The heap grows after the map has been read, so an address that is not in the map is tried too.
  const os::Mapping* mapping = os::find_mapping(process_.maps, address);
  if (address < page_size || (mapping != nullptr && mapping->is_device())) return {};
  return process_.memory->read_bytes(address, size);
}

PythonObjectReader PythonStdout::make_object_reader() const {
  return {std::bind_front(&PythonStdout::read_bytes, this), layout_};
}

std::vector<PythonObject> PythonStdout::find_objects(uint64_t address, size_t size,
                                                     std::string_view type_name) const {
  PythonObjectReader objects = make_object_reader();
  const auto is_mapped = [&](uint64_t pointer) {
    return os::find_mapping(process_.maps, pointer) != nullptr;
  };
  std::set<uint64_t> seen;
  std::vector<PythonObject> matches;
  for (const uint64_t word : objects.read_words(address, size / sizeof(uint64_t))) {
    if (is_mapped(word) && seen.insert(word).second && is_mapped(objects.read_type(word)) &&
        objects.read_type_name(word) == type_name)
      matches.push_back(word);
  }
  return matches;
}

std::vector<PythonObject> PythonStdout::find_streams() const {
  return find_objects(make_object_reader().read_field(sys_dict_, python_offset::dict_keys),
                      searched_dict_size, "_io.TextIOWrapper");
}

std::optional<PythonStdout> PythonStdout::find_in_process(const ProcessImage& process, uint64_t runtime,
                                                          uint64_t version) {
  PythonStdout found(process);
  const auto read_word = [&](uint64_t address) { return found.make_object_reader().read_value(address); };
  found.layout_.minor = version != 0 ? static_cast<int>(read_word(version) >> 16 & 0xff) : 0;
  // Of the first interpreter in _PyRuntime: in 3.7, in 3.8 to 3.10, and in 3.11 and 3.12.
  std::vector<uint64_t> interpreter_offsets{24, 32, 40};
  if (found.layout_.minor >= 13) {
    // _PyRuntime begins with a table of offsets, whose start is the same in every version.
    found.layout_.is_free_threaded = read_word(runtime + 16) != 0;
    interpreter_offsets = {read_word(runtime + 40)};
  }
  for (const uint64_t offset : interpreter_offsets) {
    for (const PythonObject dict :
         found.find_objects(read_word(runtime + offset), searched_interpreter_size, "dict")) {
      const uint64_t length = found.make_object_reader().read_field(dict, python_offset::size);
      if (length < min_sys_dict_length || length > max_sys_dict_length) continue;
      found.sys_dict_ = dict;
      if (!found.find_streams().empty()) return found;
    }
  }
  return std::nullopt;
}

std::string PythonStdout::read_unflushed_text(size_t max_size) {
  PythonObjectReader objects = make_object_reader();
  // The interpreter frees the dictionary when it finalizes.
  if (objects.read_type_name(sys_dict_) != "dict") return {};
  std::string entries =
      read_bytes(objects.read_field(sys_dict_, python_offset::dict_keys), searched_dict_size);
  if (std::exchange(sys_dict_entries_, entries) != entries) streams_ = find_streams();

  std::string text;
  // A replacement of sys.stdout often wraps the buffer of the original.
  std::set<PythonObject> seen_buffers;
  for (const PythonObject stream : streams_) {
    const PythonObject buffer = objects.read_field(stream, python_offset::text_io_buffer);
    if (seen_buffers.insert(buffer).second) text += read_binary_buffer(objects, buffer, max_size);
    text += read_pending_text(objects, stream, max_size);
  }
  return text;
}

}  // namespace hangtrap::symbolizer
