#include "recorder/reader/entry_decoder.hpp"

#include <boost/algorithm/hex.hpp>
#include <thread>

#include "evidence/gpu_apis.hpp"
#include "os/concurrency/deadline.hpp"
#include "recorder/reader/constant_names.hpp"

namespace hangtrap::recorder {
namespace {

using probes::ParameterForm;

/// Returns zeros when reading past the end.
class WordCursor {
 public:
  explicit WordCursor(WordSpan words) : remaining_(words) {}

  uint64_t read_word() { return remaining_.empty() ? 0 : take_words(1).front(); }

  std::vector<uint64_t> read_list() {
    const WordSpan items = take_words(std::min(read_word(), probes::max_list_length));
    return {items.begin(), items.end()};
  }

  /// Returns fewer than `size` bytes if the entry ends first.
  std::string_view read_bytes(size_t size) {
    const WordSpan words = take_words((size + 7) / 8);
    return {reinterpret_cast<const char*>(words.data()), std::min(size, words.size_bytes())};
  }

 private:
  WordSpan take_words(size_t count) {
    const WordSpan taken = remaining_.first(std::min(count, remaining_.size()));
    remaining_ = remaining_.subspan(taken.size());
    return taken;
  }

  WordSpan remaining_;
};

std::vector<Operand> read_inputs(const probes::ParameterList& parameters, WordCursor& cursor);

void read_chain(Operand& structure, WordCursor& cursor, size_t link_count) {
  const uint64_t stype = cursor.read_word();
  if (stype == 0 || link_count == probes::max_chain_length) return;
  Operand link{.name = "pNext", .kind = OperandKind::structure, .numbers = {stype}};
  const probes::StructureRow* row = probes::find_chain_structure(stype);
  if (row != nullptr) {
    link.symbolic_name = SystemText(row->type);
    link.fields = read_inputs(row->fields, cursor);
  }
  const std::string name = find_constant_name("ZE_STRUCTURE_TYPE_", static_cast<int64_t>(stype));
  link.fields.insert(link.fields.begin(),
                     {"stype",
                      OperandKind::constant,
                      {stype},
                      stype == probes::unreadable_link ? "<unreadable>" : SystemText(name)});
  read_chain(link, cursor, link_count + 1);
  structure.fields.push_back(std::move(link));
}

void read_structure(Operand& structure, const probes::StructureRow& row, WordCursor& cursor) {
  if (cursor.read_word() == 0) return;
  structure.numbers = {row.stype};
  structure.fields = read_inputs(row.fields, cursor);
  if (row.stype != 0)
    structure.fields.insert(structure.fields.begin(),
                            {"stype",
                             OperandKind::constant,
                             {row.stype},
                             SystemText(find_constant_name("ZE_STRUCTURE_TYPE_", row.stype))});
  read_chain(structure, cursor, 0);
}

/// Returns the OperandKind of a form that is stored as one word, which is 0 for a null pointer.
std::optional<OperandKind> get_pointer_operand_kind(ParameterForm form) {
  switch (form) {
    case ParameterForm::handle:
    case ParameterForm::current_context:
      return OperandKind::handle;
    case ParameterForm::retained:
      return OperandKind::retained;
    case ParameterForm::released:
      return OperandKind::released;
    case ParameterForm::memory:
      return OperandKind::memory;
    case ParameterForm::binary:
    case ParameterForm::binaries:
    case ParameterForm::sources:
      return OperandKind::code;
    case ParameterForm::callback:
      return OperandKind::callback;
    default:
      return std::nullopt;
  }
}

Operand read_input(const probes::Parameter& parameter, std::span<const Operand> previous_operands,
                   WordCursor& cursor) {
  Operand operand{.name = SystemText(parameter.name), .symbolic_name = SystemText(parameter.type_or_prefix)};
  const auto has_form = [&](auto... forms) { return ((parameter.form == forms) || ...); };
  if (const auto pointer_kind = get_pointer_operand_kind(parameter.form)) {
    operand.kind = *pointer_kind;
    if (const uint64_t word = cursor.read_word(); word != 0) operand.numbers = {word};
  } else if (has_form(ParameterForm::number, ParameterForm::short_number, ParameterForm::count)) {
    operand = {operand.name,
               has_form(ParameterForm::count) ? OperandKind::count : OperandKind::number,
               {cursor.read_word()}};
  } else if (has_form(ParameterForm::constant, ParameterForm::flags)) {
    const uint64_t word = cursor.read_word();
    operand = {operand.name,
               OperandKind::constant,
               {word},
               SystemText(has_form(ParameterForm::flags)
                              ? format_flag_names(parameter.type_or_prefix, word)
                              : find_constant_name(parameter.type_or_prefix, static_cast<int64_t>(word)))};
  } else if (has_form(ParameterForm::handles, ParameterForm::sizes, ParameterForm::three_sizes,
                      ParameterForm::short_number_pair, ParameterForm::properties)) {
    operand.kind = has_form(ParameterForm::handles)      ? OperandKind::handles
                   : has_form(ParameterForm::properties) ? OperandKind::properties
                                                         : OperandKind::sizes;
    operand.numbers = cursor.read_list();
  } else if (has_form(ParameterForm::name, ParameterForm::options)) {
    operand.kind = has_form(ParameterForm::name) ? OperandKind::name : OperandKind::options;
    operand.text = cursor.read_bytes(std::min(cursor.read_word(), probes::max_text_length));
  } else if (has_form(ParameterForm::kernel_value)) {
    operand.kind = OperandKind::kernel_value;
    const std::string_view bytes = cursor.read_bytes(
        std::min(previous_operands[parameter.length_index].get_number(), probes::max_value_length));
    boost::algorithm::hex_lower(bytes, std::back_inserter(operand.bytes));
    if (bytes.size() == 8) std::memcpy(&operand.numbers.emplace_back(), bytes.data(), 8);
  } else if (has_form(ParameterForm::structure)) {
    operand.kind = OperandKind::structure;
    read_structure(operand, *probes::find_structure_by_name(parameter.type_or_prefix), cursor);
  } else {
    const bool is_requested = cursor.read_word() != 0;
    operand.kind = has_form(ParameterForm::count_in_out)       ? OperandKind::count_in_out
                   : has_form(ParameterForm::event_status_out) ? OperandKind::event_status
                   : has_form(ParameterForm::handles_out, ParameterForm::devices_out)
                       ? OperandKind::created_list
                   : has_form(ParameterForm::handle_out) && is_requested ? OperandKind::created
                                                                         : OperandKind::unrecorded;
  }
  return operand;
}

std::vector<Operand> read_inputs(const probes::ParameterList& parameters, WordCursor& cursor) {
  std::vector<Operand> operands;
  operands.reserve(parameters.count);
  for (const probes::Parameter& parameter : parameters)
    operands.push_back(read_input(parameter, operands, cursor));
  return operands;
}

std::string format_status_name(Api api, int64_t status) {
  if (status == probes::returned_null) return "NULL";
  const std::string name = find_constant_name(get_api_descriptor(api).status_prefix, status);
  return name.empty() ? std::to_string(status) : name;
}

}  // namespace

TickClock::TickClock() {
  static const double rate = [] {
    // The fastest pair of clock reads is the one that was not interrupted.
    const auto read_ticks_and_time = [] {
      std::tuple<uint64_t, uint64_t, Clock::time_point> best{UINT64_MAX, 0, {}};
      for (int attempt = 0; attempt < 8; ++attempt) {
        const uint64_t before = probes::read_ticks();
        const Clock::time_point time = Clock::now();
        best = std::min(best, {probes::read_ticks() - before, before, time});
      }
      return std::pair(std::get<1>(best), std::get<2>(best));
    };
    const auto [first_ticks, first_time] = read_ticks_and_time();
    std::this_thread::sleep_for(2ms);
    const auto [last_ticks, last_time] = read_ticks_and_time();
    return std::chrono::duration<double, std::nano>(last_time - first_time).count() /
           static_cast<double>(last_ticks - first_ticks);
  }();
  nanoseconds_per_tick_ = rate;
  origin_ = probes::read_ticks();
}

std::chrono::nanoseconds TickClock::convert_ticks(uint64_t ticks) const {
  const double time = static_cast<double>(static_cast<int64_t>(ticks - origin_)) * nanoseconds_per_tick_;
  return std::chrono::nanoseconds(static_cast<int64_t>(std::clamp(time, 0.0, 1e18)));
}

bool is_error(const RawCall& raw) {
  return raw.get_status() != 0 &&
         raw.get_status() != get_api_descriptor(raw.start.get_call_row().api).not_ready_status;
}

GpuCall decode_call(const RawCall& raw, const TickClock& clock) {
  const probes::EntryHeader head = raw.start.head;
  const probes::CallRow& row = raw.start.get_call_row();
  WordCursor inputs(raw.start.words);
  GpuCall call{.api = row.api,
               .name = SystemText(row.name),
               .category = row.category,
               .pid = static_cast<pid_t>(head.pid),
               .tid = static_cast<pid_t>(head.tid),
               .start = clock.convert_ticks(raw.start.time),
               .arguments = read_inputs(row.parameters, inputs)};
  if (!row.parameters.result.empty() && row.parameters.result != "value")
    call.result = {
        .name = "result", .kind = OperandKind::created, .symbolic_name = SystemText(row.parameters.result)};
  if (raw.end == nullptr) return call;
  WordCursor outputs(raw.end->words);
  const auto status = static_cast<int64_t>(outputs.read_word());
  const uint64_t result = outputs.read_word();
  call.duration = std::max(clock.convert_ticks(raw.end->time), call.start) - call.start;
  call.status = SystemText(format_status_name(call.api, status));
  call.code = status;
  call.failed = is_error(raw);
  call.is_not_ready = call.category == CallCategory::poll && !call.failed && result == 0;
  if (status != 0) return call;
  if (call.result) call.result->numbers = {result};
  for (size_t index = 0; index < call.arguments.size(); ++index) {
    Operand& argument = call.arguments[index];
    if (argument.kind == OperandKind::created_list) argument.numbers = outputs.read_list();
    if (row.parameters.list[index].form != ParameterForm::handle_out) continue;
    if (const uint64_t handle = outputs.read_word(); handle != 0) argument.numbers = {handle};
  }
  return call;
}

}  // namespace hangtrap::recorder
