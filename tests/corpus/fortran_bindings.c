// The functions of corpus.h, under the names by which gfortran calls external procedures.
#include "corpus.h"

void mark_root_cause_(void) {
  mark_root_cause();
}

void mark_spinning_root_cause_(void) {
  mark_spinning_root_cause();
}

int is_before_deadline_(void) {
  return is_before_deadline();
}

void sleep_milliseconds_(const int* milliseconds) {
  usleep((useconds_t)*milliseconds * 1000);
}
