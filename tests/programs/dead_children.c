// Lets children end in several ways, prints "expected PID" for each that counts as a dead child, and hangs.
// Exits with status 2 if a wait function misbehaves.
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void require(int condition) {
  if (!condition) exit(2);
}

/// With `signal_number` 0 the child exits normally.
static pid_t fork_dying_child(int signal_number) {
  const pid_t child = fork();
  if (child == 0) {
    signal(SIGPIPE, SIG_DFL);
    kill(getpid(), signal_number);
    _exit(1);
  }
  if (signal_number == SIGKILL) dprintf(STDOUT_FILENO, "expected %d\n", child);
  return child;
}

static pid_t fork_idle_child(void) {
  const pid_t child = fork();
  if (child != 0) return child;
  for (;;) pause();
}

static void wait_without_reaping(pid_t child) {
  siginfo_t info;
  require(waitid(P_PID, (id_t)child, &info, WEXITED | WNOWAIT) == 0);
}

static void* wait_for_any_child(void* argument) {
  wait(NULL);
  return argument;
}

static void reap_with_each_function(void) {
  int status = 0;
  pid_t child = fork_dying_child(SIGKILL);
  errno = EDOM;
  require(waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGKILL && errno == EDOM);
  child = fork_dying_child(SIGKILL);
  require(wait(NULL) == child);
  child = fork_dying_child(SIGKILL);
  require(wait3(NULL, 0, NULL) == child);
  child = fork_dying_child(SIGKILL);
  require(wait4(child, NULL, 0, NULL) == child);
  child = fork_dying_child(SIGKILL);
  wait_without_reaping(child);
  require(waitid(P_PID, (id_t)child, NULL, WEXITED) == 0);
  require(waitpid(-1, NULL, 0) == -1 && errno == ECHILD);
}

int main(void) {
  // The parent of the children is itself a forked process.
  if (fork() != 0) return wait(NULL), 2;
  reap_with_each_function();
  waitpid(fork_dying_child(0), NULL, 0);
  waitpid(fork_dying_child(SIGPIPE), NULL, 0);

  const pid_t killed_child = fork_idle_child();
  pthread_t thread;
  void* result = NULL;
  pthread_create(&thread, NULL, wait_for_any_child, NULL);
  pthread_cancel(thread);
  require(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
  kill(killed_child, SIGKILL);
  waitpid(killed_child, NULL, 0);

  // These remain zombies.
  const pid_t terminated_child = fork_idle_child();
  kill(terminated_child, SIGTERM);
  wait_without_reaping(terminated_child);
  wait_without_reaping(fork_dying_child(SIGKILL));
  wait_without_reaping(fork_dying_child(0));
  dprintf(STDOUT_FILENO, "ready\n");
  for (;;) pause();
}
