// When preloaded, makes /dev/kfd appear to exist and redirects the kernel's topology to the directory
// KFD_SHIM_TOPOLOGY. That is enough for the real ROCr to initialize with its CPU agent.
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static int is_kfd(const char* path) {
  return strcmp(path, "/dev/kfd") == 0;
}

static const char* redirected(const char* path) {
  static const char topology[] = "/sys/devices/virtual/kfd/kfd/topology";
  static _Thread_local char other[PATH_MAX];
  if (strncmp(path, topology, sizeof topology - 1) != 0 || getenv("KFD_SHIM_TOPOLOGY") == NULL) return path;
  snprintf(other, sizeof other, "%s%s", getenv("KFD_SHIM_TOPOLOGY"), path + sizeof topology - 1);
  return other;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  return is_kfd(path) ? memfd_create("kfd", MFD_CLOEXEC) : NEXT(open)(redirected(path), flags, mode);
}

int access(const char* path, int mode) {
  return is_kfd(path) ? 0 : NEXT(access)(path, mode);
}

FILE* fopen(const char* path, const char* mode) {
  return NEXT(fopen)(redirected(path), mode);
}

FILE* fopen64(const char* path, const char* mode) {
  return NEXT(fopen64)(redirected(path), mode);
}

DIR* opendir(const char* path) {
  return NEXT(opendir)(redirected(path));
}

int ioctl(int file, unsigned long request, ...) {
  enum { get_version = 0x01, get_clock_counters = 0x05, get_apertures = 0x14 };
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  if (_IOC_TYPE(request) != 'K') return NEXT(ioctl)(file, request, argument);
  switch (_IOC_NR(request)) {
    case get_version:
      memcpy(argument, (uint32_t[]){1, 11}, 8);
      return 0;
    case get_clock_counters:
      memcpy(argument, (uint64_t[]){1, 1, 1, 1000000000}, 32);
      return 0;
    case get_apertures:
      ((uint32_t*)argument)[2] = 0;
      return 0;
    default:
      errno = EINVAL;
      return -1;
  }
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
