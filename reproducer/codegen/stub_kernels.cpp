#include "reproducer/codegen/stub_kernels.hpp"

#include <cstring>
#include <set>

namespace hangtrap::reproducer {
namespace {

using Kind = KernelArgumentType::Kind;

constexpr uint64_t max_kernel_argument_count = 256;

std::string get_image_type(const GpuCall& create_call) {
  constexpr uint64_t write_only = 2;
  const std::map<uint64_t, const char*> names{{0x10f2, "image3d_t"},
                                              {0x10f3, "image2d_array_t"},
                                              {0x10f4, "image1d_t"},
                                              {0x10f5, "image1d_array_t"},
                                              {0x10f6, "image1d_buffer_t"}};
  const Operand* image = create_call.find_argument("image");
  const auto name = names.find(image != nullptr && !image->fields.empty() ? image->fields[0].get_number()
                               : create_call.name.ends_with("3D")         ? 0x10f2
                                                                          : 0);
  return ((create_call.get_number("flags") & write_only) != 0 ? "write_only " : "read_only ") +
         std::string(name != names.end() ? name->second : "image2d_t");
}

KernelArgumentType infer_argument_type(const GpuCall& call, const CallTrace& trace) {
  const Operand& value = call.arguments.back();
  if (const auto object = get_argument_object(value, trace)) {
    const GpuCall& create_call = trace.calls[trace.objects[*object].create_call_index];
    if (create_call.name.starts_with("clCreateImage")) return {Kind::image, 0, get_image_type(create_call)};
    return {trace.objects[*object].get_kind() == "sampler" ? Kind::sampler : Kind::buffer, 0};
  }
  if (value.kind == OperandKind::memory) return {Kind::buffer, 0};
  return value.bytes.empty()
             ? KernelArgumentType{Kind::local, 0}
             : KernelArgumentType{Kind::value, std::max<uint64_t>(1, call.get_number("length"))};
}

/// Builds a SPIR-V module, declaring each type once.
class SpirvWriter {
 public:
  void add_kernel(const std::string& name, const std::vector<KernelArgumentType>& arguments) {
    constexpr uint32_t kernel_model = 6, parameter_attribute = 38, by_value = 2;
    std::vector<uint32_t> types{declare_type({TypeVoid})};
    for (const KernelArgumentType& argument_type : arguments)
      types.push_back(declare_argument_type(argument_type));
    types.insert(types.begin(), TypeFunction);
    const uint32_t function = ++last_id_;
    std::vector<uint32_t> entry(3 + name.size() / 4 + 1);
    std::tie(entry[0], entry[1], entry[2]) = std::tuple(EntryPoint, kernel_model, function);
    std::memcpy(&entry[3], name.data(), name.size());
    append_instruction(entries_, entry);
    append_instruction(functions_, {Function, types[1], function, 0, declare_type(types)});
    for (size_t index = 0; index < arguments.size(); ++index) {
      append_instruction(functions_, {FunctionParameter, types[index + 2], ++last_id_});
      if (is_aggregate(arguments[index]))
        append_instruction(decorations_, {Decorate, last_id_, parameter_attribute, by_value});
    }
    append_instruction(functions_, {Label, ++last_id_});
    append_instruction(functions_, {Return});
    append_instruction(functions_, {FunctionEnd});
  }

  std::vector<uint32_t> get_words() const {
    constexpr uint32_t addresses = 4, kernel = 6, int64 = 11, int16 = 22, int8 = 39, physical64 = 2,
                       opencl = 2;
    std::vector<uint32_t> module_words{0x07230203, 0x00010000, 0, last_id_ + 1, 0};
    for (const uint32_t item : {addresses, kernel, int64, int16, int8})
      append_instruction(module_words, {Capability, item});
    append_instruction(module_words, {MemoryModel, physical64, opencl});
    for (const auto* section : {&entries_, &decorations_, &types_, &functions_})
      module_words.insert(module_words.end(), section->begin(), section->end());
    return module_words;
  }

 private:
  enum Opcode : uint32_t {
    MemoryModel = 14,
    EntryPoint = 15,
    Capability = 17,
    TypeVoid = 19,
    TypeInt = 21,
    TypeArray = 28,
    TypeStruct = 30,
    TypePointer = 32,
    TypeFunction = 33,
    Constant = 43,
    Function = 54,
    FunctionParameter = 55,
    FunctionEnd = 56,
    Decorate = 71,
    Label = 248,
    Return = 253
  };

  static void append_instruction(std::vector<uint32_t>& section, std::vector<uint32_t> instruction) {
    instruction[0] |= static_cast<uint32_t>(instruction.size()) << 16;
    section.insert(section.end(), instruction.begin(), instruction.end());
  }

  static bool is_aggregate(const KernelArgumentType& argument_type) {
    return argument_type.kind == Kind::value &&
           (argument_type.size > 8 || !std::has_single_bit(argument_type.size));
  }

  /// `instruction` omits the result ID, which in a constant follows the type. Returns that ID.
  uint32_t declare_type(std::vector<uint32_t> instruction) {
    const auto [existing, is_new] = type_ids_.try_emplace(instruction, last_id_ + 1);
    if (!is_new) return existing->second;
    instruction.insert(instruction.begin() + (instruction[0] == Constant ? 2 : 1), ++last_id_);
    append_instruction(types_, instruction);
    return last_id_;
  }

