#include "probes/chaos/call_events.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "probes/chaos/lock_tracking.hpp"
#include "probes/chaos/module_table.hpp"
#include "probes/chaos/site_table.hpp"
#include "probes/chaos/symbol_resolver.hpp"
#include "probes/seccomp.hpp"

namespace hangtrap::probes::chaos {

SharedState* shared_state = nullptr;

namespace {

/// This bounds the slowdown that sharing a CPU causes.
constexpr uint32_t max_pinned_thread_count = 4;

struct ThreadState {
  /// The thread's index plus 1; 0 if it has none yet.
  uint32_t number;
  uint32_t event_count;
  uintptr_t stack_top;
  /// Set inside the probe, which a signal handler or the unwinder can enter again.
  bool is_in_probe;
  bool is_pinned;
  /// Python tries a lock with the GIL, and then waits for it without, where its line cannot be read.
  uintptr_t contended_python_lock;
  HeldLocks held_locks;
};

__thread ThreadState thread_state __attribute__((tls_model("initial-exec")));
/// False until the process has created a thread or forked.
bool is_concurrent = false;
cpu_set_t allowed_cpus;
cpu_set_t shared_cpu;

class ProbeScope {
 public:
  ProbeScope() { thread_state.is_in_probe = true; }
  ProbeScope(const ProbeScope&) = delete;
  ~ProbeScope() {
    thread_state.is_in_probe = false;
    errno = saved_errno_;
  }

