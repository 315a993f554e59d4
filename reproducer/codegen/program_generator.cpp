#include "reproducer/codegen/program_generator.hpp"

#include "reproducer/codegen/call_writer.hpp"
#include "reproducer/codegen/variable_allocation.hpp"

// A stored trial holds the hash of the generated source, so any change to that text discards stored trials.
namespace hangtrap::reproducer {
namespace {

constexpr size_t max_program_line_count = 199;
constexpr size_t min_history_length = 16;
constexpr const char* fatal_call_comment = "  // the recorded run ended in this call";

constexpr std::string_view common_preamble = R"(#include <semaphore.h>
#include <unistd.h>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

thread_local int status;
void check(int result, int line) {
  static std::atomic<long> calls, shown;
  const long fifths = std::chrono::steady_clock::now().time_since_epoch() / std::chrono::milliseconds(200), done = ++calls;
  if (result != 0) dprintf(1, "error: the call in line %d returned %d (%#x)\n", line, result, result), _exit(1);
  if (shown.exchange(fifths) != fifths) dprintf(1, "%ld calls done, up to line %d\n", done, line);
}
#define CHECK(...) check(__VA_ARGS__, __LINE__)
)";

/// Each definition is emitted only if its first string occurs in the program.
constexpr std::pair<std::string_view, std::string_view> helper_definitions[] = {
    {"LIST(",
     "template <class T, class... A> std::array<T, sizeof...(A)> list(A... items) { return {(T)items...}; }\n"
     "#define LIST(T, ...) list<T>(__VA_ARGS__).data()\n"},
    {"ptr(", "template <class T> const T* ptr(const T& value) { return &value; }\n"},
    {"room<", "template <class T> T* room() { thread_local T items[64]; return items; }\n"},
    {"Memory ", "using Memory = void*;\n"},
    {"await(", R"(void await(cl_event event) {
  for (cl_int state = CL_QUEUED; state > CL_COMPLETE; usleep(100))
    if (int error = clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr)) CHECK(error);
}
)"},
    {"cuda_pointer(", R"(struct cuda_pointer {
  explicit cuda_pointer(void* pointer) : address(pointer) {}
  operator void*() const { return address; }
  operator CUdeviceptr() const { return (CUdeviceptr)address; }
  void* address;
};
)"},
    {"cuda_output(", R"(struct cuda_output {
  explicit cuda_output(void** pointer) : address(pointer) {}
  operator void**() const { return address; }
  operator CUdeviceptr*() const { return (CUdeviceptr*)address; }
  void** address;
};
)"},
    {"create_context(", R"(#if CUDA_VERSION >= 13000
#define create_context(context, flags, device) cuCtxCreate(context, nullptr, flags, device)
#else
#define create_context cuCtxCreate
#endif
)"},
    {"file(", R"(#include <filesystem>
#include <fstream>
#include <set>
std::string file(const char* name) {
  std::ifstream stream(std::filesystem::read_symlink("/proc/self/exe").parent_path() / name);
  return {std::istreambuf_iterator<char>(stream), {}};
}
)"}};

/// Returns the queues that would still have pending work when the process exits.
std::vector<uint32_t> find_busy_queues(const CallTrace& trace, const std::vector<ProgramStep>& steps) {
  std::set<uint32_t> queues;
  for (const ProgramStep& step : steps) {
    const GpuCall& call = trace.calls[step.call_index];
    const Operand* queue = call.find_argument("queue");
    if (queue == nullptr || !queue->get_object()) continue;
    if (call.name.starts_with("clEnqueue")) queues.insert(*queue->get_object());
    if (call.name == "clFinish" || queue->kind == OperandKind::released) queues.erase(*queue->get_object());
  }
  // A queue that waits for a user event which is never set would never finish.
  const bool has_user_events = std::ranges::any_of(steps, [&](const ProgramStep& step) {
    return trace.calls[step.call_index].name == "clCreateUserEvent";
  });
  return has_user_events ? std::vector<uint32_t>() : std::vector<uint32_t>(queues.begin(), queues.end());
}

std::string format_stub_kernels(const CallTrace& trace, StubKernels& stub_kernels) {
  if (trace.get_descriptor().kernel_format == KernelFormat::ptx)
    return R"(const char* ptx = ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry k0() { ret; }\n";)"
           "\n";
  std::string text;
  if (trace.get_descriptor().kernel_format == KernelFormat::opencl_c) {
    for (const std::string& line : stub_kernels.generate_opencl_c()) text += "\n    \"" + line + "\\n\"";
    return "const char* source =" + text + ";\n";
  }
  const std::vector<uint32_t> words = stub_kernels.generate_spirv();
  for (size_t word_index = 0; word_index < words.size(); ++word_index)
    text += fmt::format("{}{:#x},", word_index % 20 == 0 ? "\n    " : " ", words[word_index]);
  return "// Empty kernels, in SPIR-V.\nconst uint32_t spirv[] = {" + text + "};\n";
}

std::string format_main_function(size_t threads, bool has_dependencies, const std::string& epilogue) {
  std::string text = "\nint main() {\n";
  if (has_dependencies) text += "  for (auto& from : turn) for (sem_t& to : from) sem_init(&to, 0, 0);\n";
  std::vector<std::string> worker_threads;
  for (size_t index = 1; index < threads; ++index)
    worker_threads.push_back(fmt::format("std::thread(thread{})", index));
  if (!worker_threads.empty())
    text += fmt::format("  std::thread others[] = {{{}}};\n", fmt::join(worker_threads, ", "));
  if (threads != 0) text += "  thread0();\n";
  if (!worker_threads.empty()) text += "  for (std::thread& each : others) each.join();\n";
  return text + epilogue + "}\n";
}

