#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "evidence/call_classification.hpp"
#include "recorder/apis/queue_effect.hpp"
#include "recorder/layers/trace_buffer.hpp"

// The calls of each API, from which wrappers, entries and reproducers are all derived. A row's text lists the
// parameters as NAME:FORM[INDEX][=WORD], where INDEX is that of the parameter with the length, and may end in
// >TYPE for an object that the call returns. A row without text is recorded by name only.
//
// Some names are significant: `size` is an allocation size, `index` distinguishes settings, `signal` is what
// a call signals, and `waits` is what it waits for. An item *EFFECT names the call's QueueEffect.
namespace hangtrap::probes {

enum class ParameterForm : char {
  number = 'n',
  short_number = 'u',
  /// WORD is the common prefix of the names of its values.
  constant = 'k',
  flags = 'f',
  /// The x and y members of a dim3 that is passed by value.
  short_number_pair = 'x',
  /// Not a parameter of the function: the calling thread's current context. It must be last.
  current_context = '@',
  count = '#',
  handle = 'h',
  retained = '+',
  released = 'r',
  handles = 'H',
  sizes = 'N',
  three_sizes = 'T',
  memory = 'p',
  kernel_value = 'v',
  name = 's',
  options = 'o',
  binary = 'c',
  /// The previous parameter is its count, and the next one its lengths.
  sources = 'C',
  /// One binary per device; the previous parameter has their lengths. Only the first is recorded.
  binaries = 'B',
  properties = 'z',
  /// WORD is the type name, here and for the outputs.
  structure = 'd',
  unrecorded = '-',
  /// Only whether it is null is recorded.
  callback = '!',
  status_out = 'e',
  handle_out = 'O',
  handles_out = 'L',
  /// clGetContextInfo's value, if that is a list of devices.
  devices_out = 'G',
  count_out = '?',
  count_in_out = '&',
  /// clGetEventInfo's value, if that is a status.
  event_status_out = 'A',
};

struct Parameter {
  std::string_view name;
  ParameterForm form = ParameterForm::unrecorded;
  uint8_t length_index = 0;
  std::string_view type_or_prefix;
};

struct ParameterList {
  std::array<Parameter, max_argument_count> list{};
  size_t count = 0;
  /// "value" if the call returns a number that is not a status.
  std::string_view result;
  QueueEffect effect = QueueEffect::none;

  constexpr ParameterList(const char* text) {  // NOLINT(google-explicit-constructor)
    for (std::string_view rest = text; !rest.empty();) {
      const std::string_view item = rest.substr(0, rest.find(' '));
      rest.remove_prefix(std::min(rest.size(), item.size() + 1));
      if (item[0] == '>') {
        result = item.substr(1);
        continue;
      }
      if (item[0] == '*') {
        effect = find_queue_effect(item.substr(1));
        continue;
      }
      const size_t colon = item.find(':');
      const size_t equals = std::min(item.find('='), item.size());
      Parameter& entry = list[count++] = {item.substr(0, colon), ParameterForm{item[colon + 1]}};
      for (size_t position = colon + 2; position < equals; ++position)
        entry.length_index = static_cast<uint8_t>(entry.length_index * 10 + item[position] - '0');
      entry.type_or_prefix = item.substr(std::min(equals + 1, item.size()));
    }
  }

  /// Returns the index of the first parameter with `form`, or `count` if there is none.
  constexpr size_t find_index(ParameterForm form) const {
    size_t index = 0;
    while (index < count && list[index].form != form) ++index;
    return index;
  }

  /// Returns the index of the parameter called `name`, or `count` if there is none.
  constexpr size_t find_index(std::string_view name) const {
    size_t index = 0;
    while (index < count && list[index].name != name) ++index;
    return index;
  }

  constexpr const Parameter* begin() const { return list.data(); }
  constexpr const Parameter* end() const { return list.data() + count; }
};

struct CallRow {
  Api api;
  std::string_view name;
  CallCategory category;
  ParameterList parameters;

  /// False for a launch that is appended to a command list, which is a setup call.
  constexpr bool is_launch() const {
    return category == CallCategory::work &&
           (parameters.effect == QueueEffect::kernel || parameters.effect == QueueEffect::graph);
  }
};

enum class CallId : uint16_t {
#define CALL(name, category, text) name,
#include "recorder/apis/cuda.def"
#include "recorder/apis/hip.def"
#include "recorder/apis/hsa.def"
#include "recorder/apis/level_zero.def"
#include "recorder/apis/opencl.def"
#undef CALL
};

inline constexpr CallRow call_rows[] = {
#define CALL(name, category, text) {Api::TABLE_API, #name, CallCategory::category, text},
#define TABLE_API cuda
#include "recorder/apis/cuda.def"
#undef TABLE_API
#define TABLE_API hip
#include "recorder/apis/hip.def"
#undef TABLE_API
#define TABLE_API hsa
#include "recorder/apis/hsa.def"
#undef TABLE_API
#define TABLE_API level_zero
#include "recorder/apis/level_zero.def"
#undef TABLE_API
#define TABLE_API opencl
#include "recorder/apis/opencl.def"
#undef TABLE_API
#undef CALL
};
static_assert(std::size(call_rows) <= entry_call_mask + 1, "an entry has ten bits for its call");

constexpr const CallRow& get_call_row(CallId call) {
  return call_rows[static_cast<size_t>(call)];
}

struct StructureRow {
  std::string_view type;
  /// The Level Zero structure type; 0 if the structure does not start with stype and pNext.
  uint32_t stype;
  ParameterList fields;

  static constexpr size_t get_field_width(ParameterForm form) {
    return form == ParameterForm::short_number || form == ParameterForm::constant ||
                   form == ParameterForm::flags
               ? 4
               : 8;
  }

  /// With `index` equal to the field count, returns the size of the structure.
  constexpr size_t get_field_offset(size_t index) const {
    size_t offset = stype != 0 ? 16 : 0;
    size_t max_width = stype != 0 ? 8 : 4;
    for (size_t position = 0;; ++position) {
      const size_t width = position < fields.count ? get_field_width(fields.list[position].form) : max_width;
      offset = (offset + width - 1) / width * width;
      if (position == index) return offset;
      offset += width;
      max_width = std::max(max_width, width);
    }
  }

  /// Whether the structure contains no pointer, and so can be copied from a pNext chain.
  constexpr bool is_flat() const {
    for (const Parameter& entry : fields) {
      if (get_field_width(entry.form) == 8 && entry.form != ParameterForm::number) return false;
    }
    return stype != 0;
  }
};

inline constexpr StructureRow structure_rows[] = {
#define STRUCTURE(type, stype, text) {#type, stype, text},
#include "recorder/apis/structures.def"
#undef STRUCTURE
};

constexpr const StructureRow* find_structure_by_name(std::string_view type) {
  for (const StructureRow& entry : structure_rows) {
    if (entry.type == type) return &entry;
  }
  return nullptr;
}

constexpr const StructureRow* find_chain_structure(uint64_t stype) {
  for (const StructureRow& entry : structure_rows) {
    if (entry.stype == stype && entry.is_flat()) return &entry;
  }
  return nullptr;
}

}  // namespace hangtrap::probes
