#include "capture/device/runtimes/runtime_query.hpp"

// NVML's header is not free software, so the few types that we need are declared here.
namespace hangtrap::runtimes {
namespace {

struct NvmlPciInfo {
  char short_address[16];
  unsigned domain, bus, device, ids, subsystem_ids;
  char address[32];
};
struct NvmlMemory {
  unsigned long long total, free, used;
};
struct NvmlUtilization {
  unsigned gpu, memory;
};
struct NvmlProcessInfo {
  unsigned pid;
  unsigned long long bytes;
  unsigned gpu_instance, compute_instance;
};

class Nvml : RuntimeLibrary {
 public:
  Nvml() : RuntimeLibrary("libnvidia-ml.so.1") {}

  template <class... Arguments>
  long call_for_status(const char* name, Arguments... arguments) const {
    return call_function<int(Arguments...)>(name, arguments...);
  }

  /// Reports a failure, unless it only means that this GPU or driver has no such value.
  template <class... Arguments>
  bool try_call(const char* name, Arguments... arguments) const {
    constexpr long invalid_argument = 2;
    constexpr long not_supported = 3;
    constexpr long function_not_found = 13;
    const long status = call_for_status(name, arguments...);
    return status != missing_function_status && status != invalid_argument && status != not_supported &&
           status != function_not_found && check_status(name, status);
  }

  template <class... Arguments>
  void print_text(const char* key, const char* name, Arguments... arguments) const {
    if (char text[256] = ""; try_call(name, arguments..., &text[0], unsigned{sizeof text - 1}))
      print_property(key, text);
  }

  template <class... Arguments>
  void print_number(const char* key, const char* name, Arguments... arguments) const {
    if (unsigned number = 0; try_call(name, arguments..., &number)) print_property(key, number);
  }
};

void print_device(const Nvml& nvml, void* device) {
  constexpr int shader_clock = 1;
  constexpr int memory_clock = 2;
  // The device must start even without a name, or its properties would be added to the previous one.
  char name[256] = "";
  nvml.try_call("nvmlDeviceGetName", device, &name[0], unsigned{sizeof name - 1});
  print_property("device", name);
  if (NvmlPciInfo pci{}; nvml.try_call("nvmlDeviceGetPciInfo_v3", device, &pci))
    print_property("pci", fmt::format("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device));
  if (int major = 0, minor = 0; nvml.try_call("nvmlDeviceGetCudaComputeCapability", device, &major, &minor))
    print_property("isa", fmt::format("sm_{}{}", major, minor));
  nvml.print_text("driver version", "nvmlSystemGetDriverVersion");
  nvml.print_text("VBIOS", "nvmlDeviceGetVbiosVersion", device);
  if (NvmlMemory memory{}; nvml.try_call("nvmlDeviceGetMemoryInfo", device, &memory)) {
    print_property("memory total", memory.total);
    print_property("memory used", memory.used);
  }
  if (NvmlUtilization load{}; nvml.try_call("nvmlDeviceGetUtilizationRates", device, &load)) {
    print_property("load, %", load.gpu);
    print_property("memory load, %", load.memory);
  }
  nvml.print_number("shader clock, MHz", "nvmlDeviceGetClockInfo", device, shader_clock);
  nvml.print_number("memory clock, MHz", "nvmlDeviceGetClockInfo", device, memory_clock);
  nvml.print_number("power, mW", "nvmlDeviceGetPowerUsage", device);
  nvml.print_number("power limit, mW", "nvmlDeviceGetEnforcedPowerLimit", device);
  nvml.print_number("temperature, C", "nvmlDeviceGetTemperature", device, 0);
  nvml.print_number("performance state", "nvmlDeviceGetPerformanceState", device);
  if (unsigned long long reasons = 0;
      nvml.try_call("nvmlDeviceGetCurrentClocksThrottleReasons", device, &reasons)) {
    print_property("clock limit reasons", fmt::format("{:#x}", reasons));
  }
  constexpr unsigned max_link_count = 18;
  unsigned links = 0;
  for (unsigned link = 0, active = 0;
       link < max_link_count && nvml.try_call("nvmlDeviceGetNvLinkState", device, link, &active); ++link)
    links += active;
  print_property("active NVLinks", links);

  std::vector<NvmlProcessInfo> processes(1024);
  auto count = static_cast<unsigned>(processes.size());
  if (!nvml.try_call("nvmlDeviceGetComputeRunningProcesses_v3", device, &count, processes.data())) return;
  processes.resize(std::min<size_t>(count, processes.size()));
  for (const NvmlProcessInfo& process : processes)
    print_property("holder", fmt::format("{} {}", process.pid,
                                         process.bytes == ~0ULL ? "" : std::to_string(process.bytes)));
}

}  // namespace

void query_nvml() {
  const Nvml nvml;
  if (const long status = nvml.call_for_status("nvmlInit_v2"); status != 0)
    exit_with_error(fmt::format("nvmlInit returned {}", status));
  unsigned count = 0;
  nvml.try_call("nvmlDeviceGetCount_v2", &count);
  for (unsigned index = 0; index < count; ++index) {
    void* device = nullptr;
    const long status = nvml.call_for_status("nvmlDeviceGetHandleByIndex_v2", index, &device);
    status == 0
        ? print_device(nvml, device)
        : print_property("problem", fmt::format("GPU {} is not accessible: status {}", index, status));
  }
}

}  // namespace hangtrap::runtimes
