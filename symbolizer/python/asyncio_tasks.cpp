#include "symbolizer/python/asyncio_tasks.hpp"

#include <set>

namespace hangtrap::symbolizer {
namespace {

constexpr size_t max_await_depth = 256;
constexpr int max_future_nesting_depth = 8;

class AsyncioTaskReader {
 public:
  AsyncioTaskReader(PythonFrameReader& frames, const std::vector<PythonThread>& threads)
      : frames_(frames), objects_(frames.get_objects()), layout_(objects_.get_layout()), threads_(threads) {
    for (const PythonThread& thread : threads) {
      for (size_t depth = 0; depth < thread.frames.size(); ++depth)
        running_frames_[thread.frames[depth].address] = {&thread, depth};
    }
  }

  void read_tasks(uint64_t interpreter, uint64_t debug_section, std::vector<PythonTask>& tasks) {
    std::vector<std::vector<PythonObject>> awaited_futures;
    const size_t first_index = tasks.size();
    for (const auto& [object, list_tid] : list_tasks(interpreter, debug_section)) {
      if (tasks.size() == max_asyncio_task_count) break;
      const TaskFields fields = read_task_fields(object);
      const std::vector<PythonFrame> stack = read_await_chain(fields.coroutine);
      if (stack.empty() || !task_indexes_.emplace(object, tasks.size()).second) continue;
      PythonTask& task = tasks.emplace_back();
      // Since 3.12 a default name is stored as its number.
      const auto number = objects_.read_integer(fields.name);
      task.task.name = number ? "Task-" + std::to_string(*number) : objects_.read_string(fields.name);
      task.task.tid = list_tid != 0 ? list_tid : find_loop_thread(fields.loop);
      for (const PythonFrame& frame : stack) task.frames.push_back(frames_.describe_frame(frame));
      awaited_futures.push_back(read_futures_awaited_in(stack.front()));
      awaited_futures.back().push_back(fields.awaited_future);
    }
    for (size_t index = 0; index < awaited_futures.size(); ++index) {
      std::set<uint32_t> awaited_tasks;
      for (const PythonObject future : awaited_futures[index]) add_awaited_tasks(future, 0, awaited_tasks);
      tasks[first_index + index].task.awaited_tasks.assign(awaited_tasks.begin(), awaited_tasks.end());
    }
  }

 private:
  struct TaskFields {
    PythonObject loop = 0, awaited_future = 0, coroutine = 0, name = 0;
  };

  /// Returns each task with the thread in whose list it is, or 0.
  std::vector<std::pair<PythonObject, pid_t>> list_tasks(uint64_t interpreter, uint64_t debug_section) {
    std::vector<std::pair<PythonObject, pid_t>> tasks;
    const PythonObject module =
        objects_.find_dict_value(objects_.read_value(interpreter + layout_.modules), "asyncio.tasks");
    for (const PythonObject task : objects_.read_weak_set(
             objects_.find_attribute(module, layout_.minor >= 12 ? "_scheduled_tasks" : "_all_tasks")))
      tasks.emplace_back(task, 0);
    if (debug_section == 0) return tasks;

    const auto read_offset = [&](uint64_t index) { return objects_.read_value(debug_section + 8 * index); };
    const uint64_t node_offset = read_offset(6);
    std::set<uint64_t> visited_nodes;
    const auto add_list = [&](uint64_t head, pid_t tid) {
      for (uint64_t node = objects_.read_value(head);
           node != 0 && node != head && tasks.size() < PythonObjectReader::max_item_count &&
           visited_nodes.insert(node).second;
           node = objects_.read_value(node))
        tasks.emplace_back(node - node_offset, tid);
    };
    add_list(interpreter + read_offset(8), 0);
    // A task is in the list of the thread that created it, which need not run its loop.
    for (const PythonThread& thread : threads_) {
      const bool runs_loop = objects_.read_value(thread.state + read_offset(10)) != 0;
      add_list(thread.state + read_offset(12), runs_loop ? thread.tid : 0);
    }
    return tasks;
  }

  bool is_generator(PythonObject object) {
    const std::string& type_name = objects_.read_type_name(object);
    return type_name == "coroutine" || type_name == "generator" || type_name == "async_generator";
  }

  TaskFields read_task_fields(PythonObject task) {
    if (!objects_.is_instance(task, "_asyncio.Task")) {
      const std::vector<PythonVariable> attributes = objects_.read_attributes(task);
      return {find_variable(attributes, "_loop"), find_variable(attributes, "_fut_waiter"),
              find_variable(attributes, "_coro"), find_variable(attributes, "_name")};
    }
    // The awaited future, the coroutine and the name are adjacent. Patch releases have moved them.
    for (uint64_t offset = 64; coroutine_offset_ == 0 && offset < 192; offset += 8) {
      const std::string& name_type = objects_.read_type_name(objects_.read_field(task, offset + 8));
      if ((name_type == "str" || name_type == "int") && is_generator(objects_.read_field(task, offset)))
        coroutine_offset_ = offset;
    }
    if (coroutine_offset_ == 0) return {};
    return {objects_.read_field(task, 0), objects_.read_field(task, coroutine_offset_ - 8),
            objects_.read_field(task, coroutine_offset_), objects_.read_field(task, coroutine_offset_ + 8)};
  }

