#include "analysis/diagnosis/signature.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <map>
#include <set>

#include "evidence/gpu_apis.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::analysis {
namespace {

constexpr size_t max_program_frame_count = 3;
constexpr size_t stack_overflow_depth = 1000;

std::string get_stable_frame_name(const ClassifiedFrame& classified, const Process& process) {
  const Frame& frame = *classified.frame;
  if (frame.origin == FrameOrigin::python)
    return fmt::format("{}:{}", os::get_file_name(frame.file), frame.function);
  // A library may or may not be stripped, and debug files may or may not be installed.
  const bool is_executable = classified.module == process.executable;
  if (frame.symbol_source == SymbolSource::exported ||
      (is_executable && frame.symbol_source == SymbolSource::symbol_table)) {
    return frame.function.substr(0, frame.function.find(" [clone"));
  }
  if (!frame.function_offset) return "?";
  return fmt::format("{:x}", to_integer(*frame.function_offset));
}

std::string format_function_offset(const Frame& frame) {
  if (frame.origin == FrameOrigin::python) return std::to_string(frame.line.value_or(0));
  return frame.offset && frame.function_offset
             ? std::to_string(to_integer(*frame.offset) - to_integer(*frame.function_offset))
             : "";
}

/// The frame at which a stack overflows is random; the set of recursive functions is not.
std::string list_recursive_functions(const Stack& stack, const Process& process) {
  std::map<std::string, size_t> counts;
  for (const ClassifiedFrame& stack_frame : stack)
    counts[get_stable_frame_name(stack_frame, process)] += stack_frame.frame->inlined ? 0 : 1;
  std::string stack_key;
  for (const auto& [name, count] : counts) stack_key += count * 100 > stack.size() ? name + '\n' : "";
  return stack_key;
}

std::string compute_signature(int method_version, std::string_view kind,
                              std::vector<std::string> stack_keys) {
  const std::set<std::string> distinct(std::move_iterator(stack_keys.begin()),
                                       std::move_iterator(stack_keys.end()));
  const std::string text = fmt::format("{}\n\n{}", kind, fmt::join(distinct, "\n\n"));
  return fmt::format("v{}-{:012x}", method_version, XXH64(text.data(), text.size(), 0) >> 16);
}

}  // namespace

std::string build_stack_key(const ThreadHistory& history, const Stack& stack, bool is_spinning) {
  const Process& process = history.get_process();
  if (stack.size() > stack_overflow_depth) return list_recursive_functions(stack, process);
  std::vector<std::string> called;
  std::set<std::string> callers;
  for (const ClassifiedFrame& stack_frame : stack) {
    if (stack_frame.frame->inlined || stack_frame.layer == CodeLayer::system) continue;
    if (stack_frame.layer != CodeLayer::program) {
      // The same code is reached from the main thread and from a runtime's workers.
      if (!callers.empty()) break;
      // A runtime spins in nested loops; only its entry point is the same in every sample.
      if (is_spinning) called.clear();
      called.push_back(get_stable_frame_name(stack_frame, process));
      continue;
    }
    const bool has_stable_offset = callers.empty() && (!is_spinning || !called.empty());
    if (has_stable_offset)
      called.push_back(get_stable_frame_name(stack_frame, process) + '+' +
                       format_function_offset(*stack_frame.frame));
    if (callers.insert(get_stable_frame_name(stack_frame, process));
        callers.size() == max_program_frame_count)
      break;
  }
  // A framework's frames are the same whichever line of the script called it.
  if (const auto script = find_innermost_script_frame(stack); script != stack.end()) {
    called.push_back(get_stable_frame_name(*script, process) +
                     (is_spinning && called.empty() ? "" : format_function_offset(*script->frame)));
  }
  const BlockingCall call = is_spinning ? BlockingCall{} : history.get_thread().call.value_or(BlockingCall{});
  // Every program has a function of this name.
  if (callers == std::set<std::string>{"main"}) called.emplace_back(os::get_file_name(process.executable));
  if (callers.empty())
    called.push_back(fmt::format("{} {}", os::get_file_name(process.executable), call.name));
  if (stack.empty()) called.push_back(history.get_thread().wchan);
  if (call.name == "ioctl") called.push_back(call.request);
  return fmt::format("{}\n{}", fmt::join(called, "\n"), fmt::join(callers, "\n"));
}

std::string build_runtime_stack_key(const ThreadHistory& history, const Stack& stack, bool is_spinning) {
  std::string stack_key;
  std::string_view module;
  const auto end = find_innermost_program_frame(stack);
  if (!is_spinning && end - stack.begin() > static_cast<ptrdiff_t>(stack_overflow_depth))
    return list_recursive_functions({stack.begin(), end}, history.get_process());
  for (auto stack_frame = stack.begin(); stack_frame != end; ++stack_frame) {
    const std::string_view file = os::get_file_name(stack_frame->module);
    // An API loader's frames depend on its layers and on how the program resolved the function.
    const bool is_loader_frame = !stack_key.empty() && is_gpu_api_loader(file);
    if (stack_frame->frame->inlined || stack_frame->layer == CodeLayer::system || is_loader_frame) continue;
    if (module.empty()) module = file;
    if (is_spinning) stack_key.clear();
    stack_key += get_stable_frame_name(*stack_frame, history.get_process()) + '\n';
  }
  const auto& call = history.get_thread().call;
  return stack_key.empty() ? ""
                           : stack_key.append(module).append(
                                 !is_spinning && call && call->name == "ioctl" ? call->request : "");
}

std::string compute_stack_signature(std::string_view kind, std::vector<std::string> stack_keys) {
  return compute_signature(2, kind, std::move(stack_keys));
}

std::string compute_runtime_signature(std::string_view kind, const std::string& runtime_stack_key) {
  return compute_signature(1, kind, {runtime_stack_key});
}

std::string append_kernel_suffix(std::string_view signature, const std::string& kernel) {
  return fmt::format("{}-{:06x}", signature, XXH64(kernel.data(), kernel.size(), 0) >> 40);
}

bool is_same_signature(std::string_view first, std::string_view second) {
  os::take_until(first, '-');
  os::take_until(second, '-');
  return os::take_until(first, '-') == os::take_until(second, '-') &&
         (first.empty() || second.empty() || first == second);
}

std::string compute_message_signature(std::string_view exit_description, std::string_view message) {
  static const Regex varying(R"(/tmp/\S+|\b0x[[:xdigit:]]+|\b[[:xdigit:]]{8,}\b|\d+)");
  return compute_signature(1, exit_description, {varying.replace_all(std::string(message), "#")});
}

}  // namespace hangtrap::analysis
