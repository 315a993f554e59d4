// The part of CallWriter for the CUDA driver API. Kernel code and arguments are not recorded, so every kernel
// is one stub without parameters.
#include "reproducer/codegen/call_writer.hpp"

namespace hangtrap::reproducer {
namespace {

/// More needs a function attribute, which is not recorded.
constexpr uint64_t max_default_shared_size = 48 << 10;

/// A call that stands for another, and its arguments: names of recorded ones, or literal text.
struct CudaReplacement {
  std::string_view name;
  std::vector<std::string_view> arguments;
};

/// Replaces functions that read a file or a structure, or that some versions of cuda.h lack.
std::optional<CudaReplacement> find_cuda_replacement(std::string_view name) {
  if (name.starts_with("cuCtxCreate")) return {{"create_context", {"context", "flags", "device"}}};
  if (name == "cuCtxSynchronize_v2") return {{"cuCtxSynchronize", {}}};
  if (name == "cuModuleLoad" || name == "cuModuleLoadFatBinary")
    return {{"cuModuleLoadData", {"module", "image"}}};
  if (name == "cuLibraryLoadFromFile")
    return {{"cuLibraryLoadData", {"library", "image", "0", "0", "0", "0", "0", "0"}}};
  if (name == "cuMemAllocFromPoolAsync") return {{"cuMemAllocAsync", {"memory", "size", "stream"}}};
  if (name == "cuGraphInstantiateWithParams")
    return {{"cuGraphInstantiateWithFlags", {"executable", "graph", "0"}}};
  if (name == "cuLaunchKernelEx")
    return {{"cuLaunchKernel",
             {"function", "grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z", "shared_size",
              "stream", "0", "0"}}};
  return std::nullopt;
}

}  // namespace

std::string CallWriter::format_cuda_operand(const Operand& operand) {
  if (operand.name == "image") return "ptx";
  if (operand.kind == OperandKind::name) return "\"k0\"";
  if (operand.kind == OperandKind::unrecorded) return operand.name == "pitch" ? "room<size_t>()" : "0";
  if (operand.kind == OperandKind::created && operand.symbolic_name == "memory")
    return "cuda_output(" + format_output(operand) + ')';
  if (operand.kind == OperandKind::memory || operand.name == "memory")
    return "cuda_pointer(" + format_memory_pointer(operand) + ')';
  if (is_default_stream(operand))
    return operand.get_number() == 1 ? "CU_STREAM_LEGACY" : "CU_STREAM_PER_THREAD";
  if (operand.name == "shared_size" && operand.get_number() > max_default_shared_size) {
    deviations.insert("A launch with more than 48 KiB of dynamic shared memory has none");
    return "0";
  }
  const std::string text = format_operand(operand, nullptr);
  if (operand.name == "mode") return "(CUstreamCaptureMode)" + text;
  if (operand.name == "priority") return std::to_string(static_cast<int32_t>(operand.get_number()));
  return operand.name == "function" && !operand.is_output() ? "(CUfunction)" + text : text;
}

std::string CallWriter::format_cuda_context_switch() {
  std::optional<uint32_t>& current_context = current_contexts_[trace_.thread_indexes[step_->call_index]];
  if (call_->name.starts_with("cuCtxCreate")) current_context.reset();
  const Operand* context = call_->find_argument("current");
  if (const Operand* argument = call_->find_argument("context");
      context != nullptr && argument != nullptr && argument->get_object())
    context = argument;
  if (context == nullptr || !context->get_object() ||
      std::exchange(current_context, context->get_object()) == context->get_object())
    return "";
  return "CHECK(cuCtxSetCurrent(" + variable_names_[*current_context] + ")); ";
}

std::string CallWriter::format_cuda_call() {
  std::string name = call_->name;
  std::vector<std::string> arguments;
  if (const std::optional<CudaReplacement> replacement = find_cuda_replacement(name)) {
    if (!name.starts_with("cuCtx"))
      deviations.insert(fmt::format("{} is replaced with {}", name, replacement->name));
    name = replacement->name;
    for (const std::string_view argument : replacement->arguments) {
      const Operand* operand = call_->find_argument(argument);
      arguments.push_back(operand != nullptr ? format_cuda_operand(*operand) : std::string(argument));
    }
  } else {
    // cuda.h maps the plain name to this version.
    if (name.ends_with("_v2")) name.resize(name.size() - 3);
    for (const Operand& operand : call_->arguments) {
      if (operand.name != "current") arguments.push_back(format_cuda_operand(operand));
    }
  }
  return fmt::format("{}({})", name, fmt::join(arguments, ", "));
}

}  // namespace hangtrap::reproducer
