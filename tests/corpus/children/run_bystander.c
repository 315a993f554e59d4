// A background process for the shell cases, which runs the threads of bystanders.c.
#include <unistd.h>

int main(void) {
  pause();
}