 private:
  int saved_errno_ = errno;
};

uint32_t get_thread_index() {
  if (thread_state.number == 0) thread_state.number = fetch_add(shared_state->thread_count, 1) + 1;
  return thread_state.number - 1;
}

/// Returns the number of this visit among those of the thread, or 0 if the site counts too many other
/// threads.
uint32_t count_thread_visit(SiteEntry& site, uint32_t thread_number) {
  for (ThreadVisits& visits : site.thread_visits) {
    uint32_t owner = load_relaxed(visits.thread_number);
    if (owner == thread_number ||
        (owner == 0 && compare_exchange(visits.thread_number, owner, thread_number)))
      return ++visits.count;
  }
  return 0;
}

Visit start_visit(SiteEntry& site) {
  const uint32_t number = fetch_add(site.visit_count, 1) + 1;
  const uint32_t thread_index = get_thread_index();
  return {&site,
          {number != 0 ? number : UINT32_MAX, thread_index, count_thread_visit(site, thread_index + 1)},
          thread_state.event_count++};
}

/// Does nothing unless the affinity is `expected`, since the program may have set its own.
bool replace_affinity(const cpu_set_t& expected, const cpu_set_t& replacement) {
  cpu_set_t current;
  return sched_getaffinity(0, sizeof current, &current) == 0 && CPU_EQUAL(&current, &expected) &&
         sched_setaffinity(0, sizeof replacement, &replacement) == 0;
}

void select_shared_cpu() {
  if (sched_getaffinity(0, sizeof allowed_cpus, &allowed_cpus) != 0) return;
  if (const int cpu = sched_getcpu(); cpu >= 0) CPU_SET(static_cast<size_t>(cpu), &shared_cpu);
}

bool can_race(CallKind kind) {
  if (kind == CallKind::external || load_relaxed(is_concurrent)) return true;
  const bool is_lock = kind == CallKind::lock || kind == CallKind::shared_lock ||
                       kind == CallKind::try_lock || kind == CallKind::unlock;
  return !is_lock && load_relaxed(shared_state->thread_count) > 1;
}

void track_lock_order(CallEvent& event, const std::optional<PythonLocation>& python_location) {
  const CallKind kind = get_call_info(event.call).kind;
  // The standard library also uses Python's locks as signals, which no thread holds.
  const bool is_python_lock = kind == CallKind::semaphore_wait && python_location &&
                              python_location->is_in_script && python_location->is_innermost_frame;
  const bool can_block = kind == CallKind::lock || kind == CallKind::shared_lock || is_python_lock;
  if (can_block)
    thread_state.held_locks.record_attempt(event.object, *event.visit.site, event.visit.id,
                                           kind == CallKind::shared_lock);
  event.is_acquisition =
      can_block || kind == CallKind::try_lock ||
      (kind == CallKind::semaphore_wait && thread_state.contended_python_lock == event.object);
  if (python_location) thread_state.contended_python_lock = is_python_lock ? event.object : 0;
}

SharedState* map_shared_state(const char* value) {
  const char* path = strchr(value, ':');
  if (path == nullptr) return nullptr;
  const std::string_view name(value, path++);
  // On another node or in a container, the path can refer to an unrelated file.
  char target[128] = {};
  if (readlink(path, target, sizeof target - 1) <= 0 ||
      std::string_view(target).find(name) == std::string_view::npos)
    return nullptr;
  const long file = make_system_call(SYS_openat, AT_FDCWD, reinterpret_cast<long>(path), O_RDWR | O_CLOEXEC);
  if (file < 0) return nullptr;
  void* memory =
      make_system_call(SYS_lseek, file, 0, SEEK_END) == sizeof(SharedState)
          ? mmap(nullptr, sizeof(SharedState), PROT_READ | PROT_WRITE, MAP_SHARED, static_cast<int>(file), 0)
          : MAP_FAILED;
  make_system_call(SYS_close, file);
  return memory != MAP_FAILED ? static_cast<SharedState*>(memory) : nullptr;
}

__attribute__((constructor)) void initialize_chaos_probe() {
  const ProbeScope scope;
  resolve_global_functions();
  const char* value = getenv(state_variable);
  SharedState* state = value != nullptr && !has_own_seccomp_filter() ? map_shared_state(value) : nullptr;
  if (state != nullptr) {
    initialize_module_table();
    initialize_python_location(*state);
    initialize_stack_walker();
    if (state->restricts_affinity != 0) select_shared_cpu();
    if (const void* stack_end = dlsym(RTLD_DEFAULT, "__libc_stack_end"))
      thread_state.stack_top = *static_cast<const uintptr_t*>(stack_end);
    pthread_atfork([] { store_relaxed(is_concurrent, true); }, nullptr, [] { thread_state.number = 0; });
    // Another library's constructor can have started threads, which must see complete tables.
    __atomic_store_n(&shared_state, state, __ATOMIC_RELEASE);
    get_thread_index();
  }
  // The program must not see the errors of failed lookups.
  dlerror();
}

}  // namespace

CallEvent begin_call(Call call, uintptr_t object, void* stack_pointer) {
  if (shared_state == nullptr || thread_state.is_in_probe) return {};
  const CallKind kind = get_call_info(call).kind;
  if (kind == CallKind::reset) return forget_lock(object), CallEvent{};
  if (!can_race(kind)) return {};
  const ProbeScope scope;
  if (kind == CallKind::unlock || kind == CallKind::semaphore_post)
    thread_state.held_locks.remove_lock(object);
  const bool creates_task = call == Call::pthread_create || call == Call::fork;
  // A new thread or process would inherit the affinity.
  if (creates_task && thread_state.is_pinned)
    thread_state.is_pinned = !replace_affinity(shared_cpu, allowed_cpus);
  const CallStack stack = walk_stack(reinterpret_cast<uintptr_t>(stack_pointer), thread_state.stack_top);
  if (stack.frame_count == 0) return {};
  const bool is_python_call =
      creates_task || kind == CallKind::semaphore_wait || kind == CallKind::semaphore_post;
  const std::optional<PythonLocation> python_location =
      is_python_call ? read_python_location() : std::nullopt;
  SiteEntry* site = find_site(call, stack, python_location);
  if (site == nullptr) return {};
  CallEvent event{start_visit(*site), call, object};
  // The interpreter tries a lock with the GIL, and releases the GIL there if the lock is contended.
  event.visit.can_release_gil =
      call == Call::sem_trywait && python_location && is_interpreter_frame(stack.frames[0]);
  if (object != 0) record_access(object, *site, event.visit.id.thread_index);
  track_lock_order(event, python_location);
  apply_delay(event.visit, false);
  return event;
}

void end_call(const CallEvent& event, long result) {
  if (event.visit.site == nullptr) return;
  const ProbeScope scope;
  const CallKind kind = get_call_info(event.call).kind;
  // OpenMP's lock functions return nothing.
  const bool has_succeeded =
      static_cast<int>(result) == 0 || (kind == CallKind::lock && event.call >= Call::omp_set_lock);
  if (event.is_acquisition && has_succeeded)
    thread_state.held_locks.add_lock(event.object, *event.visit.site, kind == CallKind::shared_lock);
  apply_delay(event.visit, true);
}

void visit_derived_site(Call call, const SiteEntry* origin) {
  if (origin == nullptr) return;
  const ProbeScope scope;
  SiteEntry* site = find_derived_site(call, *origin);
  if (site == nullptr) return;
  const Visit visit = start_visit(*site);
  // A seed can select either side, although such an event has no duration.
  for (const bool is_after : {false, true}) apply_delay(visit, is_after);
}

uint32_t allocate_thread_index() {
  store_relaxed(is_concurrent, true);
  return shared_state != nullptr ? fetch_add(shared_state->thread_count, 1) : any_thread;
}

void start_thread(uint32_t thread_index, void* stack_top) {
  const ProbeScope scope;
  thread_state.number = thread_index + 1;
  thread_state.stack_top = reinterpret_cast<uintptr_t>(stack_top);
  if (thread_index <= max_pinned_thread_count && shared_state->restricts_affinity != 0)
    thread_state.is_pinned = replace_affinity(allowed_cpus, shared_cpu);
}

}  // namespace hangtrap::probes::chaos
