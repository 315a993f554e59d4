// seccomp_filter exit STATUS      kills itself for any system call but exit_group, and exits
// seccomp_filter loader COMMAND   runs it with only the calls that the loader and "true" need
// seccomp_filter no-perf COMMAND  runs it with perf_event_open denied, as Debian and Docker have it
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static void install_filter(const unsigned* calls, size_t count, unsigned action, unsigned default_action) {
  struct sock_filter rules[64] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
  unsigned short length = 1;
  for (size_t index = 0; index < count; ++index) {
    rules[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[index], 0, 1);
    rules[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action);
  }
  rules[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, default_action);
  const struct sock_fprog program = {length, rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
    exit(99);
}

int main(int argc, char** argv) {
  static const unsigned allowed[] = {SYS_exit_group,      SYS_execve,     SYS_brk,        SYS_mmap,
                                     SYS_munmap,          SYS_mprotect,   SYS_access,     SYS_readlink,
                                     SYS_openat,          SYS_read,       SYS_pread64,    SYS_close,
                                     SYS_fstat,           SYS_newfstatat, SYS_arch_prctl, SYS_set_tid_address,
                                     SYS_set_robust_list, SYS_rseq,       SYS_prlimit64};
  static const unsigned denied[] = {SYS_perf_event_open};
  if (argc < 3) return 2;
  if (strcmp(argv[1], "no-perf") == 0) {
    install_filter(denied, 1, SECCOMP_RET_ERRNO | EACCES, SECCOMP_RET_ALLOW);
  } else {
    install_filter(allowed, strcmp(argv[1], "exit") == 0 ? 1 : sizeof allowed / sizeof *allowed,
                   SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
  }
  return strcmp(argv[1], "exit") == 0 ? atoi(argv[2]) : execvp(argv[2], argv + 2);
}
