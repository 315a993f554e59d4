// A libcuda that imitates only the core dumps of driver 580. Variables:
//   DOUBLE_KERNEL  "stuck" or "fault"; otherwise the kernel completes
//   DOUBLE_CORE    the file that a dump copies; without it, the trigger gets no response

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

namespace {

constexpr int devices_unavailable_status = 46;
constexpr int assert_status = 710;

std::string get_variable(const char* name, const char* default_value = "") {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : default_value;
}

std::string expand_pattern(std::string path) {
  for (size_t index = 0; (index = path.find('%')) != std::string::npos;)
    path.replace(index, 2, path[index + 1] == 'p' ? std::to_string(getpid()) : "node");
  return path;
}

bool is_trigger_enabled() {
  return get_variable("CUDA_ENABLE_USER_TRIGGERED_COREDUMP") == "1" &&
         get_variable("CUDA_ENABLE_COREDUMP_ON_EXCEPTION") != "0";
}

[[noreturn]] void dump_and_abort() {
  std::ofstream(expand_pattern(get_variable("CUDA_COREDUMP_FILE", "core.cuda.%h.%p")))
      << std::ifstream(get_variable("DOUBLE_CORE")).rdbuf();
  std::abort();
}

void wait_for_trigger(int pipe) {
  pthread_setname_np(pthread_self(), "cuda-EvtHandlr");
  for (pollfd event{get_variable("DOUBLE_CORE").empty() ? -1 : pipe, POLLIN, 0}; poll(&event, 1, -1) != 1;)
    continue;
  dump_and_abort();
}

}  // namespace

extern "C" int cuInit(unsigned /*flags*/) {
  int pipe = -1;
  if (is_trigger_enabled()) {
    const std::string path = expand_pattern(get_variable("CUDA_COREDUMP_PIPE", "corepipe.cuda.%h.%p"));
    if (mkfifo(path.c_str(), 0600) != 0) return devices_unavailable_status;
    pipe = open(path.c_str(), O_RDWR | O_CLOEXEC);
  }
  std::thread(wait_for_trigger, pipe).detach();
  return 0;
}

extern "C" int cuCtxSynchronize() {
  const std::string kernel = get_variable("DOUBLE_KERNEL");
  while (kernel == "stuck") pause();
  if (kernel != "fault") return 0;
  if (is_trigger_enabled() || get_variable("CUDA_ENABLE_COREDUMP_ON_EXCEPTION") == "1")
    std::thread(dump_and_abort).join();
  return assert_status;
}
