// Programs for the tests of --chaos. The name is one that a private bundle must not contain.
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int obsolete_cond_init(pthread_cond_t*, const pthread_condattr_t*);
int obsolete_cond_wait(pthread_cond_t*, pthread_mutex_t*);
int obsolete_cond_signal(pthread_cond_t*);
__asm__(".symver obsolete_cond_init, pthread_cond_init@GLIBC_2.2.5");
__asm__(".symver obsolete_cond_wait, pthread_cond_wait@GLIBC_2.2.5");
__asm__(".symver obsolete_cond_signal, pthread_cond_signal@GLIBC_2.2.5");

static pthread_mutex_t first_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t second_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t guard_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t current_condition = PTHREAD_COND_INITIALIZER;
static pthread_cond_t obsolete_condition;
static int is_guarded;
static int turn;

static void* zanzibar_lock_forward(void* unused) {
  if (is_guarded) pthread_mutex_lock(&guard_mutex);
  pthread_mutex_lock(&first_mutex);
  pthread_mutex_lock(&second_mutex);
  pthread_mutex_unlock(&second_mutex);
  pthread_mutex_unlock(&first_mutex);
  if (is_guarded) pthread_mutex_unlock(&guard_mutex);
  return unused;
}

static void zanzibar_lock_backward(void) {
  if (is_guarded) pthread_mutex_lock(&guard_mutex);
  pthread_mutex_lock(&second_mutex);
  pthread_mutex_lock(&first_mutex);
  pthread_mutex_unlock(&first_mutex);
  pthread_mutex_unlock(&second_mutex);
  if (is_guarded) pthread_mutex_unlock(&guard_mutex);
}

static void* answer_turns(void* unused) {
  pthread_mutex_lock(&first_mutex);
  for (int round = 0; round < 10; ++round) {
    while (turn == 0) obsolete_cond_wait(&obsolete_condition, &first_mutex);
    turn = 0;
    pthread_cond_signal(&current_condition);
  }
  pthread_mutex_unlock(&first_mutex);
  return unused;
}

// A correct program that depends on what the wrappers must preserve.
static int run_correct_program(void) {
  if (dlerror() != NULL) return 2;
  // Found only through this program's own run path.
  if (dlopen("libvendor.so", RTLD_NOW) == NULL) return 3;
  pthread_t thread;
  obsolete_cond_init(&obsolete_condition, NULL);
  pthread_create(&thread, NULL, answer_turns, &turn);
  for (int round = 0; round < 10; ++round) {
    errno = EDOM;
    pthread_mutex_lock(&first_mutex);
    if (errno != EDOM) return 4;
    turn = 1;
    obsolete_cond_signal(&obsolete_condition);
    while (turn == 1) pthread_cond_wait(&current_condition, &first_mutex);
    pthread_mutex_unlock(&first_mutex);
  }
  if (close(-1) != -1 || errno != EBADF) return 5;
  const pid_t child = fork();
  if (child == 0) _exit(zanzibar_lock_forward(NULL) != NULL || pthread_mutex_trylock(&guard_mutex) != 0);
  void* result = NULL;
  int status = 1;
  return waitpid(child, &status, 0) == child && status == 0 && pthread_join(thread, &result) == 0 &&
                 result == &turn
             ? 0
             : 6;
}

int main(int argument_count, char** arguments) {
  const char* mode = argument_count > 1 ? arguments[1] : "";
  if (strcmp(mode, "correct") == 0) return run_correct_program();
  is_guarded = strcmp(mode, "guarded") == 0;
  const int is_sequential = strcmp(mode, "sequential") == 0;
  pthread_t thread;
  pthread_create(&thread, NULL, zanzibar_lock_forward, NULL);
  // The two orders overlap only if the thread is delayed between its locks for this long.
  is_sequential ? pthread_join(thread, NULL) : usleep(5000);
  zanzibar_lock_backward();
  return is_sequential ? 0 : pthread_join(thread, NULL);
}