std::vector<std::string> format_omissions(const Omissions& omissions) {
  std::vector<std::string> lines;
  for (const auto& [reason, counts] : omissions) {
    std::vector<std::string> names;
    for (const auto& [name, count] : counts) names.push_back(fmt::format("{} ({})", name, count));
    lines.push_back(fmt::format("{}: {}", fmt::join(names, ", "), reason));
  }
  return lines;
}

}  // namespace

GeneratedProgram generate_program(const CallTrace& trace, CallSelection selection, KernelMode kernel_mode) {
  if (kernel_mode == KernelMode::real && trace.api == Api::cuda)
    throw std::runtime_error(
        "--real-kernels does not support CUDA, whose kernel code and arguments are not recorded");
  StubKernels stub_kernels(trace);
  Omissions omissions;
  const std::vector<ProgramStep> steps = plan_steps(trace, selection, stub_kernels, kernel_mode, omissions);
  const std::vector<uint32_t> busy_queues = find_busy_queues(trace, steps);
  const VariableAllocation variables = allocate_variables(trace, steps, busy_queues);
  const std::vector<ThreadDependency> dependencies = find_thread_dependencies(trace, steps, variables);

  GeneratedProgram program{std::move(selection)};
  std::map<uint32_t, size_t> thread_numbers;
  for (const ProgramStep& step : steps)
    thread_numbers.try_emplace(trace.thread_indexes[step.call_index], thread_numbers.size());
  const auto get_thread_number = [&](size_t step) {
    return thread_numbers.at(trace.thread_indexes[steps[step].call_index]);
  };
  std::vector<std::vector<Statement>> before(steps.size()), after(steps.size());
  for (const auto& [from, to] : dependencies) {
    before[to].push_back(
        {fmt::format("sem_wait(&turn[{}][{}]);", get_thread_number(from), get_thread_number(to))});
    after[from].push_back(
        {fmt::format("sem_post(&turn[{}][{}]);", get_thread_number(from), get_thread_number(to))});
  }
  CallWriter writer(trace, variables.names, stub_kernels, kernel_mode);
  std::vector<std::vector<Statement>> threads(thread_numbers.size());
  for (size_t index = 0; index < steps.size(); ++index) {
    Statement statement = writer.write_statement(steps[index]);
    if (steps[index].call_index == trace.fatal_call_index) statement.text += fatal_call_comment;
    std::vector<Statement>& thread = threads[get_thread_number(index)];
    std::ranges::move(before[index], std::back_inserter(thread));
    thread.push_back(std::move(statement));
    std::ranges::move(after[index], std::back_inserter(thread));
    program.calls.push_back(steps[index].call_index);
  }

  std::string body = "\n";
  for (const auto& [type, names] : variables.declared)
    body += fmt::format("{} {};\n", type, fmt::join(names, ", "));
  if (!dependencies.empty())
    body += fmt::format("sem_t turn[{0}][{0}];  // from one thread to another\n", threads.size());
  for (size_t index = 0; index < threads.size(); ++index)
    body += fmt::format("\nvoid thread{}() {{\n  {}\n}}\n", index,
                        fmt::join(fold_into_loops(threads[index]), "\n  "));
  std::string epilogue;
  for (const uint32_t queue : busy_queues) epilogue += "  CHECK(clFinish(" + variables.names[queue] + "));\n";
  body += format_main_function(threads.size(), !dependencies.empty(), epilogue);

  const auto uses = [&](std::string_view word) { return body.find(word) != std::string::npos; };
  std::string& source = program.source = "// The GPU calls of a recorded program; see README.txt.\n";
  source.append(trace.get_descriptor().include_directives).append(common_preamble);
  for (const auto& [word, text] : helper_definitions) source += uses(word) ? text : "";
  if (uses("pattern"))
    source += fmt::format("void* const pattern = memset(aligned_alloc(4096, {0}), 0x5a, {0});\n",
                          (writer.host_buffer_size + 4095) / 4096 * 4096);
  if (uses("sink"))
    source += fmt::format("void* const sink = aligned_alloc(4096, {});\n",
                          (writer.host_buffer_size + 4095) / 4096 * 4096);
  if (kernel_mode == KernelMode::stub &&
      (uses("&source") || uses("spirv") || (trace.api == Api::cuda && uses("ptx"))))
    source += format_stub_kernels(trace, stub_kernels);
  source += body;

  program.line_count = static_cast<size_t>(std::ranges::count(source, '\n'));
  if (const size_t comment_offset = source.find(fatal_call_comment); comment_offset != std::string::npos)
    program.fatal_line = 1 + std::ranges::count(std::string_view(source).substr(0, comment_offset), '\n');
  program.thread_count = threads.size();
  program.code_hashes = writer.code_hashes;
  program.omitted_calls = trace.notes;
  std::ranges::move(format_omissions(omissions), std::back_inserter(program.omitted_calls));
  program.deviations.assign(writer.deviations.begin(), writer.deviations.end());
  return program;
}

GeneratedProgram generate_short_program(const CallTrace& trace, KernelMode kernel_mode) {
  using analysis::UnusedObjects;
  std::optional<GeneratedProgram> shortest;
  for (const UnusedObjects unused : {UnusedObjects::kept, UnusedObjects::dropped}) {
    for (size_t count = trace.calls.size();; count = count * 2 / 3) {
      GeneratedProgram program =
          generate_program(trace, select_last_calls(trace, count, unused), kernel_mode);
      if (program.line_count <= max_program_line_count) return program;
      if (!shortest || program.line_count < shortest->line_count) shortest = std::move(program);
      if (count <= min_history_length) break;
    }
  }
  return std::move(*shortest);
}

}  // namespace hangtrap::reproducer
