#include "symbolizer/python/python_stacks.hpp"

#include <set>

#include "symbolizer/python/python_references.hpp"
#include "symbolizer/python/python_waits.hpp"
#include "symbolizer/reference_query.hpp"

namespace hangtrap::symbolizer {
namespace {

constexpr uint64_t next_thread_offset = 8;
constexpr uint64_t is_entry_offset_in_3_11 = 68;
/// The owner of the frame that marks a call of the interpreter loop, since 3.12.
constexpr uint8_t entry_frame_owner = 3;
constexpr size_t max_python_frame_count = 50'000;

int detect_minor_version(MemoryPageCache& memory, const LoadedModule& interpreter) {
  ModuleFile& file = *interpreter.file;
  if (const auto version = file.find_symbol_address("Py_Version"))
    return memory.read_value<uint8_t>(*interpreter.bias + *version + 2).value_or(0);
  // Versions before 3.11 do not export their number, so they are identified by a function that each added.
  return file.find_symbol_address("PyIter_Send") ? 10 : file.find_symbol_address("PyCMethod_New") ? 9 : 0;
}

class PythonProcessReader {
 public:
  PythonProcessReader(PythonObjectReader& objects, const PythonRequest& request, uint64_t runtime)
      : objects_(objects),
        frames_(objects),
        layout_(objects.get_layout()),
        request_(request),
        runtime_(runtime) {}

  PythonStacks read_process() && {
    for (uint64_t interpreter = objects_.read_value(runtime_ + layout_.first_interpreter);
         mark_visited(interpreter);
         interpreter = objects_.read_value(interpreter + layout_.next_interpreter)) {
      const std::vector<PythonThread> threads = read_threads(interpreter);
      const PythonObject threading =
          objects_.find_dict_value(objects_.read_value(interpreter + layout_.modules), "threading");
      read_thread_names(threads, threading);
      read_gil(interpreter, threads);
      read_waits(threads, threading);
      if (!request_.with_references) continue;
      read_references(threads);
      read_tasks(interpreter, threads);
    }
    if (result_.tasks.size() == max_asyncio_task_count)
      result_.missing_evidence.push_back({"some asyncio tasks", "at most 20,000 are read"});
    if (objects_.has_reached_read_limit())
      result_.missing_evidence.push_back({"some Python objects", "there were too many to read"});
    return std::move(result_);
  }

 private:
  /// The process keeps running during the read, so a linked list can appear to have a cycle.
  bool mark_visited(uint64_t address) { return address != 0 && visited_addresses_.insert(address).second; }

  PythonStack read_stack(PythonThread& thread) {
    uint64_t address = objects_.read_value(thread.state + layout_.frame);
    if (layout_.frame_in_record) address = objects_.read_value(address + *layout_.frame_in_record);
    PythonStack stack(1);
    for (size_t count = 0; count < max_python_frame_count && mark_visited(address);
         ++count, address = objects_.read_value(address + layout_.caller)) {
      const bool is_marker = layout_.minor >= 12 &&
                             objects_.read_value<uint8_t>(address + layout_.frame_owner) == entry_frame_owner;
      if (const auto frame = is_marker ? std::nullopt : frames_.read_frame(address)) {
        thread.frames.push_back(*frame);
        stack.back().push_back(frames_.describe_frame(*frame));
      }
      if (is_marker || layout_.minor <= 10 ||
          (layout_.minor == 11 && objects_.read_value<uint8_t>(address + is_entry_offset_in_3_11) == 1))
        stack.emplace_back();
    }
    while (!stack.empty() && stack.back().empty()) stack.pop_back();
    return stack;
  }

  std::vector<PythonThread> read_threads(uint64_t interpreter) {
    std::vector<PythonThread> threads;
    for (uint64_t state = objects_.read_value(interpreter + layout_.first_thread); mark_visited(state);
         state = objects_.read_value(state + next_thread_offset)) {
      const uint64_t ident = objects_.read_value(state + layout_.pthread);
      PythonThread thread{objects_.read_value<pid_t>(ident + os::pthread_tid_offset), state, ident};
      if (thread.tid <= 0) continue;
      if (PythonStack stack = read_stack(thread); !stack.empty())
        result_.threads.emplace(thread.tid, std::move(stack));
      threads.push_back(std::move(thread));
    }
    return threads;
  }

  void read_thread_names(const std::vector<PythonThread>& threads, PythonObject threading) {
    for (const auto& [ident, object] : objects_.read_dict(objects_.find_attribute(threading, "_active"))) {
      const std::vector<PythonVariable> attributes = objects_.read_attributes(object);
      PythonThreadState& state =
          result_.thread_states[find_thread_by_ident(threads, objects_.read_integer(ident).value_or(0))];
      state.name = objects_.read_string(find_variable(attributes, "_name"));
      if (const auto is_daemon = objects_.read_integer(find_variable(attributes, "_daemonic")))
        state.is_daemon = *is_daemon != 0;
    }
    result_.thread_states.erase(0);
  }

