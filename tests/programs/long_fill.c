// long_fill getrandom|FILE: fills a buffer with long system calls that never sleep, and fails on a short
// read.
#include <fcntl.h>
#include <sys/random.h>
#include <unistd.h>

static char block[64 << 20];

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const int file = open(argv[1], O_RDONLY);
  while ((file < 0 ? getrandom(block, sizeof block, 0) : read(file, block, sizeof block)) == sizeof block) {
    if (write(STDOUT_FILENO, "filled\n", 7) < 0) return 2;
  }
  return 1;
}
