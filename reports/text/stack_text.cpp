#include "reports/text/stack_text.hpp"

#include <fmt/format.h>

#include "os/text_fields.hpp"
#include "reports/model/task_groups.hpp"
#include "reports/text/finding_text.hpp"
#include "reports/text/system_state_text.hpp"

namespace hangtrap::reports {
namespace {

std::string format_stack_frame(const Process& process, const Frame& frame, bool is_brief) {
  const std::string source = format_source_location(frame);
  if (frame.origin == FrameOrigin::python)
    return fmt::format("{:<14} in {}{}", "[Python]", frame.function, source);
  std::string module_location =
      frame.module ? std::string(os::get_file_name(process.get_module_path(frame))) : "unknown module";
  if (frame.offset) module_location += fmt::format("+{:#x}", to_integer(*frame.offset));
  if (frame.module && frame.function.empty() && !process.modules[*frame.module].build_id.empty()) {
    module_location += ", build id " + process.modules[*frame.module].build_id;
  }
  const bool use_full_name = !is_brief && !frame.function.empty() && frame.origin != FrameOrigin::signal;
  const std::string name = use_full_name ? std::string(frame.function) : abbreviate_function_name(frame);
  return fmt::format("{:#014x} in {}{} ({}){}", to_integer(frame.pc.value_or(Address{})), name, source,
                     module_location, get_frame_annotation(frame));
}

void write_frames(TextWriter& writer, const Process& process, std::span<const uint32_t> stack,
                  FrameSelection frame_selection, bool is_brief) {
  for_each_folded_frame(
      process, stack, frame_selection,
      [&](size_t depth) {
        writer.write_line(fmt::format("  #{:<3} {}", depth,
                                      format_stack_frame(process, process.frames[stack[depth]], is_brief)));
      },
      [&](const std::string& omission) { writer.write_line("       " + omission, Emphasis::dim); });
  if (stack.empty()) writer.write_line("  (no stack)", Emphasis::dim);
}

std::string format_gdb_frame(const Process& process, const Frame& frame, size_t depth) {
  if (frame.origin == FrameOrigin::signal) return fmt::format("#{:<2} <signal handler called>", depth);
  const std::string address =
      frame.pc && !frame.inlined ? fmt::format("{:#018x} in ", to_integer(*frame.pc)) : "";
  const std::string library =
      frame.module && frame.file.empty() ? fmt::format(" from {}", process.get_module_path(frame)) : "";
  // A vendor needs the module offset to symbolize the frame.
  const std::string offset =
      frame.function.empty() && frame.offset ? fmt::format(" [+{:#x}]", to_integer(*frame.offset)) : "";
  return fmt::format("#{:<2} {}{} (){}{}{}{}", depth, address, frame.function.empty() ? "??" : frame.function,
                     format_source_location(frame), library, offset,
                     frame.origin == FrameOrigin::python ? " [Python]" : get_frame_annotation(frame));
}

}  // namespace

void write_stacks(TextWriter& writer, const Snapshot& snapshot, ThreadSelection thread_selection,
                  FrameSelection frame_selection) {
  const bool is_brief = thread_selection == ThreadSelection::root_cause;
  for (const auto& [process, groups] : group_threads(snapshot, thread_selection)) {
    writer.start_paragraph();
    if (thread_selection != ThreadSelection::root_cause || snapshot.get_processes().size() > 1)
      writer.write_line(format_title(*process), Emphasis::bold);
    for (const ThreadGroup& group : groups) {
      writer.start_paragraph();
      writer.write_line(format_title(group), Emphasis::bold);
      for (const SystemText& name : group.front()->kernel_frames)
        writer.write_line(fmt::format("       {:<14} in {}", "[kernel]", name), Emphasis::dim);
      write_frames(writer, *process, group.front()->stack, frame_selection, is_brief);
    }
    for (const TaskGroup& group : group_tasks(*process, groups)) {
      writer.start_paragraph();
      writer.write_line(format_title(*process, group), Emphasis::bold);
      write_frames(writer, *process, group.front()->stack, frame_selection, is_brief);
    }
  }
  if (thread_selection == ThreadSelection::root_cause || !snapshot.diagnosis ||
      snapshot.diagnosis->idle_threads.empty())
    return;
  writer.start_paragraph();
  for (const IdleThreads& idle : snapshot.diagnosis->idle_threads) {
    writer.write_line(
        fmt::format("Idle by design: {} ({}: {})", idle.role, format_count(idle.threads.size(), "thread"),
                    format_id_ranges(idle.threads)),
        Emphasis::dim);
  }
}

void write_stacks_as_gdb(TextWriter& writer, const Snapshot& snapshot) {
  writer.write_line(format_summary(snapshot));
  const std::map<pid_t, std::string> roles = get_idle_thread_roles(snapshot);
  for (const auto& entry : group_threads(snapshot, ThreadSelection::all)) {
    const Process& process = *entry.first;
    writer.start_paragraph();
    writer.write_line(format_title(process));
    for (const ThreadGroup& group : entry.second) {
      for (const Thread* thread : group) {
        writer.start_paragraph();
        writer.write_line(fmt::format(R"(Thread {} (LWP {} "{}"):)", thread - process.threads.data() + 1,
                                      thread->tid, thread->name));
        if (!thread->python_name.empty())
          writer.write_line(fmt::format(R"(    Python thread "{}")", thread->python_name));
        writer.write_line(fmt::format("    {}{}", format_thread_state(*thread),
                                      snapshot.is_on_first_node(process) && roles.contains(thread->tid)
                                          ? ". Idle by design: " + roles.at(thread->tid)
                                          : ""));
        for (const SystemText& name : thread->kernel_frames) writer.write_line("    [kernel] " + name);
        for_each_folded_frame(
            process, thread->stack, FrameSelection::all,
            [&](size_t depth) {
              writer.write_line(format_gdb_frame(process, process.frames[thread->stack[depth]], depth));
            },
            [&](const std::string& recursion) { writer.write_line("    " + recursion); });
      }
    }
  }
  write_missing_evidence(writer, snapshot.missing_evidence);
}

void write_missing_evidence(TextWriter& writer, const std::vector<MissingEvidence>& missing_evidence) {
  if (missing_evidence.empty()) return;
  writer.start_paragraph();
  writer.write_line("Not captured", Emphasis::bold);
  for (const MissingEvidence& missing_item : missing_evidence)
    writer.write_line("  " + to_string(missing_item));
}

void write_libraries(TextWriter& writer, const Snapshot& snapshot) {
  for (const Process& process : snapshot.get_processes()) {
    writer.start_paragraph();
    writer.write_line(format_title(process), Emphasis::bold);
    write_modules(writer, process.modules);
    for (const Setting& limit : process.limits)
      writer.write_line(fmt::format("  {}: {}", limit.name, limit.value));
    for (const SettingText& file : process.gpu_files) writer.write_line("  open: " + file);
    for (const Variable& variable : process.environment)
      writer.write_line(fmt::format("  {}={}", variable.name, variable.value));
  }
}

}  // namespace hangtrap::reports
