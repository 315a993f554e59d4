#include "symbolizer/python/python_objects.hpp"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>

namespace hangtrap::symbolizer {
namespace {

// These count from the end of the object's header.
namespace object_field {
constexpr uint64_t length = 0;
constexpr uint64_t bytes_content = 16;
constexpr uint64_t string_state = 16;
constexpr uint64_t list_items = 8;
constexpr uint64_t set_mask = 16;
constexpr uint64_t set_table = 24;
constexpr uint64_t dict_keys = 16;
constexpr uint64_t dict_values = 24;
constexpr uint64_t type_name = 8;
constexpr uint64_t type_basic_size = 16;
constexpr uint64_t type_flags = 152;
constexpr uint64_t type_members = 224;
constexpr uint64_t type_base = 240;
constexpr uint64_t type_dict_offset = 272;
}  // namespace object_field

constexpr uint64_t inline_values_flag = 1 << 2;
constexpr uint64_t managed_dict_flag = 1 << 4;
constexpr uint64_t heap_type_flag = 1 << 9;

constexpr size_t max_python_string_length = 4096;
constexpr size_t max_c_name_size = 64;
constexpr size_t max_attribute_count = 4096;
constexpr int max_base_class_count = 16;

uint64_t get_string_text_offset(const PythonLayout& layout, bool is_ascii) {
  if (layout.minor >= 12) return layout.get_header_size() + (is_ascii ? 24 : 40);
  return layout.get_header_size() + (is_ascii ? 32 : 56);
}

}  // namespace

PythonObject find_variable(const std::vector<PythonVariable>& variables, std::string_view name) {
  const auto variable = std::ranges::find(variables, name, &PythonVariable::name);
  return variable == variables.end() ? 0 : variable->value;
}

std::string PythonObjectReader::read_bytes(uint64_t address, size_t size) {
  if (has_reached_read_limit()) return {};
  remaining_read_cost_ -= static_cast<int64_t>(1 + size / 32);
  return read_memory_(address, size);
}

std::vector<uint64_t> PythonObjectReader::read_words(uint64_t address, size_t count) {
  const std::string bytes = read_bytes(address, count * sizeof(uint64_t));
  std::vector<uint64_t> words(bytes.size() / sizeof(uint64_t));
  if (!words.empty()) std::memcpy(words.data(), bytes.data(), words.size() * sizeof(uint64_t));
  return words;
}

PythonObject PythonObjectReader::read_type(PythonObject object) {
  return object == 0 ? 0 : read_value(object + layout_.get_header_size() - sizeof(uint64_t));
}

const PythonObjectReader::TypeInfo& PythonObjectReader::describe_type(PythonObject type) {
  const auto [entry, is_new] = types_.try_emplace(type);
  if (const uint64_t name = is_new ? read_field(type, object_field::type_name) : 0; name != 0) {
    entry->second = {std::string(read_c_string(read_bytes(name, max_c_name_size))),
                     read_field(type, object_field::type_base)};
  }
  return entry->second;
}

bool PythonObjectReader::is_instance(PythonObject object, std::string_view type_name) {
  PythonObject type = read_type(object);
  for (int depth = 0; type != 0 && depth < max_base_class_count; ++depth) {
    const TypeInfo& info = describe_type(type);
    if (info.name == type_name) return true;
    type = info.base;
  }
  return false;
}

const std::string& PythonObjectReader::read_string(PythonObject object) {
  const auto [entry, is_new] = strings_.try_emplace(object);
  if (!is_new) return entry->second;
  const int interned_bit_count = layout_.is_free_threaded && layout_.minor >= 14 ? 8 : 2;
  const uint64_t state = read_field(object, object_field::string_state) >> interned_bit_count;
  const size_t width = state & 7;
  const bool is_compact = (state & 8) != 0;
  const bool is_ascii = (state & 16) != 0;
  const uint64_t length = read_field(object, object_field::length);
  if (!is_compact || width == 0 || width > sizeof(char32_t) || length > max_python_string_length)
    return entry->second;
  const std::string raw = read_bytes(object + get_string_text_offset(layout_, is_ascii), length * width);
  std::u32string code_points(raw.size() / width, 0);
  for (size_t index = 0; index < code_points.size(); ++index)
    std::memcpy(&code_points[index], &raw[index * width], width);
  return entry->second = boost::locale::conv::utf_to_utf<char>(code_points);
}

std::string PythonObjectReader::read_raw_text(PythonObject object, size_t max_size) {
  const uint64_t offset = read_type_name(object) == "str"
                              ? get_string_text_offset(layout_, true)
                              : layout_.get_header_size() + object_field::bytes_content;
  return read_bytes(object + offset, std::min(read_field(object, object_field::length), max_size));
}

std::optional<uint64_t> PythonObjectReader::read_integer(PythonObject object) {
  constexpr int bits_per_digit = 30;
  if (!is_instance(object, "int")) return std::nullopt;
  const uint64_t digit_count = read_field(object, object_field::length) >> (layout_.minor >= 12 ? 3 : 0);
  if (digit_count > 3) return std::nullopt;
  uint64_t value = 0;
  for (uint64_t index = 0; index < digit_count; ++index) {
    const uint64_t digit = read_value<uint32_t>(object + layout_.get_header_size() + 8 + 4 * index);
    value |= digit << (bits_per_digit * index);
  }
  return value;
}

std::vector<PythonObject> PythonObjectReader::read_items(PythonObject object, size_t max_count) {
  const std::string& type_name = read_type_name(object);
  const size_t count = std::min(read_field(object, object_field::length), max_count);
  if (type_name == "list") return read_words(read_field(object, object_field::list_items), count);
  // Since 3.14 a tuple stores its hash before its items.
  if (type_name == "tuple")
    return read_words(object + layout_.get_header_size() + (layout_.minor >= 14 ? 16 : 8), count);
  if (type_name != "set") return {};
  const std::vector<uint64_t> table =
      read_words(read_field(object, object_field::set_table),
                 2 * std::min(read_field(object, object_field::set_mask) + 1, 8 * max_count));
  std::vector<PythonObject> items;
  constexpr uint64_t deleted_entry_hash = UINT64_MAX;
  for (size_t index = 0; index + 1 < table.size() && items.size() < max_count; index += 2) {
    if (table[index] != 0 && table[index + 1] != deleted_entry_hash) items.push_back(table[index]);
  }
  return items;
}

std::vector<PythonObject> PythonObjectReader::read_weak_set(PythonObject object) {
  std::vector<PythonObject> items = read_items(find_attribute(object, "data"));
  for (PythonObject& item : items) item = read_field(item, 0);
  std::erase_if(items, [&](PythonObject item) { return read_type_name(item) == "NoneType"; });
  return items;
}

std::vector<std::pair<PythonObject, PythonObject>> PythonObjectReader::read_dict_entries(uint64_t keys,
                                                                                         uint64_t values,
                                                                                         size_t max_count) {
  if (keys == 0) return {};
  uint64_t first_entry = 0;
  size_t words_per_entry = 3;
  if (layout_.minor >= 11) {
    first_entry = keys + 32 + (uint64_t{1} << (read_value<uint8_t>(keys + 9) & 63));
    if (const bool has_only_string_keys = read_value<uint8_t>(keys + 10) != 0; has_only_string_keys)
      words_per_entry = 2;
  } else {
    const uint64_t index_count = read_value(keys + 8);
    first_entry = keys + 40 + index_count * (index_count <= 0xff ? 1 : index_count <= 0xffff ? 2 : 4);
  }
  const size_t count = std::min(read_value(keys + (layout_.minor >= 11 ? 24 : 32)), max_count);
  const std::vector<uint64_t> words = read_words(first_entry, count * words_per_entry);
  std::vector<std::pair<PythonObject, PythonObject>> entries;
  for (size_t index = 0; index < words.size() / words_per_entry; ++index) {
    const size_t end = (index + 1) * words_per_entry;
    const PythonObject value =
        values == 0 ? words[end - 1] : read_value(values + (layout_.minor >= 13 ? 8 : 0) + 8 * index);
    if (value != 0) entries.emplace_back(words[end - 2], value);
  }
  return entries;
}

std::vector<std::pair<PythonObject, PythonObject>> PythonObjectReader::read_dict(PythonObject dict,
                                                                                 size_t max_count) {
  if (!is_instance(dict, "dict")) return {};
  return read_dict_entries(read_field(dict, object_field::dict_keys),
                           read_field(dict, object_field::dict_values), max_count);
}

PythonObject PythonObjectReader::find_dict_value(PythonObject dict, std::string_view key) {
  for (const auto& [name, value] : read_dict(dict)) {
    if (read_field(name, object_field::length) == key.size() && read_string(name) == key) return value;
  }
  return 0;
}

std::vector<std::pair<PythonObject, PythonObject>> PythonObjectReader::read_instance_dict(
    PythonObject object) {
  const PythonObject type = read_type(object);
  const uint64_t flags = read_field(type, object_field::type_flags);
  if (layout_.minor < 11 || (flags & managed_dict_flag) == 0) {
    const uint64_t offset = read_field(type, object_field::type_dict_offset);
    return read_dict(static_cast<int64_t>(offset) > 0 ? read_value(object + offset) : 0, max_attribute_count);
  }
  // Until its __dict__ is requested, an instance stores only the values, and its type stores the keys.
  const PythonObject dict = read_value(object - (layout_.is_free_threaded ? 8 : 24));
  uint64_t values = 0;
  if (layout_.minor == 11) {
    values = read_value(object - 32);
  } else if (layout_.minor == 12) {
    values = (dict & 1) != 0 ? dict + 1 : 0;
  } else if (dict == 0 && (flags & inline_values_flag) != 0) {
    values = object + read_field(type, object_field::type_basic_size);
  }
  return values == 0 ? read_dict(dict, max_attribute_count)
                     : read_dict_entries(read_value(type + layout_.shared_keys), values, max_attribute_count);
}

const std::vector<std::pair<std::string, uint64_t>>& PythonObjectReader::read_slots(PythonObject type) {
  constexpr uint64_t member_size = 40;
  constexpr int object_member_type = 16;
  constexpr uint64_t max_slot_count = 256;
  const auto [entry, is_new] = slots_.try_emplace(type);
  for (int depth = 0; is_new && depth < max_base_class_count &&
                      (read_field(type, object_field::type_flags) & heap_type_flag) != 0;
       ++depth, type = describe_type(type).base) {
    const uint64_t members = read_field(type, object_field::type_members);
    const uint64_t count = std::min(read_field(type, object_field::length), max_slot_count);
    for (uint64_t member = members; member < members + count * member_size; member += member_size) {
      if (read_value<int32_t>(member + 8) == object_member_type)
        entry->second.emplace_back(read_c_string(read_bytes(read_value(member), max_c_name_size)),
                                   read_value(member + 16));
    }
  }
  return entry->second;
}

std::vector<PythonVariable> PythonObjectReader::read_attributes(PythonObject object) {
  std::vector<PythonVariable> attributes;
  for (const auto& [name, value] : read_instance_dict(object))
    attributes.push_back({read_string(name), value});
  for (const auto& [name, offset] : read_slots(read_type(object)))
    attributes.push_back({name, read_value(object + offset)});
  return attributes;
}

PythonObject PythonObjectReader::find_attribute(PythonObject object, std::string_view name) {
  return find_variable(read_attributes(object), name);
}

PythonObject PythonObjectReader::read_bound_object(PythonObject method) {
  const std::string& type_name = read_type_name(method);
  return type_name == "method" || type_name == "builtin_function_or_method" ? read_field(method, 8) : 0;
}

PythonObjectReader::Function PythonObjectReader::read_function(PythonObject function) {
  if (read_type_name(function) != "function") return {};
  if (layout_.minor == 9) return {read_field(function, 0), read_field(function, 8), read_field(function, 32)};
  return {read_field(function, 32), read_field(function, 0), read_field(function, 56)};
}

}  // namespace hangtrap::symbolizer
