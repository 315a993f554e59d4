#include "reproducer/codegen/call_writer.hpp"

#include "analysis/redaction/build_options.hpp"

namespace hangtrap::reproducer {
namespace {

constexpr uint64_t max_pixel_size = 16;

/// Uses octal escapes, since a hexadecimal escape would consume a following letter.
std::string format_string_literal(std::string_view text) {
  std::string quoted = "\"";
  for (const char character : text) {
    const bool is_plain =
        character >= ' ' && character <= '~' && character != '"' && character != '\\' && character != '?';
    quoted +=
        is_plain ? std::string(1, character) : fmt::format("\\{:03o}", static_cast<unsigned char>(character));
  }
  return quoted + '"';
}

/// Returns an upper bound on the bytes that `call` accesses through a host pointer.
uint64_t estimate_host_extent(const GpuCall& call) {
  std::map<std::string, std::vector<uint64_t>> values_by_name;
  for_each_operand(call, [&](const Operand& operand) { values_by_name[operand.name] = operand.numbers; });
  const auto get_value = [&](const char* name, size_t index = 0) {
    return index < values_by_name[name].size() ? values_by_name[name][index] : 0;
  };
  const auto get_extent = [&](size_t axis, const char* name) {
    return std::max<uint64_t>(1,
                              get_value("host_origin", axis) + get_value("region", axis) + get_value(name));
  };
  const uint64_t row = std::max(get_value("row_pitch"),
                                get_extent(0, "width") * (call.name.ends_with("Rect") ? 1 : max_pixel_size));
  const uint64_t slice = std::max(get_value("slice_pitch"), row * get_extent(1, "height"));
  return std::max(get_value("size"), slice * (get_extent(2, "depth") + get_value("array_size")) +
                                         row * get_extent(1, "height") + row);
}

bool has_code_operand(const GpuCall& call) {
  bool has_match = false;
  for_each_operand(call, [&](const Operand& operand) {
    has_match = has_match || operand.kind == OperandKind::name || operand.kind == OperandKind::options ||
                operand.kind == OperandKind::code;
  });
  return has_match;
}

}  // namespace

std::vector<uint32_t> CallWriter::get_object_ids(const Operand& operand) const {
  if (operand.name == "waits") return step_->waits;
  std::vector<uint32_t> ids;
  for (const std::optional<uint32_t>& id : operand.objects) {
    if (id) ids.push_back(*id);
  }
  // Two copies of the stub kernels cannot be linked.
  if (operand.name == "programs" && kernel_mode_ == KernelMode::stub && ids.size() > 1) ids.resize(1);
  return ids;
}

std::string CallWriter::format_code_file(const Operand& code) {
  if (std::ranges::count(code_hashes, code.get_number()) == 0) code_hashes.push_back(code.get_number());
  return fmt::format("file(\"kernels/{}\")",
                     std::ranges::find(code_hashes, code.get_number()) - code_hashes.begin() + 1);
}

std::string CallWriter::format_structure(const Operand& operand) {
  if (operand.numbers.empty()) return "nullptr";
  std::vector<Operand> fields = operand.fields;
  if (operand.get_number() == 0)
    return fmt::format("ptr({}{{{}}})", operand.symbolic_name, format_operands(fields));
  std::string next = fields.back().name == "pNext" ? format_structure(fields.back()) : "nullptr";
  if (operand.symbolic_name.empty()) {
    deviations.insert(fmt::format("{} omits a pNext structure with unknown fields: stype {:#x} {}",
                                  call_->name, operand.get_number(), fields.front().symbolic_name));
    return next;
  }
  const std::string stype = fields.front().symbolic_name;
  std::erase_if(fields, [](const Operand& field) { return field.name == "stype" || field.name == "pNext"; });
  if (operand.symbolic_name == "ze_module_desc_t" && kernel_mode_ == KernelMode::stub)
    fields.at(0).symbolic_name = "ZE_MODULE_FORMAT_IL_SPIRV";
  return fmt::format("ptr({}{{{}, {}, {}}})", operand.symbolic_name, stype, next, format_operands(fields));
}

std::string CallWriter::format_properties(const Operand& operand) {
  std::string items;
  for (size_t item_index = 0; item_index + 1 < operand.numbers.size(); item_index += 2) {
    const std::optional<uint32_t> platform = operand.objects[item_index + 1];
    if (platform) {
      items += fmt::format("CL_CONTEXT_PLATFORM, {}, ", variable_names_[*platform]);
    } else if (operand.symbolic_name == "cl_context_properties" ||
               operand.symbolic_name == "cl_mem_properties") {
      deviations.insert(fmt::format("{} omits its property {:#x}, which may be a handle of another API",
                                    call_->name, operand.numbers[item_index]));
    } else {
      items += fmt::format("{:#x}, {:#x}, ", operand.numbers[item_index], operand.numbers[item_index + 1]);
    }
  }
  return items.empty() ? "nullptr" : fmt::format("LIST({}, {}0)", operand.symbolic_name, items);
}

std::string CallWriter::format_memory_pointer(const Operand& operand) {
  if (operand.numbers.empty()) return "nullptr";
  if (const auto id = operand.get_object(); id && !variable_names_[*id].empty()) {
    statement_.numbers.push_back(static_cast<int64_t>(operand.get_number() - trace_.objects[*id].address));
    return fmt::format("(char*){} + {}", variable_names_[*id], number_placeholder);
  }
  if (operand.name != "pattern" && operand.name != "colour")
    host_buffer_size = std::max(host_buffer_size, estimate_host_extent(*call_));
  return operand.name == "to" || call_->name.starts_with("clEnqueueRead") ? "sink" : "pattern";
}

std::string CallWriter::format_kernel_argument(const Operand& operand) {
  if (const auto id = get_argument_object(operand, trace_))
    return trace_.objects[*id].type == "memory" ? "ptr(" + format_memory_pointer(operand) + ')'
                                                : '&' + variable_names_[*id];
  const std::vector<KernelArgumentType>& argument_types =
      stub_kernels_.get_argument_types(call_->arguments[0].get_object().value());
  const uint64_t index = call_->get_number("index");
  const bool is_number =
      index >= argument_types.size() || argument_types[index].kind == KernelArgumentType::Kind::value;
  if (operand.bytes.empty() || !is_number) return "nullptr";
  host_buffer_size = std::max(host_buffer_size, call_->get_number("length"));
  if (kernel_mode_ == KernelMode::stub) return "pattern";
  if (operand.bytes.size() != 2 * call_->get_number("length")) {
    deviations.insert("A kernel argument larger than 128 bytes is replaced with a fill pattern");
    return "pattern";
  }
  std::string bytes;
  for (size_t item_index = 0; item_index < operand.bytes.size(); item_index += 2)
    bytes += static_cast<char>(std::stoi(operand.bytes.substr(item_index, 2), nullptr, 16));
  return format_string_literal(bytes);
}

std::string CallWriter::format_output(const Operand& operand) {
  const std::vector<uint32_t> ids = get_object_ids(operand);
  const std::string type = operand.symbolic_name == "memory" ? "void*" : std::string(operand.symbolic_name);
  if (ids.empty()) return fmt::format("room<{}>()", type);
  bool is_consecutive = trace_.objects[ids[0]].is_preexisting();
  for (size_t item_index = 0; item_index < ids.size(); ++item_index)
    is_consecutive = is_consecutive &&
                     trace_.objects[ids[item_index]].number == trace_.objects[ids[0]].number + item_index;
  if (ids.size() == 1 || is_consecutive) return '&' + variable_names_[ids[0]];
  for (size_t item_index = 0; item_index < ids.size(); ++item_index)
    trailing_code_ +=
        fmt::format(" {} = room<{}>()[{}];", variable_names_[ids[item_index]], type, item_index);
  return fmt::format("room<{}>()", type);
}

std::string CallWriter::format_operand(const Operand& operand, const Operand* next) {
  const bool uses_stubs = kernel_mode_ == KernelMode::stub;
  switch (operand.kind) {
    case OperandKind::constant:
      if (!operand.symbolic_name.empty()) return operand.symbolic_name;
      [[fallthrough]];
    case OperandKind::number:
      if (operand.get_number() >> 62 != 0)
        return operand.get_number() == UINT64_MAX ? "UINT64_MAX" : fmt::format("{}u", operand.get_number());
      if ((!operand.name.ends_with("offset") && operand.name != "size") ||
          call_->find_argument(operand.name) != &operand)
        return std::to_string(operand.get_number());
      statement_.numbers.push_back(static_cast<int64_t>(operand.get_number()));
      return {number_placeholder};
    case OperandKind::count:
    case OperandKind::count_in_out: {
      if (next == nullptr || next->kind == OperandKind::callback) return "0";
      if (next->kind == OperandKind::kernel_value) return std::to_string(operand.get_number());
      if (next->kind == OperandKind::code)
        return uses_stubs ? "sizeof spirv" : format_code_file(*next) + ".size()";
      const size_t count = std::max<size_t>(get_object_ids(*next).size(), next->is_output() ? 1 : 0);
      return operand.kind == OperandKind::count_in_out
                 ? fmt::format("LIST(uint32_t, {})", count)
                 : std::to_string(count * (call_->name == "clGetContextInfo" ? sizeof(void*) : 1));
    }
    case OperandKind::sizes: {
      std::string items;
      for (const uint64_t size_value : operand.numbers)
        items += std::string(", ") + number_placeholder,
            statement_.numbers.push_back(static_cast<int64_t>(size_value & INT64_MAX));
      return items.empty() ? "nullptr" : "LIST(size_t" + items + ')';
    }
    case OperandKind::handle:
    case OperandKind::retained:
    case OperandKind::released:
    case OperandKind::handles: {
      const std::vector<uint32_t> ids = get_object_ids(operand);
      if (ids.empty()) return "nullptr";
      if (ids.size() == 1) return (operand.kind == OperandKind::handles ? "&" : "") + variable_names_[ids[0]];
      std::string items;
      for (const uint32_t id : ids) items += ", " + variable_names_[id];
      return "LIST(" + trace_.objects[ids[0]].type + items + ')';
    }
    case OperandKind::memory:
      return format_memory_pointer(operand);
    case OperandKind::kernel_value:
      return format_kernel_argument(operand);
    case OperandKind::name:
      return format_string_literal(
          uses_stubs
              ? stub_kernels_.register_kernel(
                    step_->created_objects.empty() ? std::nullopt : std::optional(step_->created_objects[0]))
              : std::string(operand.text));
    case OperandKind::options:
      return format_string_literal(uses_stubs ? analysis::redact_build_options(operand.text)
                                              : std::string(operand.text));
    case OperandKind::code:
      return "(const uint8_t*)" + (uses_stubs ? "spirv" : format_code_file(operand) + ".data()");
    case OperandKind::properties:
      return format_properties(operand);
    case OperandKind::structure:
      return format_structure(operand);
    case OperandKind::created:
    case OperandKind::created_list:
      return format_output(operand);
    case OperandKind::callback:
      if (!operand.numbers.empty())
        deviations.insert(fmt::format("{} omits its {} argument", call_->name, operand.name));
      return "nullptr";
    default:
      return operand.name == "status" ? "&status" : "nullptr";
  }
}

std::string CallWriter::format_operands(const std::vector<Operand>& operands) {
  std::string text;
  for (size_t index = 0; index < operands.size(); ++index)
    text += (index == 0 ? "" : ", ") +
            format_operand(operands[index], index + 1 < operands.size() ? &operands[index + 1] : nullptr);
  return text;
}

std::string CallWriter::format_program_creation() {
  const std::string context = format_operand(call_->arguments.at(0), nullptr);
  const Operand* code = call_->find_argument("code");
  if (kernel_mode_ == KernelMode::real && call_->name.ends_with("IL"))
    return fmt::format("clCreateProgramWithIL({0}, {1}.data(), {1}.size(), &status)", context,
                       format_code_file(*code));
  if (kernel_mode_ == KernelMode::real && call_->name.ends_with("Binary")) {
    const Operand& devices = *call_->find_argument("devices");
    const size_t device_count = get_object_ids(devices).size();
    if (device_count > 1)
      deviations.insert("clCreateProgramWithBinary passes the first device's binary for all devices");
    const auto repeat = [&](const std::string& get_value) {
      return fmt::format("{}", fmt::join(std::vector(device_count, get_value), ", "));
    };
    return fmt::format(
        "clCreateProgramWithBinary({}, {}, {}, LIST(size_t, {}), LIST(const uint8_t*, {}), nullptr, &status)",
        context, device_count, format_operand(devices, nullptr), repeat(format_code_file(*code) + ".size()"),
        repeat(format_operand(*code, nullptr)));
  }
  if (!call_->name.ends_with("Source"))
    deviations.insert(call_->name + " is replaced with clCreateProgramWithSource");
  return fmt::format("clCreateProgramWithSource({}, 1, {}, nullptr, &status)", context,
                     kernel_mode_ == KernelMode::real
                         ? "LIST(const char*, " + format_code_file(*code) + ".c_str())"
                         : "&source");
}

std::string CallWriter::format_call() {
  const GpuCall& call = *call_;
  if (call.name == "clGetEventInfo") return "await(" + variable_names_[step_->waits.at(0)] + ");";
  if (call.name == "clCreateKernelsInProgram" && kernel_mode_ == KernelMode::stub) {
    deviations.insert("clCreateKernelsInProgram is replaced with clCreateKernel");
    std::string text;
    for (const uint32_t id : step_->created_objects)
      text += fmt::format("{} = clCreateKernel({}, \"{}\", &status); ", variable_names_[id],
                          format_operand(call.arguments[0], nullptr), stub_kernels_.register_kernel(id));
    return text + "CHECK(status);";
  }
  std::string text = call.name.starts_with("clCreateProgramWith") ? format_program_creation()
                     : call.api == Api::cuda                      ? format_cuda_call()
                                             : call.name + '(' + format_operands(call.arguments) + ')';
  if (call.result && call.result->get_object())
    text = variable_names_[*call.result->get_object()] + " = " + text;
  if (call.failed && step_->call_index != trace_.fatal_call_index)
    return text + ";  // had failed with " + call.status;
  if (call.name == "clSVMFree") return text + ';';
  if (call.name == "clSVMAlloc") return "CHECK(!(" + text + "));";
  if (call.result) return text + "; CHECK(status);";
  const bool can_return_not_ready =
      call.category == CallCategory::poll && call.get_number("timeout") != UINT64_MAX;
  return can_return_not_ready
             ? fmt::format("while ((status = {}) == {}) {{}} CHECK(status);", text,
                           call.api == Api::cuda ? "CUDA_ERROR_NOT_READY" : "ZE_RESULT_NOT_READY")
             : "CHECK(" + text + ");";
}

Statement CallWriter::write_statement(const ProgramStep& step) {
  step_ = &step;
  call_ = &trace_.calls[step.call_index];
  statement_ = {};
  trailing_code_.clear();
  const std::string text = (call_->api == Api::cuda ? format_cuda_context_switch() : "") + format_call();
  if (const Operand* waits = call_->find_argument("waits");
      waits != nullptr && step.waits.size() < waits->numbers.size())
    deviations.insert(call_->name +
                      " does not wait for events that the reproducer does not create or complete");
  if (call_->failed && kernel_mode_ == KernelMode::stub && has_code_operand(*call_))
    deviations.insert(fmt::format(
        "{} failed with {} in the recording, but the reproducer uses other kernels, names and options",
        call_->name, call_->status));
  if (call_->name == "zeMemAllocHost" && !step.created_objects.empty()) {
    trailing_code_ +=
        fmt::format(" memset({}, 0x5a, {});", variable_names_[step.created_objects[0]], number_placeholder);
    statement_.numbers.push_back(static_cast<int64_t>(call_->get_number("size")));
  }
  statement_.text = text + trailing_code_;
  return std::move(statement_);
}

}  // namespace hangtrap::reproducer
