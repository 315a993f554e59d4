#pragma once

#include <initializer_list>
#include <iterator>

#include "evidence/classified_text.hpp"
#include "evidence/reflection.hpp"
#include "evidence/units.hpp"

namespace hangtrap {

/// The stored form also omits members that are false or empty lists.
enum class JsonForm { shown, stored };

/// A member that is written even if `text` is empty, whereas an empty std::string is omitted.
struct JsonString {
  std::string text;

  operator std::string_view() const { return text; }
};

/// Writes evidence types as one line of JSON in ASCII. A member is omitted if its value is unknown or an
/// empty string. Durations and timestamps are seconds. Boost's serializer is not used, since it writes 1.5
/// as 1.5E0 and passes on invalid UTF-8 and the control characters above ASCII.
class JsonWriter {
 public:
  explicit JsonWriter(JsonForm form = JsonForm::shown) : form_(form) {}

  template <class T>
  void write_value(const T& value);

  /// `write_members` and `write_items` are called without arguments.
  template <class WriteMembers>
  void write_object(const WriteMembers& write_members) {
    open_container('{');
    write_members();
    close_container('}');
  }
  template <class WriteItems>
  void write_array(const WriteItems& write_items) {
    open_container('[');
    write_items();
    close_container(']');
  }

  /// An array with an object for each of `items`, whose members write_members(item) writes.
  template <class Items, class WriteMembers>
  void write_objects(const Items& items, const WriteMembers& write_members) {
    write_array([&] {
      for (const auto& item : items) write_object([&] { write_members(item); });
    });
  }

  /// The member's value must be written next.
  JsonWriter& write_key(std::string_view key);

  template <class T>
  void write_member(std::string_view key, const T& value) {
    if (!is_omitted(value)) write_key(key).write_value(value);
  }

  /// Writes the fields of `record` as members of the current object.
  template <Record T>
  void write_fields(const T& record, std::initializer_list<std::string_view> excluded_keys = {}) {
    for_each_stored_field(record, [&](std::string_view key, const auto& field) {
      constexpr bool keeps_empty_text = requires {
        T::has_text_when_empty;
      };
      if ((keeps_empty_text || !is_omitted(field)) && std::ranges::count(excluded_keys, key) == 0)
        write_key(key).write_value(field);
    });
  }

  /// Adds the members that `members` has written outside any object, so that they are formatted only once.
  void copy_members(const JsonWriter& members);

  /// Returns the text, terminated by a newline.
  std::string take_line();

 private:
  template <class T>
  bool is_omitted(const T& value) const {
    if constexpr (std::same_as<T, std::optional<bool>>) {
      // An omitted `false` would be read back as unknown.
      return !value;
    } else if constexpr (Optional<T>) {
      return !value || is_omitted(*value);
    } else if constexpr (std::derived_from<T, std::string>) {
      return value.empty();
    } else if constexpr (List<T>) {
      return form_ == JsonForm::stored && value.empty();
    } else if constexpr (std::same_as<T, bool>) {
      return form_ == JsonForm::stored && !value;
    } else {
      return false;
    }
  }

  void write_token(std::string_view token);
  void write_string(std::string_view text);
  void write_double(double number);
  void open_container(char bracket);
  void close_container(char bracket);

  JsonForm form_;
  std::string text_;
  bool needs_comma_ = false;
};

template <class T>
void JsonWriter::write_value(const T& value) {
  if constexpr (Record<T>) {
    write_object([&] { write_fields(value); });
  } else if constexpr (Optional<T>) {
    value ? write_value(*value) : write_token("null");
  } else if constexpr (std::convertible_to<T, std::string_view>) {
    write_string(value);
  } else if constexpr (requires { typename T::mapped_type; }) {
    write_object([&] {
      for (const auto& [key, item] : value) write_key(key).write_value(item);
    });
  } else if constexpr (std::ranges::range<T>) {
    write_array([&] {
      for (const auto& item : value) write_value(item);
    });
  } else if constexpr (NamedEnum<T>) {
    write_string(get_enum_name(value));
  } else if constexpr (std::same_as<T, Address>) {
    write_string(fmt::format("{:#x}", to_integer(value)));
  } else if constexpr (std::same_as<T, Timestamp>) {
    write_value(value.time_since_epoch());
  } else if constexpr (ChronoDuration<T>) {
    write_double(Seconds(value).count());
  } else if constexpr (std::same_as<T, bool>) {
    write_token(value ? "true" : "false");
  } else if constexpr (std::floating_point<T>) {
    write_double(value);
  } else {
    static_assert(std::integral<T>, "T has no JSON form");
    write_token(std::to_string(value));
  }
}

/// Returns the line for an object whose members write_members(writer) writes.
template <class WriteMembers>
std::string format_json_object(const WriteMembers& write_members) {
  JsonWriter writer;
  writer.write_object([&] { write_members(writer); });
  return writer.take_line();
}

template <class T>
std::string format_json(const T& value, JsonForm form = JsonForm::shown) {
  JsonWriter writer(form);
  writer.write_value(value);
  return writer.take_line();
}

/// Whether JSON can hold `text` unchanged. Invalid bytes are written as U+FFFD.
bool is_valid_utf8(std::string_view text);

}  // namespace hangtrap
