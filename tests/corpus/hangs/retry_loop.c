// A file is read again and again for a word that never comes.
#include "../corpus.h"

int main(void) {
  mark_root_cause();
  for (char word[8] = ""; word[0] != 'y'; usleep(20000)) {  // root cause
    const int file = open("/dev/zero", O_RDONLY);
    if (read(file, word, sizeof word) < 0) return 1;
    close(file);
  }
}
