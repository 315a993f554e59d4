// usage: runtime_threads HELPER_LIBRARY THREAD_NAME none|block|poll WAIT_LIBRARY WAIT_FUNCTION
// Starts a helper thread of a stripped runtime double with the given callback, and then waits for the GPU.
#include <dlfcn.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void (*Function)(void);

static void block_in_callback(void) {
  sem_t semaphore;
  sem_init(&semaphore, 0, 0);
  sem_wait(&semaphore);
}

/// Like a network library that no rule knows. Its counter makes it look like a computation.
static void poll_completion_queue(void) {
  for (volatile unsigned long poll_count = 0;; ++poll_count) continue;
}

static void* load_function(const char* path, const char* name) {
  void* library = dlopen(path, RTLD_NOW);
  void* function = library != NULL ? dlsym(library, name) : NULL;
  if (function != NULL) return function;
  fprintf(stderr, "%s\n", dlerror());
  exit(2);
}

int main(int argument_count, char** arguments) {
  if (argument_count != 6) return 2;
  const Function callback = strcmp(arguments[3], "block") == 0  ? block_in_callback
                            : strcmp(arguments[3], "poll") == 0 ? poll_completion_queue
                                                                : NULL;
  ((void (*)(char*, Function))load_function(arguments[1], "start_helper_thread"))(arguments[2], callback);
  ((Function)load_function(arguments[4], arguments[5]))();
  return 0;
}
