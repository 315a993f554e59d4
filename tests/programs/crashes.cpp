// crashes MODE: crashes or handles a fault as MODE selects, while a second thread waits.
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <stdexcept>
#include <string>

namespace {

sigjmp_buf recovery;

[[gnu::noinline]] void touch_forbidden_page() {
  *static_cast<volatile int*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) = 1;
}

[[gnu::noinline]] void load_tool() {
  throw std::runtime_error("code object tracking needs intercept mode");
}

[[gnu::noinline]] int descend(int depth) {
  volatile int kept = depth;
  return kept < 0 ? 0 : descend(depth + 1) + kept;
}

[[gnu::noinline]] void bystander(std::promise<void>& started) {
  started.set_value();
  for (;;) pause();
}

/// As Rust's runtime does, it installs its handler only over the default.
int handle_own_fault() {
  struct sigaction found {};
  stack_t spare{};
  sigaction(SIGSEGV, nullptr, &found);
  sigaltstack(nullptr, &spare);
  if (found.sa_handler != SIG_DFL || spare.ss_flags != SS_DISABLE) return 1;
  if (std::signal(SIGSEGV, [](int) { siglongjmp(recovery, 1); }) != SIG_DFL) return 1;
  if (sigsetjmp(recovery, 1) == 0) touch_forbidden_page();
  return 0;
}

void log_and_die(int number) {
  std::signal(number, SIG_DFL);
}

}  // namespace

int main(int, char** argv) {
  const std::string how = argv[1];
  std::promise<void> started;
  std::thread(bystander, std::ref(started)).detach();
  started.get_future().wait();
  if (how == "handled") return handle_own_fault();
  if (how == "logged") std::signal(SIGSEGV, log_and_die);
  if (how == "fault" || how == "logged") touch_forbidden_page();
  if (how == "fault-in-thread") std::thread(touch_forbidden_page).join();
  if (how == "fault-before-exit") {
    std::thread(touch_forbidden_page).detach();
    // Waits for the hook's socket, which gets the next descriptor. Without the hook, the fault kills the
    // process first.
    for (struct stat file{}; fstat(STDERR_FILENO + 1, &file) != 0 || !S_ISSOCK(file.st_mode);) continue;
  }
  if (how == "exception") load_tool();
  if (how == "overflow") return descend(0);
  return 0;
}
