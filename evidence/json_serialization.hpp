#pragma once

#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parse.hpp>

#include "evidence/campaign.hpp"
#include "evidence/json.hpp"
#include "evidence/json_writer.hpp"
#include "os/text_fields.hpp"

// Template definitions for json.hpp, to be included only by the source file that instantiates them for a
// type. Parsing uses Boost.JSON for speed, since a journal has millions of lines.
namespace hangtrap {

/// These throw if an index is out of range, so that readers need no bounds checks.
void validate_record(const Snapshot& snapshot);
void validate_record(const Campaign& campaign);
void validate_record(const PostRunState& post_run_state);

/// Sets the fields that an earlier release did not store.
void migrate_record(MissingEvidence& missing_item);

/// `memory_budget` is the number of bytes that lists may still allocate: three bytes of input, "{},", can
/// expand to a record of kilobytes.
template <class T>
void decode_json(const boost::json::value& json, T& value, size_t& memory_budget) {
  if (json.is_null()) return;
  if constexpr (Record<T>) {
    for (const auto& member : json.as_object()) {
      const std::string_view key = member.key();
      bool is_found = false;
      for_each_stored_field(value, [&](std::string_view name, auto& field) {
        if (is_found || name != key) return;
        is_found = true;
        decode_json(member.value(), field, memory_budget);
      });
    }
    if constexpr (requires { migrate_record(value); }) migrate_record(value);
    if constexpr (requires { validate_record(value); }) validate_record(value);
  } else if constexpr (Optional<T>) {
    decode_json(json, value.emplace(), memory_budget);
  } else if constexpr (List<T>) {
    const size_t required_size = json.as_array().size() * sizeof(typename T::value_type);
    if (required_size > memory_budget)
      throw std::runtime_error("it is too large: its lists would take over 64 times its size, or 4 GiB");
    memory_budget -= required_size;
    value.reserve(json.as_array().size());
    for (const boost::json::value& item : json.as_array())
      decode_json(item, value.emplace_back(), memory_budget);
  } else if constexpr (std::derived_from<T, std::string>) {
    static_cast<std::string&>(value).assign(json.as_string().data(), json.as_string().size());
  } else if constexpr (NamedEnum<T>) {
    const auto enumerator = parse_enum<T>(json.as_string());
    if (!enumerator) throw std::runtime_error("an enumeration field has an unknown value");
    value = *enumerator;
  } else if constexpr (std::same_as<T, Address>) {
    const auto address = os::parse_integer<uint64_t>(json.as_string(), 16);
    if (!address) throw std::runtime_error("it is damaged: an address is not hexadecimal");
    value = Address{*address};
  } else if constexpr (std::same_as<T, Timestamp>) {
    Duration since_epoch{};
    decode_json(json, since_epoch, memory_budget);
    value = Timestamp(since_epoch);
  } else if constexpr (ChronoDuration<T>) {
    value = std::chrono::round<T>(Seconds(std::clamp(json.to_number<double>(), -4e9, 9e9)));
  } else if constexpr (std::same_as<T, bool>) {
    value = json.as_bool();
  } else {
    value = json.to_number<T>();
  }
}

template <class T>
std::string to_json_line(const T& value) {
  return format_json(value, JsonForm::stored);
}

template <class T>
T from_json_text(std::string_view text) {
  unsigned char first_block[4096];
  boost::json::monotonic_resource memory(first_block);
  boost::json::error_code error;
  // The parser's default maximum nesting depth is 32.
  const boost::json::value json = boost::json::parse(text, error, &memory);
  if (error == boost::json::error::too_deep) throw std::runtime_error("it is nested more than 32 deep");
  if (error || !json.is_object())
    throw std::runtime_error("it is damaged: " + (error ? error.message() : "not an object"));
  T value;
  size_t memory_budget = std::min(64 * text.size() + os::MiB, 4096 * os::MiB);
  try {
    if (const auto* format = json.get_object().if_contains("format");
        format != nullptr && format->to_number<int>() > format_version)
      throw std::runtime_error(fmt::format("format {} needs a newer hangtrap", format->to_number<int>()));
    decode_json(json, value, memory_budget);
  } catch (const boost::system::system_error&) {
    throw std::runtime_error("it is damaged: a value is of the wrong type");
  } catch (const std::invalid_argument& mismatch) {
    throw std::runtime_error(std::string("it is damaged: a value is ") + mismatch.what());
  }
  return value;
}

#define HANGTRAP_STORED_AS_JSON(Type)             \
  template std::string to_json_line(const Type&); \
  template Type from_json_text(std::string_view);

}  // namespace hangtrap
