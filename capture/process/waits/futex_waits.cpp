#include "capture/process/waits/futex_waits.hpp"

#include <linux/futex.h>
#include <pthread.h>

#include <map>

#include "analysis/regex.hpp"
#include "capture/process/threads/blocking_calls.hpp"
#include "os/concurrency/abandonable_work.hpp"

namespace hangtrap::capture {
namespace {

/// Library frames between the system call and the function that names the object's kind.
constexpr size_t max_wait_function_depth = 10;

struct FutexObjectType {
  WaitKind kind;
  analysis::Regex function;
  /// The offsets that the futex word can have within the object.
  std::vector<uint64_t> futex_offsets;
};

/// In order of precedence, since one kind of object can be built from another.
const std::vector<FutexObjectType>& get_futex_object_types() {
  using analysis::Regex;
  static const std::vector<FutexObjectType> types{
      {WaitKind::openmp_lock,
       Regex(R"(^g?omp_set_(nest_)?lock|^GOMP_critical|^__kmpc_(critical|set_lock))"),
       {0}},
      {WaitKind::barrier, Regex(R"(^_*pthread_barrier_wait)"), {4}},
      {WaitKind::rwlock, Regex(R"(^(_*GI)?_*pthread_rwlock_\w*lock)"), {0, 8, 12}},
      {WaitKind::once, Regex("^__cxa_guard_acquire"), {0}},
      {WaitKind::future, Regex("__atomic_futex_unsigned"), {16}},
      {WaitKind::condition, Regex(R"(^_*pthread_cond_\w*wait)"), {32, 36, 40, 44}},
      {WaitKind::semaphore, Regex(R"(^_*(new_)?sem_\w*wait)"), {0}}};
  return types;
}

/// glibc's semaphores and pthread_once wait in functions that a stripped library does not name.
WaitKind infer_kind_from_arguments(const os::SystemCall& call) {
  constexpr uint64_t once_state_mask = 3;
  constexpr uint64_t once_in_progress = 1;
  const auto operation = static_cast<int>(call.arguments[1]);
  if (operation == FUTEX_WAIT_PRIVATE && (call.arguments[2] & once_state_mask) == once_in_progress)
    return WaitKind::once;
  return (operation & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET && call.arguments[2] == 0 ? WaitKind::semaphore
                                                                                     : WaitKind::unknown;
}

FutexObjectType identify_futex_object(const Process& process, const Thread& thread,
                                      const os::SystemCall& call) {
  const auto end =
      thread.stack.begin() + std::min<ptrdiff_t>(std::ssize(thread.stack), max_wait_function_depth);
  for (const FutexObjectType& type : get_futex_object_types()) {
    if (std::any_of(thread.stack.begin(), end, [&](uint32_t frame) {
          return type.function.is_found_in(process.frames[frame].function);
        }))
      return type;
  }
  // libgomp's lock functions end in a tail call. Only its locks wait for the value -1.
  if (!thread.stack.empty() && static_cast<int>(call.arguments[2]) == -1 &&
      process.get_module_path(process.frames[thread.stack.front()]).find("/libgomp") !=
          std::string_view::npos)
    return {WaitKind::openmp_lock, {}, {0}};
  const bool is_in_libc =
      !thread.stack.empty() && process.frames[thread.stack.front()].function != "syscall" &&
      process.get_module_path(process.frames[thread.stack.front()]).find("/libc.") != std::string_view::npos;
  return {is_in_libc ? infer_kind_from_arguments(call) : WaitKind::unknown, {}, {0}};
}

/// Returns the thread that holds the rwlock for writing. Readers are not recorded.
pid_t find_rwlock_writer(const RawProcess& raw, const symbolizer::ProcessImage& image,
                         const std::vector<uint64_t>& possible_addresses) {
  const auto read_writer = [memory = image.memory, possible_addresses] {
    constexpr unsigned write_locked_bits = 3;
    constexpr unsigned has_waiters_bit = 2;
    for (const uint64_t address : possible_addresses) {
      const auto rwlock = memory->read_value<pthread_rwlock_t>(address);
      if (rwlock && (rwlock->__data.__readers & write_locked_bits) == write_locked_bits &&
          (rwlock->__data.__wrphase_futex & ~has_waiters_bit) == 1 &&
          (rwlock->__data.__writers_futex & ~has_waiters_bit) == 1)
        return rwlock->__data.__cur_writer;
    }
    return 0;
  };
  const pid_t writer = os::run_with_timeout(500ms, read_writer).value_or(0);
  const auto thread = std::ranges::find(raw.threads, writer, &RawThread::inner_tid);
  return thread != raw.threads.end() ? thread->tid : std::max(writer, 0);
}

symbolizer::ReferenceQuery::Thread make_thread_query(const Process& process, const Thread& thread,
                                                     const RawThread& raw_thread) {
  symbolizer::ReferenceQuery::Thread query{raw_thread.registers[os::Register::sp].value_or(0)};
  for (const uint32_t index : thread.stack) {
    if (const Frame& frame = process.frames[index]; frame.pc && !frame.inlined)
      query.code_addresses.push_back(to_integer(*frame.pc) - 1);
  }
  return query;
}

}  // namespace

void resolve_futex_waits(Process& process, const RawProcess& raw, const symbolizer::ProcessImage& image,
                         symbolizer::Symbolizer& symbolizer) {
  if (!image.memory) return;
  symbolizer::ReferenceQuery query;
  std::map<uint64_t, size_t> object_indexes;
  std::map<size_t, size_t> awaited_objects;
  for (size_t index = 0; index < process.threads.size(); ++index) {
    Thread& thread = process.threads[index];
    query.threads.push_back(make_thread_query(process, thread, raw.threads[index]));
    const auto& call = raw.threads[index].call;
    if (thread.lock || !call || get_futex_operation(*call) != "FUTEX_WAIT") continue;
    const FutexObjectType type = identify_futex_object(process, thread, *call);
    symbolizer::ReferenceQuery::Object object;
    for (const uint64_t offset : type.futex_offsets) {
      // An object that has more than its futex word is aligned to 8 bytes.
      if (const uint64_t address = call->arguments[0] - offset;
          address % 8 == 0 || type.futex_offsets.size() == 1)
        object.possible_addresses.push_back(address);
    }
    if (object.possible_addresses.empty()) object.possible_addresses = {call->arguments[0]};
    // libstdc++ never marks the futex of a future as private.
    thread.lock = {.kind = type.kind,
                   .address = Address{call->arguments[0]},
                   .shared = (call->arguments[1] & FUTEX_PRIVATE_FLAG) == 0 && type.kind != WaitKind::future};
    if (type.kind == WaitKind::rwlock)
      thread.lock->owner = find_rwlock_writer(raw, image, object.possible_addresses);
    const auto [entry, is_new] = object_indexes.try_emplace(call->arguments[0], query.objects.size());
    if (is_new) query.objects.push_back(std::move(object));
    awaited_objects[index] = entry->second;
  }
  if (awaited_objects.empty()) return;

  const std::vector<symbolizer::ObjectReferences> references = symbolizer.find_references(image, query);
  for (const auto& [index, object] : references.empty() ? decltype(awaited_objects)() : awaited_objects) {
    LockWait& lock = *process.threads[index].lock;
    lock.name = references[object].variable_name;
    for (const size_t other : references[object].threads) {
      const bool awaits_same_object = awaited_objects.contains(other) && awaited_objects.at(other) == object;
      if (lock.owner == 0 && !awaits_same_object &&
          lock.referring_threads.size() < symbolizer::max_referring_thread_count)
        lock.referring_threads.push_back(process.threads[other].tid);
    }
    // The thread that runs an initializer always refers to its flag.
    if (lock.kind == WaitKind::once && lock.referring_threads.size() == 1)
      lock.owner = std::exchange(lock.referring_threads, {}).front();
  }
}

}  // namespace hangtrap::capture