  void read_gil(uint64_t interpreter, const std::vector<PythonThread>& threads) {
    const uint64_t gil =
        layout_.minor >= 12 ? objects_.read_value(interpreter + layout_.gil) : runtime_ + layout_.gil;
    const uint64_t holder_field = gil + (layout_.is_free_threaded ? 16 : 8);
    const uint64_t locked_field = holder_field + 8;
    const uint64_t condition_field = holder_field + 24;
    const auto holder =
        objects_.read_value<int32_t>(locked_field) == 1
            ? std::ranges::find(threads, objects_.read_value(holder_field), &PythonThread::state)
            : threads.end();
    const pid_t holder_tid = holder == threads.end() ? 0 : holder->tid;
    if (holder_tid != 0) result_.thread_states[holder_tid].holds_gil = true;
    for (const PythonThread& thread : threads) {
      const auto futex = request_.futex_addresses.find(thread.tid);
      const bool is_waiting = futex != request_.futex_addresses.end()
                                  ? futex->second - condition_field < sizeof(pthread_cond_t)
                                  : std::ranges::count(request_.gil_waiters, thread.tid) != 0;
      if (is_waiting && thread.tid != holder_tid)
        result_.thread_states[thread.tid].wait = {WaitKind::gil, Address{gil}, holder_tid};
    }
  }

  void read_waits(const std::vector<PythonThread>& threads, PythonObject threading) {
    PythonWaitFinder finder(frames_, threads, threading);
    for (const PythonThread& thread : threads) {
      const auto futex = request_.futex_addresses.find(thread.tid);
      std::optional<LockWait>& wait = result_.thread_states[thread.tid].wait;
      if (!wait && futex != request_.futex_addresses.end()) wait = finder.find_wait(thread, futex->second);
    }
  }

  void read_references(const std::vector<PythonThread>& threads) {
    std::map<pid_t, LockWait*> waits;
    std::set<PythonObject> targets;
    // The threads that refer to each awaited object that has no owner.
    std::map<PythonObject, std::vector<pid_t>> referrers;
    const auto is_ownerless = [](const LockWait& wait) {
      return wait.owner == 0 && wait.referring_threads.empty();
    };
    for (const PythonThread& thread : threads) {
      std::optional<LockWait>& wait = result_.thread_states[thread.tid].wait;
      if (!wait || wait->kind == WaitKind::gil || wait->kind == WaitKind::join) continue;
      waits[thread.tid] = &*wait;
      targets.insert(to_integer(wait->address));
      if (is_ownerless(*wait)) referrers.try_emplace(to_integer(wait->address));
    }
    PythonReferenceFinder finder(frames_, std::move(targets));
    for (const PythonThread& thread : threads) {
      LockWait* own_wait = waits.contains(thread.tid) ? waits.at(thread.tid) : nullptr;
      if (referrers.empty() && own_wait == nullptr) continue;
      ThreadReferences references = finder.find_references(thread);
      for (auto& [object, tids] : referrers) {
        const bool awaits_object = own_wait != nullptr && to_integer(own_wait->address) == object;
        if (tids.size() < max_referring_thread_count && !awaits_object &&
            (references.is_incomplete || references.names.contains(object)))
          tids.push_back(thread.tid);
      }
      if (own_wait != nullptr && own_wait->name.empty())
        own_wait->name = references.names[to_integer(own_wait->address)];
    }
    for (const auto& entry : waits) {
      LockWait& wait = *entry.second;
      if (is_ownerless(wait)) wait.referring_threads = referrers.at(to_integer(wait.address));
    }
  }

  void read_tasks(uint64_t interpreter, const std::vector<PythonThread>& threads) {
    const bool uses_asyncio = std::ranges::any_of(threads, [](const PythonThread& thread) {
      return std::ranges::any_of(thread.frames, [](const PythonFrame& frame) {
        return frame.file.find("/asyncio/") != std::string_view::npos ||
               frame.file.find("/uvloop/") != std::string_view::npos;
      });
    });
    if (!uses_asyncio) return;
    const uint64_t section = layout_.minor >= 14 ? request_.find_asyncio_section() : 0;
    if (layout_.minor >= 14 && section == 0)
      result_.missing_evidence.push_back({"asyncio tasks", "the .AsyncioDebug section was not found"});
    read_asyncio_tasks(frames_, interpreter, threads, section, result_.tasks);
  }

  PythonObjectReader& objects_;
  PythonFrameReader frames_;
  const PythonLayout& layout_;
  const PythonRequest& request_;
  uint64_t runtime_;
  std::set<uint64_t> visited_addresses_;
  PythonStacks result_;
};

}  // namespace

PythonStacks read_python_stacks(MemoryPageCache& memory, const LoadedModule& interpreter,
                                const PythonRequest& request) {
  constexpr const char* version_error = "only CPython 3.9 to 3.15 can be read";
  const auto runtime_symbol = interpreter.file->find_symbol_address("_PyRuntime");
  if (!runtime_symbol) return {.error = version_error};
  const uint64_t runtime = *interpreter.bias + *runtime_symbol;
  if (!memory.read_value(runtime)) return {.error = "the interpreter's memory could not be read"};
  const ReadMemoryFunction read_memory = std::bind_front(&MemoryPageCache::read_bytes, &memory);
  const auto layout = read_python_layout(read_memory, runtime, detect_minor_version(memory, interpreter));
  if (!layout) return {.error = version_error};
  PythonObjectReader objects(read_memory, *layout);
  return PythonProcessReader(objects, request, runtime).read_process();
}

}  // namespace hangtrap::symbolizer
