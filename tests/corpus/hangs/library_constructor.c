// A library that is being loaded never finishes its constructor.
#include <dlfcn.h>

#include "../corpus.h"

int main(void) {
  mark_root_cause();
  return dlopen("libstuck_plugin.so", RTLD_NOW) == NULL;
}
