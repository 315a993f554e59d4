// A pthread_once initializer calls a function that needs the same initialization.
#include "../corpus.h"

static pthread_once_t logging_once = PTHREAD_ONCE_INIT;
static void initialize_logging(void);

static void log_message(const char* message) {
  pthread_once(&logging_once, initialize_logging);  // root cause
  puts(message);
}

static void initialize_logging(void) {
  log_message("logging initialized");
}

int main(void) {
  mark_root_cause();
  log_message("started");
}
