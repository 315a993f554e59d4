#include "symbolizer/python/python_waits.hpp"

#include "symbolizer/python/python_references.hpp"

namespace hangtrap::symbolizer {
namespace {

constexpr std::pair<std::string_view, WaitKind> condition_based_classes[] = {
    {"Condition", WaitKind::condition}, {"Event", WaitKind::event}, {"Semaphore", WaitKind::semaphore},
    {"Barrier", WaitKind::barrier},     {"Queue", WaitKind::queue}, {"_PySimpleQueue", WaitKind::queue}};

}  // namespace

PythonWaitFinder::PythonWaitFinder(PythonFrameReader& frames, const std::vector<PythonThread>& threads,
                                   PythonObject threading)
    : frames_(frames), objects_(frames.get_objects()), threads_(threads), threading_(threading) {
  const int minor = objects_.get_layout().minor;
  const char* const attribute = minor >= 14 ? "_os_thread_handle" : minor == 13 ? "_handle" : "_tstate_lock";
  for (const auto& [ident, thread] : objects_.read_dict(objects_.find_attribute(threading, "_active"))) {
    const PythonObject handle = objects_.find_attribute(thread, attribute);
    if (!objects_.read_type_name(handle).starts_with("_thread.")) continue;
    joins_[objects_.read_field(handle, 0)] = {
        WaitKind::join, Address{thread},
        find_thread_by_ident(threads, objects_.read_integer(ident).value_or(0))};
  }
}

std::optional<LockWait> PythonWaitFinder::find_join(uint64_t futex_address, uint64_t parked_address) const {
  constexpr uint64_t thread_handle_size = 64;
  const bool has_handles = objects_.get_layout().minor >= 13;
  const uint64_t address = has_handles ? parked_address : futex_address;
  auto join = joins_.upper_bound(address);
  if (join == joins_.begin()) return std::nullopt;
  --join;
  if (address - join->first >= (has_handles ? thread_handle_size : 1) || join->second.owner == 0)
    return std::nullopt;
  return join->second;
}

bool PythonWaitFinder::is_lock_primitive(PythonObject object) {
  return objects_.is_instance(object, "_thread.lock") || objects_.is_instance(object, "_thread.RLock") ||
         objects_.is_instance(object, "_queue.SimpleQueue") ||
         objects_.is_instance(object, "_multiprocessing.SemLock");
}

// The first field of each primitive is either the byte on which threads park, or a pointer to a semaphore or
// to such a byte. Matching it against the futex excludes stale stack slots.
PythonObject PythonWaitFinder::find_awaited_primitive(const PythonFrame& frame, uint64_t futex_address,
                                                      uint64_t parked_address) {
  if (const PythonObject object = parked_address - objects_.get_layout().get_header_size();
      parked_address != 0 && is_lock_primitive(object))
    return object;
  std::vector<PythonObject> candidates = frames_.read_stack_slots(frame);
  for (const PythonVariable& local : frames_.read_locals(frame)) candidates.push_back(local.value);
  for (PythonObject candidate : candidates) {
    if (const PythonObject self = objects_.read_bound_object(candidate); self != 0) candidate = self;
    if (objects_.read_field(candidate, 0) == futex_address && is_lock_primitive(candidate)) return candidate;
  }
  return 0;
}

// Event, Queue, Future and others are built on Condition, so the outermost of them is the user's object.
LockWait PythonWaitFinder::describe_condition_wait(const PythonThread& thread) {
  LockWait wait{.kind = WaitKind::condition};
  for (const PythonFrame& frame : thread.frames) {
    if (!is_synchronization_module(frame.file)) break;
    if (frame.file.ends_with("/concurrent/futures/_base.py")) {
      if (!futures_) futures_.emplace(frames_, threads_);
      return futures_->describe_wait(frame).value_or(wait);
    }
    const PythonObject self = frames_.find_local(frame, "self");
    if (objects_.is_instance(self, "ApplyResult") || objects_.is_instance(self, "IMapIterator"))
      return {.kind = WaitKind::future, .address = Address{self}, .shared = true};
    const auto* match = std::ranges::find_if(
        condition_based_classes, [&](const auto& entry) { return objects_.is_instance(self, entry.first); });
    if (match == std::end(condition_based_classes)) break;
    wait = {match->second, Address{self}};
  }
  return wait;
}

pid_t PythonWaitFinder::find_recorded_owner(uint64_t ident) {
  if (ident == 0) return 0;
  if (const pid_t tid = find_thread_by_ident(threads_, ident); tid != 0) return tid;
  // The Thread object can outlive its thread. An ident is reused, so it can match several of them.
  std::vector<pid_t> tids;
  for (const PythonObject thread : objects_.read_weak_set(objects_.find_attribute(threading_, "_dangling"))) {
    if (objects_.read_integer(objects_.find_attribute(thread, "_ident")) == ident)
      tids.push_back(static_cast<pid_t>(
          objects_.read_integer(objects_.find_attribute(thread, "_native_id")).value_or(0)));
  }
  return tids.size() == 1 ? tids.front() : 0;
}

void PythonWaitFinder::add_held_locks(const PythonThread& thread) {
  std::set<PythonObject> locks;
  PythonObject released_lock = 0;
  for (const PythonFrame& frame : thread.frames) {
    if (frame.is_in("/threading.py", "wait") && released_lock == 0)
      released_lock = objects_.find_attribute(frames_.find_local(frame, "self"), "_lock");
    // Code that calls release() may have released the lock of an enclosing `with`.
    if (!is_synchronization_module(frame.file) &&
        std::ranges::count(frames_.read_used_names(frame.code), "release") != 0)
      break;
    for (const PythonObject manager : frames_.read_context_managers(frame))
      locks.insert(objects_.is_instance(manager, "Condition") ? objects_.find_attribute(manager, "_lock")
                                                              : manager);
  }
  locks.erase(released_lock);
  for (const PythonObject lock : locks) lock_holders_->emplace(lock, thread.tid);
}

pid_t PythonWaitFinder::find_lock_holder(PythonObject lock) {
  if (!lock_holders_) {
    lock_holders_.emplace();
    for (const PythonThread& thread : threads_) add_held_locks(thread);
  }
  return lock_holders_->count(lock) == 1 ? lock_holders_->find(lock)->second : 0;
}

std::optional<LockWait> PythonWaitFinder::find_wait(const PythonThread& thread, uint64_t futex_address) {
  // Since 3.13 a thread parks on a semaphore on its own stack, which follows the address that it waits for.
  const uint64_t parked_address =
      objects_.get_layout().minor >= 13 ? objects_.read_value(futex_address - 8) : 0;
  if (auto join = find_join(futex_address, parked_address)) return join;
  if (thread.frames.empty()) return std::nullopt;
  const PythonFrame& frame = thread.frames.front();
  const PythonObject primitive = find_awaited_primitive(frame, futex_address, parked_address);
  if (primitive == 0) return std::nullopt;

  const Address address{primitive};
  if (objects_.is_instance(primitive, "_queue.SimpleQueue")) return LockWait{WaitKind::queue, address};
  if (objects_.is_instance(primitive, "_multiprocessing.SemLock"))
    return LockWait{.kind = WaitKind::semaphore, .address = address, .shared = true};
  if (objects_.is_instance(primitive, "_thread.RLock"))
    return LockWait{WaitKind::python_rlock, address, find_recorded_owner(objects_.read_field(primitive, 8))};
  if (frame.is_in("/threading.py", "wait") && frames_.find_local(frame, "waiter") == primitive)
    return describe_condition_wait(thread);
  if (const PythonObject self = frames_.find_local(frame, "self");
      objects_.is_instance(self, "_ModuleLock") && objects_.find_attribute(self, "wakeup") == primitive) {
    return LockWait{
        WaitKind::python_rlock, Address{self},
        find_recorded_owner(objects_.read_integer(objects_.find_attribute(self, "owner")).value_or(0)),
        "import " + objects_.read_string(objects_.find_attribute(self, "name"))};
  }
  return LockWait{WaitKind::python_lock, address, find_lock_holder(primitive)};
}

}  // namespace hangtrap::symbolizer
