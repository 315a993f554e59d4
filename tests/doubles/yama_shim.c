// Stands in for Yama's list of exceptions on any kernel: creates the file "traceable-PID" for each process
// that calls prctl(PR_SET_PTRACER) through syscall(). As in Yama, a child inherits no exception.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's name is reserved.
long syscall(long number, ...) {
  long arguments[6];
  va_list list;
  va_start(list, number);
  for (int index = 0; index < 6; ++index) arguments[index] = va_arg(list, long);
  va_end(list);
  if (number == SYS_prctl && (int)arguments[0] == PR_SET_PTRACER) {
    char path[32];
    snprintf(path, sizeof path, "traceable-%d", getpid());
    return close(open(path, O_WRONLY | O_CREAT, 0600));
  }
  long (*real_syscall)(long, ...) = NULL;
  const void* symbol = dlsym(RTLD_NEXT, "syscall");
  memcpy(&real_syscall, &symbol, sizeof symbol);
  return real_syscall(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4],
                      arguments[5]);
}
