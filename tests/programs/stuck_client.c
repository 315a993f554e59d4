// stuck_client MODE DEVICE: blocks a thread on DEVICE, a file of stuck_fs.
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

static int device;

__attribute__((noinline)) static void* submit_work(void* unused) {
  prctl(PR_SET_NAME, "culprit");
  return ioctl(device, _IO('K', 0x0c)) == 0 ? unused : NULL;
}

static char* map_page(void) {
  return mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, device, 0);
}

static void* fault_on_page(void* unused) {
  return *map_page() == 0 ? unused : map_page();
}

static void ignore(int number) {
  (void)number;
}

int main(int argc, char** argv) {
  device = open(argv[argc - 1], O_RDONLY);
  const int holds_lock = strcmp(argv[1], "mmap-lock") == 0;
  // Gives the watchdog time to cache the process's data.
  if (holds_lock) sleep(1);
  pthread_t thread;
  pthread_create(&thread, NULL, holds_lock ? fault_on_page : submit_work, NULL);
  puts("ready");
  fflush(stdout);
  // To map the file again, the kernel waits for the page that is being read, with the mmap lock held.
  while (holds_lock && usleep(10000) == 0) map_page();
  // After a signal, FUSE waits in state D.
  signal(SIGUSR1, ignore);
  while (strcmp(argv[1], "uninterruptible") == 0 && usleep(50000) == 0 && pthread_kill(thread, SIGUSR1) == 0)
    continue;
  pthread_join(thread, NULL);
  puts("recovered");
}