  pid_t find_loop_thread(PythonObject loop) {
    const auto [entry, is_new] = loop_threads_.try_emplace(loop);
    if (const auto ident =
            is_new ? objects_.read_integer(objects_.find_attribute(loop, "_thread_id")) : std::nullopt)
      entry->second = find_thread_by_ident(threads_, *ident);
    return entry->second;
  }

  /// Returns nullopt if `generator` has finished.
  std::optional<PythonFrame> read_generator_frame(PythonObject generator) {
    if (!is_generator(generator)) return std::nullopt;
    if (layout_.minor <= 10) return frames_.read_frame(objects_.read_field(generator, 0));
    const uint64_t frame = generator + layout_.get_header_size() + (layout_.minor == 11 ? 64 : 56);
    const int8_t last_unfinished_state = layout_.minor >= 15 ? 4 : 0;
    if (objects_.read_value<int8_t>(frame - 5) > last_unfinished_state) return std::nullopt;
    return frames_.read_frame(frame);
  }

  /// Returns the generator or coroutine that the suspended `frame` delegates to, or 0.
  PythonObject find_delegate(const PythonFrame& frame) {
    const std::vector<PythonObject> stack = frames_.read_suspended_stack(frame);
    // Since 3.15 an iteration index follows the delegate.
    const size_t distance = layout_.minor >= 15 ? 2 : 1;
    if (stack.size() < distance) return 0;
    const PythonObject delegate = stack[stack.size() - distance];
    const std::string& type_name = objects_.read_type_name(delegate);
    const bool is_wrapper = type_name == "coroutine_wrapper" || type_name.starts_with("async_generator_a");
    return is_wrapper ? objects_.read_field(delegate, 0) : delegate;
  }

  /// Returns the frames of `coroutine` and of those that it awaits, innermost first.
  std::vector<PythonFrame> read_await_chain(PythonObject coroutine) {
    std::vector<PythonFrame> stack;
    for (auto frame = read_generator_frame(coroutine); frame && stack.size() < max_await_depth;
         frame = read_generator_frame(find_delegate(*frame))) {
      if (const auto running = running_frames_.find(frame->address); running != running_frames_.end()) {
        const auto& [thread, depth] = running->second;
        for (size_t index = depth + 1; index-- > 0;) stack.push_back(thread->frames[index]);
        break;
      }
      stack.push_back(*frame);
    }
    std::ranges::reverse(stack);
    return stack;
  }

  /// wait, wait_for and TaskGroup await a private future, which the futures in their variables complete.
  std::vector<PythonObject> read_futures_awaited_in(const PythonFrame& frame) {
    if (frame.is_in("/asyncio/tasks.py", "_wait"))
      return objects_.read_items(frames_.find_local(frame, "fs"));
    if (frame.is_in("/asyncio/tasks.py", "wait_for") || frame.is_in("/asyncio/tasks.py", "_cancel_and_wait"))
      return {frames_.find_local(frame, "fut")};
    if (frame.file.ends_with("/asyncio/taskgroups.py"))
      return objects_.read_items(objects_.find_attribute(frames_.find_local(frame, "self"), "_tasks"));
    return {};
  }

  void add_awaited_tasks(PythonObject future, int depth, std::set<uint32_t>& awaited_tasks) {
    if (const auto task = task_indexes_.find(future); task != task_indexes_.end()) {
      awaited_tasks.insert(task->second);
      return;
    }
    if (depth == max_future_nesting_depth || !objects_.is_instance(future, "_asyncio.Future")) return;
    // The result of gather() has a list of futures.
    for (const PythonObject child : objects_.read_items(objects_.find_attribute(future, "_children")))
      add_awaited_tasks(child, depth + 1, awaited_tasks);
    // The first callback of the result of shield() is a closure over the shielded future.
    const auto callback = objects_.read_function(objects_.read_field(future, 8));
    if (callback.code == 0 ||
        objects_.read_string(objects_.read_value(callback.code + layout_.name)) != "_outer_done_callback")
      return;
    const std::vector<std::string_view>& names = frames_.read_local_names(callback.code);
    const std::vector<PythonObject> cells = objects_.read_items(callback.closure, names.size());
    for (size_t index = 0; index < cells.size(); ++index) {
      if (names[names.size() - cells.size() + index] == "inner")
        add_awaited_tasks(objects_.read_field(cells[index], 0), depth + 1, awaited_tasks);
    }
  }

  PythonFrameReader& frames_;
  PythonObjectReader& objects_;
  const PythonLayout& layout_;
  const std::vector<PythonThread>& threads_;
  uint64_t coroutine_offset_ = 0;
  /// The thread and depth of each frame that is on a thread's stack.
  std::unordered_map<uint64_t, std::pair<const PythonThread*, size_t>> running_frames_;
  std::unordered_map<PythonObject, uint32_t> task_indexes_;
  std::map<PythonObject, pid_t> loop_threads_;
};

}  // namespace

void read_asyncio_tasks(PythonFrameReader& frames, uint64_t interpreter,
                        const std::vector<PythonThread>& threads, uint64_t debug_section,
                        std::vector<PythonTask>& tasks) {
  AsyncioTaskReader(frames, threads).read_tasks(interpreter, debug_section, tasks);
}

}  // namespace hangtrap::symbolizer