  uint32_t declare_argument_type(const KernelArgumentType& argument_type) {
    constexpr uint32_t workgroup = 4, cross_workgroup = 5, function = 7;
    const auto size = static_cast<uint32_t>(argument_type.size);
    if (argument_type.kind == Kind::value && !is_aggregate(argument_type))
      return declare_type({TypeInt, 8 * size, 0});
    const uint32_t byte = declare_type({TypeInt, 8, 0});
    if (argument_type.kind != Kind::value)
      return declare_type(
          {TypePointer, argument_type.kind == Kind::local ? workgroup : cross_workgroup, byte});
    const uint32_t length = declare_type({Constant, declare_type({TypeInt, 32, 0}), size});
    return declare_type(
        {TypePointer, function, declare_type({TypeStruct, declare_type({TypeArray, byte, length})})});
  }

  uint32_t last_id_ = 0;
  std::map<std::vector<uint32_t>, uint32_t> type_ids_;
  std::vector<uint32_t> entries_, decorations_, types_, functions_;
};

}  // namespace

std::optional<uint32_t> get_argument_object(const Operand& value, const CallTrace& trace) {
  if (!value.get_object()) return std::nullopt;
  const std::string kind = trace.objects[*value.get_object()].get_kind();
  return kind == "buffer" || kind == "sampler" || kind == "memory" ? value.get_object() : std::nullopt;
}

StubKernels::StubKernels(const CallTrace& trace) {
  using Key = std::pair<uint64_t, std::string>;
  std::map<uint32_t, Key> keys;
  for (uint32_t id = 0; id < trace.objects.size(); ++id) {
    const analysis::GpuObject& object = trace.objects[id];
    if (object.get_kind() == "kernel")
      keys[id] = {object.code_hash.value_or(0), object.name.empty() ? std::to_string(id) : object.name};
  }
  std::map<Key, std::map<uint64_t, KernelArgumentType>> observed_types;
  for (const GpuCall& call : trace.calls) {
    if (call.category != CallCategory::set_property || call.failed || call.find_argument("index") == nullptr)
      continue;
    const auto key = keys.find(call.arguments[0].get_object().value_or(UINT32_MAX));
    if (key == keys.end() || call.get_number("index") >= max_kernel_argument_count) continue;
    // A null buffer looks like a number, so the most specific type of all uses is kept.
    const KernelArgumentType argument_type = infer_argument_type(call, trace);
    KernelArgumentType& existing =
        observed_types[key->second].try_emplace(call.get_number("index"), argument_type).first->second;
    existing = std::max(existing, argument_type);
  }
  for (const auto& [id, key] : keys) {
    std::vector<KernelArgumentType> argument_types;
    for (const auto& [index, argument_type] : observed_types[key])
      argument_types.resize(index + 1), argument_types[index] = argument_type;
    signature_indexes_[id] =
        static_cast<size_t>(std::ranges::find(signatures_, argument_types) - signatures_.begin());
    if (signature_indexes_[id] == signatures_.size()) signatures_.push_back(std::move(argument_types));
  }
}

std::string StubKernels::register_kernel(std::optional<uint32_t> kernel) {
  const size_t signature_index = kernel                     ? signature_indexes_.at(*kernel)
                                 : used_signatures_.empty() ? signatures_.size() - 1
                                                            : used_signatures_.front();
  if (std::ranges::count(used_signatures_, signature_index) == 0) used_signatures_.push_back(signature_index);
  return fmt::format("k{}", std::ranges::find(used_signatures_, signature_index) - used_signatures_.begin());
}

std::vector<std::string> StubKernels::generate_opencl_c() {
  register_kernel(std::nullopt);
  const std::map<uint64_t, const char*> scalars{{1, "uchar"},  {2, "ushort"}, {4, "uint"},   {8, "ulong"},
                                                {16, "uint4"}, {32, "uint8"}, {64, "uint16"}};
  std::set<uint64_t> structures;
  std::vector<std::string> lines;
  for (size_t index = 0; index < used_signatures_.size(); ++index) {
    std::vector<std::string> parameters;
    for (const KernelArgumentType& argument_type : signatures_[used_signatures_[index]]) {
      std::string type = argument_type.kind == Kind::buffer    ? "global uchar*"
                         : argument_type.kind == Kind::local   ? "local uchar*"
                         : argument_type.kind == Kind::sampler ? "sampler_t"
                                                               : argument_type.type;
      if (argument_type.kind == Kind::value)
        type = scalars.contains(argument_type.size) ? scalars.at(argument_type.size)
                                                    : fmt::format("bytes{}", argument_type.size);
      if (type.starts_with("bytes") && structures.insert(argument_type.size).second)
        lines.push_back(fmt::format("typedef struct {{ uchar b[{}]; }} {};", argument_type.size, type));
      parameters.push_back(fmt::format("{} a{}", type, parameters.size()));
    }
    lines.push_back(fmt::format("kernel void k{}({}) {{}}", index, fmt::join(parameters, ", ")));
  }
  return lines;
}

std::vector<uint32_t> StubKernels::generate_spirv() {
  register_kernel(std::nullopt);
  SpirvWriter writer;
  for (size_t index = 0; index < used_signatures_.size(); ++index)
    writer.add_kernel(fmt::format("k{}", index), signatures_[used_signatures_[index]]);
  return writer.get_words();
}

}  // namespace hangtrap::reproducer
