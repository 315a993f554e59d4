// loads_and_fails LIBRARY...: loads and unloads each, and fails at once.
#include <dlfcn.h>
#include <unistd.h>

int main(int argc, char** argv) {
  for (int index = 1; index < argc; ++index) {
    void* library = dlopen(argv[index], RTLD_LAZY);
    if (library == NULL) return 2;
    dlclose(library);
  }
  _exit(1);
}
