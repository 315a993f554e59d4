#include "recorder/layers/thread_buffers.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <optional>

namespace hangtrap::probes {

namespace {

__thread bool has_attempted_claim __attribute__((tls_model("initial-exec"))) = false;
char path[PATH_MAX];
uint64_t key = 0;
std::atomic<TraceBufferHeader*> header = nullptr;
std::atomic<char*> code = nullptr;
std::atomic<uint64_t*> thread_buffer_words[max_thread_buffer_count];

constexpr uint64_t id_mask = (1 << 22) - 1;

/// The liveness of a thread in another PID namespace cannot be tested.
bool has_owner_exited(uint64_t owner, uint64_t self) {
  return owner == 0 ||
         (owner >> 44 == self >> 44 && syscall(SYS_tgkill, owner >> 22 & id_mask, owner & id_mask, 0) != 0 &&
          errno == ESRCH);
}

std::optional<ThreadRecordingState> acquire_free_buffer() {
  TraceBufferHeader* trace_header = map_region_once(header, 0, sizeof(TraceBufferHeader));
  if (trace_header == nullptr) return std::nullopt;
  const auto pid = static_cast<uint64_t>(syscall(SYS_getpid));
  const auto tid = static_cast<uint64_t>(syscall(SYS_gettid));
  struct stat namespace_status {};
  const uint64_t namespace_tag = syscall(SYS_stat, pid_namespace_file, &namespace_status) == 0
                                     ? (namespace_status.st_ino ^ trace_header->pid_namespace) & 0xfffff
                                     : 0;
  if (namespace_tag != 0) trace_header->has_foreign_ids = true;
  const uint64_t self = namespace_tag << 44 | pid << 22 | tid;
  for (size_t index = 0; index < max_thread_buffer_count; ++index) {
    // After an exec, the buffer is still owned by this thread.
    uint64_t owner = trace_header->owners[index];
    if ((owner != self && !has_owner_exited(owner, self)) ||
        !trace_header->owners[index].compare_exchange_strong(owner, self))
      continue;
    uint64_t* words = map_region_once(thread_buffer_words[index],
                                      offsetof(TraceBuffer, words) + index * sizeof(ThreadBufferWords),
                                      sizeof(ThreadBufferWords));
    if (words == nullptr) break;
    ThreadBuffer* thread_buffer = &trace_header->thread_buffers[index];
    // The first process of each container has the same pid.
    const uint64_t tagged_pid = (pid ^ namespace_tag << 10) & id_mask;
    thread_buffer->owner = {.pid = (tagged_pid != 0 ? tagged_pid : pid) & id_mask, .tid = tid & id_mask};
    thread_buffer->depth = 0;
    thread_buffer->wait.kind = QueueWait::Kind::none;
    thread_buffer->polling.count = 0;
    memset(thread_buffer->polls, 0, sizeof thread_buffer->polls);
    return ThreadRecordingState{thread_buffer, words, self >> 22};
  }
  ++trace_header->unrecorded_thread_count;
  return std::nullopt;
}

void read_trace_variable() {
  const char* value = getenv(trace_buffer_variable);
  if (value == nullptr || strlen(value) >= sizeof path) return;
  uint64_t number = 0;
  for (; *value >= '0' && *value <= '9'; ++value) number = number * 10 + static_cast<uint64_t>(*value - '0');
  key = number;
  if (*value == ':') memcpy(path, value + 1, strlen(value + 1) + 1);
}

// Reads the variable at load time, since the program may clear its environment. The crash hook has corrected
// the path by then.
__attribute__((constructor)) void initialize_recorder() {
  read_trace_variable();
  pthread_atfork(nullptr, nullptr, [] { thread_recording_state = {}, has_attempted_claim = false; });
}

}  // namespace

__thread ThreadRecordingState thread_recording_state{};

void* map_trace_region(size_t offset, size_t size) {
  const int saved_errno = errno;
  void* memory = MAP_FAILED;
  // The path may refer to any file, and opening a device or a pipe has side effects.
  if (struct stat status{}; syscall(SYS_stat, path, &status) == 0 && S_ISREG(status.st_mode) &&
                            status.st_size == sizeof(TraceBuffer)) {
    const auto file = static_cast<int>(syscall(SYS_open, path, O_RDWR | O_CLOEXEC));
    uint64_t found = 0;
    if (syscall(SYS_pread64, file, &found, sizeof found, 0) == sizeof found && found == key)
      memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, static_cast<off_t>(offset));
    syscall(SYS_close, file);
  }
  if (memory != MAP_FAILED) madvise(memory, size, MADV_DONTDUMP);
  errno = saved_errno;
  return memory != MAP_FAILED ? memory : nullptr;
}

bool has_process_exited(uint64_t process) {
  const int saved_errno = errno;
  const bool has_exited = process >> 22 == thread_recording_state.process >> 22 &&
                          syscall(SYS_kill, process & id_mask, 0) != 0 && errno == ESRCH;
  errno = saved_errno;
  return has_exited;
}

ThreadBuffer* claim_thread_buffer() {
  if (has_attempted_claim) return nullptr;
  has_attempted_claim = true;
  // Another library's constructor can make calls before ours has run.
  if (path[0] == '\0') read_trace_variable();
  const int saved_errno = errno;
  const std::optional<ThreadRecordingState> state = acquire_free_buffer();
  errno = saved_errno;
  return state ? (thread_recording_state = *state).thread_buffer : nullptr;
}

void post_notice(RecorderNotice notice) {
  if (path[0] == '\0') read_trace_variable();
  if (TraceBufferHeader* trace_header = map_region_once(header, 0, sizeof(TraceBufferHeader)))
    trace_header->notices |= get_notice_bit(notice);
}

uint64_t store_code(size_t count, CodeFragment (*get_fragment)(const void*, size_t), const void* source) {
  uint64_t hash = 0;
  uint64_t size = 0;
  for (size_t index = 0; index < count; ++index) {
    const CodeFragment fragment = get_fragment(source, index);
    for (size_t byte_offset = 0; byte_offset < fragment.size; byte_offset += 8) {
      uint64_t word = 0;
      memcpy(&word, fragment.bytes + byte_offset,
             fragment.size - byte_offset < 8 ? fragment.size - byte_offset : 8);
      hash = (std::rotl(hash, 23) ^ word) * 0x9e3779b97f4a7c15;
    }
    size += fragment.size;
  }
  hash = (hash ^ hash >> 32) | 1;
  TraceBufferHeader& trace_header = *header.load();
  for (CodeSlot& slot : trace_header.code_slots) {
    uint64_t found = 0;
    if (!slot.hash.compare_exchange_strong(found, hash) && found != hash) continue;
    if (found == hash || size > code_capacity) break;
    char* destination = map_region_once(code, offsetof(TraceBuffer, code), code_capacity);
    slot.offset = trace_header.code_bytes_used.fetch_add(size);
    if (destination == nullptr || slot.offset + size > code_capacity) break;
    destination += slot.offset;
    for (size_t index = 0; index < count; ++index) {
      const CodeFragment fragment = get_fragment(source, index);
      destination = static_cast<char*>(mempcpy(destination, fragment.bytes, fragment.size));
    }
    slot.size = size;
    break;
  }
  return hash;
}

}  // namespace hangtrap::probes
