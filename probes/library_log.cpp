#include "probes/library_log.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "probes/crash_notice.hpp"
#include "probes/seccomp.hpp"

namespace hangtrap::probes {
namespace {

/// A program that unloads a kernel in every iteration must not be slowed each time.
constexpr int max_logged_unload_count = 32;

LibraryLogBuffer* buffer = nullptr;
char executable_path[PATH_MAX];
char start_directory[PATH_MAX];
int unload_count = 0;
bool logs_everything = false;

void map_buffer(const char* path) {
  const long file = syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
  if (file < 0) return;
  if (syscall(SYS_lseek, file, 0, SEEK_END) == sizeof *buffer) {
    void* memory =
        mmap(nullptr, sizeof *buffer, PROT_READ | PROT_WRITE, MAP_SHARED, static_cast<int>(file), 0);
    if (memory != MAP_FAILED) buffer = static_cast<LibraryLogBuffer*>(memory);
  }
  syscall(SYS_close, file);
}

__attribute__((constructor)) void open_library_log() {
  const char* path = getenv(library_log_variable);
  // Without the socket name, run_files.cpp has not verified that `path` refers to hangtrap's file.
  if (path == nullptr || getenv(crash_socket_variable) == nullptr || has_own_seccomp_filter()) return;
  const int saved_errno = errno;
  map_buffer(path);
  if (buffer != nullptr) start_child_log(buffer->children);
  syscall(SYS_readlink, "/proc/self/exe", executable_path, sizeof executable_path - 1);
  if (const long size = syscall(SYS_getcwd, start_directory, sizeof start_directory - 1); size > 0)
    start_directory[size - 1] = '/';
  logs_everything = getenv(log_everything_variable) != nullptr;
  // A forked child has its parent's libraries, and the loader's lock may be held by a thread that does not
  // exist in the child.
  pthread_atfork(nullptr, nullptr, [] { buffer = nullptr; });
  on_exit([](int status, void*) { log_libraries_at_exit(status); }, nullptr);
  errno = saved_errno;
}

/// FNV-1a.
uint64_t extend_hash(uint64_t hash, const char* text) {
  for (; *text != '\0'; ++text) hash = (hash ^ static_cast<unsigned char>(*text)) * 0x100000001b3;
  return hash;
}

/// Returns false if the hash was in the set already, or if the set is full.
bool insert_hash(uint64_t hash) {
  constexpr size_t capacity = sizeof buffer->hashes / sizeof *buffer->hashes;
  for (size_t step = 0; step < capacity; ++step) {
    uint64_t found = 0;
    if (__atomic_compare_exchange_n(&buffer->hashes[(hash + step) % capacity], &found, hash, false,
                                    __ATOMIC_RELAXED, __ATOMIC_RELAXED))
      return true;
    if (found == hash) return false;
  }
  return false;
}

void log_path(const char* path) {
  // The vDSO's name has no slash.
  if (strchr(path, '/') == nullptr) return;
  const char* directory = path[0] == '/' ? "" : start_directory;
  if (!insert_hash(extend_hash(extend_hash(0xcbf29ce484222325, directory), path))) return;
  const size_t size = strlen(directory) + strlen(path) + 1;
  const uint64_t offset = __atomic_fetch_add(&buffer->size, size, __ATOMIC_RELAXED);
  if (offset + size <= sizeof buffer->paths) stpcpy(stpcpy(buffer->paths + offset, directory), path);
}

void log_libraries() {
  if (buffer == nullptr) return;
  log_path(executable_path);
  dl_iterate_phdr([](dl_phdr_info* library, size_t, void*) { return log_path(library->dlpi_name), 0; },
                  nullptr);
}

}  // namespace

void log_libraries_at_exit(int status) {
  if (status != 0 || logs_everything) log_libraries();
}

}  // namespace hangtrap::probes

extern "C" __attribute__((visibility("default"))) int dlclose(void* handle) noexcept {
  using namespace hangtrap::probes;
  static decltype(dlclose)* real = nullptr;
  if (real == nullptr) real = reinterpret_cast<decltype(real)>(dlsym(RTLD_NEXT, "dlclose"));
  if (logs_everything && __atomic_fetch_add(&unload_count, 1, __ATOMIC_RELAXED) < max_logged_unload_count)
    log_libraries();
  return real(handle);
}
