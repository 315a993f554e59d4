#include "analysis/diagnosis/collectives/collective_frames.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <map>
#include <set>

#include "os/text_fields.hpp"

namespace hangtrap::analysis {
namespace {

/// Returns the name of a wait that PyTorch makes on the program's behalf, or "".
std::string find_implicit_collective(const ThreadSample& sample) {
  static const Regex work_wait(R"(^c10d::(\w+::)*\w*Work\w*::wait\b)");
  bool is_blocked = is_in_gpu_synchronization(*sample.process, *sample.thread);
  bool is_in_work_wait = false;
  for (const ClassifiedFrame& classified : sample.stack) {
    const Frame& frame = *classified.frame;
    if (frame.function.starts_with("c10d::Reducer::finalize_backward")) return "DDP's all_reduce";
    is_in_work_wait =
        is_in_work_wait || (frame.function.starts_with("c10d::") && work_wait.is_found_in(frame.function));
    is_blocked = is_blocked || is_in_work_wait;
    if (is_blocked && frame.file.find("torch/distributed/fsdp/") != std::string::npos)
      return "FSDP's collective";
  }
  return is_in_work_wait ? "a torch.distributed operation" : "";
}

bool has_python_frame_in(const Process& process, std::string_view file, std::string_view function) {
  return std::ranges::any_of(process.frames, [&](const Frame& frame) {
    return frame.function == function && frame.file.ends_with(file);
  });
}

}  // namespace

std::string get_collective_name(const Frame& frame) {
  static const Regex mpi(
      "(?i)p?mpi_(((all|neighbor_all)?(gather|toall)[vw]?|(all)?reduce(_scatter(_block)?)?|scatterv?|(ex)?"
      "scan|bcast|barrier|"
      "[bsr]?send|m?recv|sendrecv(_replace)?|i?m?probe|(wait|test)(all|any|some)?|init(_thread)?|finalize|"
      "comm_(dup|split(_type)?|create(_group)?|free|accept|connect|spawn)|cart_create|"
      "win_(fence|wait|start|complete|create|allocate|free|(un)?lock(_all)?|flush(_all)?)|"
      "file_(open|close|sync|(read|write)(_at)?_all)))(_|_f08_|_f)?");
  static const Regex nccl(
      "nccl(GroupEnd|CommInitRank|CommDestroy|AllReduce|AllGather|Broadcast|Reduce|ReduceScatter|Send|Recv)");
  static const Regex torch(
      "all_reduce|all_gather(_into_tensor|_object)?|all_to_all(_single)?|reduce(_scatter(_tensor)?)?|gather|"
      "scatter|"
      "broadcast(_object_list)?|(monitored_)?barrier|send|recv|(init|destroy)_process_group|new_group");
  if (frame.origin == FrameOrigin::python)
    return frame.file.ends_with("torch/distributed/distributed_c10d.py") &&
                   torch.matches_fully(frame.function)
               ? "torch.distributed." + frame.function
               : "";
  if (nccl.matches_fully(frame.function)) return frame.function;
  if (!mpi.matches_fully(frame.function)) return "";
  // C, Fortran and the profiling interface spell one call in several ways.
  static const Regex decoration("^p?mpi_|(_|_f08_|_f)$");
  std::string name = decoration.replace_all(boost::to_lower_copy(std::string(frame.function)), "");
  name[0] = static_cast<char>(std::toupper(name[0]));
  return "MPI_" + name;
}

std::string find_collective(const ThreadHistory& history) {
  std::map<std::string, size_t> counts;
  for (const ThreadSample& thread_sample : history.samples) {
    std::string name;
    for (auto item = thread_sample.stack.rbegin(); item != thread_sample.stack.rend() && name.empty(); ++item)
      name = get_collective_name(*item->frame);
    ++counts[name.empty() ? find_implicit_collective(thread_sample) : name];
  }
  const size_t outside_count = std::exchange(counts[""], 0);
  return 2 * outside_count > history.samples.size()
             ? ""
             : std::ranges::max_element(counts, {}, [](auto& item) { return item.second; })->first;
}

bool is_message_call(std::string_view call) {
  static const Regex name("(?i)send|recv|probe|MPI_(Wait|Test)|GroupEnd|Win_((un)?lock|flush|wait)");
  return name.is_found_in(call);
}

const Module* find_nccl_module(const Process& process) {
  const auto module = std::ranges::find_if(process.modules, [](const Module& candidate) {
    const std::string_view name = os::get_file_name(candidate.path);
    return name.starts_with("libnccl.so") || name.starts_with("librccl.so");
  });
  return module != process.modules.end() ? &*module : nullptr;
}

bool is_in_gpu_synchronization(const Process& process, const Thread& thread) {
  static const Regex synchronization(R"(^(cu|cuda|hip)((Ctx|Device|Stream|Event)Synchronize|Memcpy))");
  return std::ranges::any_of(thread.stack, [&](uint32_t index) {
    const ProgramText& function = process.frames[index].function;
    return (function.starts_with("cu") || function.starts_with("hip")) &&
           synchronization.is_found_in(function);
  });
}

bool is_data_loader_worker(const Process& process) {
  return process.name == "pt_data_worker" ||
         has_python_frame_in(process, "torch/utils/data/_utils/worker.py", "_worker_loop");
}

bool waits_for_data_loader(const Process& process) {
  return !is_data_loader_worker(process) &&
         (has_python_frame_in(process, "torch/utils/data/dataloader.py", "_next_data") ||
          has_python_frame_in(process, "torch/utils/data/dataloader.py", "_shutdown_workers"));
}

bool is_busy_polling(const ThreadHistory& history) {
  // On a loaded machine, a snapshot has only its three samples of all threads.
  constexpr size_t min_sample_count = 3;
  constexpr size_t max_loop_line_count = 2;
  static const Regex test_function("exists|isfile|isdir|is_file|is_set|empty|poll|done|ready");
  std::set<std::pair<std::string_view, std::optional<int>>> lines;
  size_t test_count = 0;
  for (const ThreadSample& sample : history.samples) {
    const auto script = find_innermost_script_frame(sample.stack);
    if (script == sample.stack.end()) return false;
    lines.emplace(script->frame->file, script->frame->line);
    // Only the function that the script itself calls counts: an import or a checkpoint also tests files.
    const auto callee =
        std::find_if(std::reverse_iterator(script), sample.stack.rend(),
                     [](auto& classified) { return classified.frame->origin == FrameOrigin::python; });
    if (callee == sample.stack.rend()) continue;
    if (!test_function.matches_fully(callee->frame->function)) return false;
    ++test_count;
  }
  return history.samples.size() >= min_sample_count && lines.size() <= max_loop_line_count &&
         2 * test_count >= history.samples.size();
}

}  // namespace hangtrap::analysis
