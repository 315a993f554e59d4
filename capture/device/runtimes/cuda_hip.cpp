#include "capture/device/runtimes/runtime_query.hpp"
#include "scenarios/hip/library_search.hpp"

// CUDA's driver API and HIP have the same signatures. These queries create no context, and so allocate no
// device memory.
namespace hangtrap::runtimes {
namespace {

struct DeviceQuerySymbols {
  const char* initialize;
  const char* get_device_count;
  const char* get_device;
  const char* get_device_name;
  const char* get_memory_size;
};

void print_devices(const RuntimeLibrary& library, const DeviceQuerySymbols& symbols,
                   const char* version_symbol, std::string (*format_version)(int)) {
  constexpr long no_device_status = 100;
  // HIP's status when the machine has no GPU.
  constexpr long invalid_device_status = 101;
  if (const long status = library.call_function<int(unsigned)>(symbols.initialize, 0U); status != 0) {
    exit_with_error(
        fmt::format("{} returned {}{}", symbols.initialize, status,
                    status == no_device_status || status == invalid_device_status ? ": no device" : ""));
  }
  int count = 0;
  if (const long status = library.call_function<int(int*)>(symbols.get_device_count, &count); status != 0)
    exit_with_error(fmt::format("{} returned {}", symbols.get_device_count, status));
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int device = 0;
    char name[256] = "";
    long status = library.call_function<int(int*, int)>(symbols.get_device, &device, ordinal);
    if (status == 0)
      status = library.call_function<int(char*, int, int)>(symbols.get_device_name, name,
                                                           int{sizeof name - 1}, device);
    if (status != 0) exit_with_error(fmt::format("GPU {} is not accessible: status {}", ordinal, status));
    print_property("device", name);
    if (int version = 0; library.call_function<int(int*)>(version_symbol, &version) == 0)
      print_property("version", format_version(version));
    if (size_t size = 0; check_status(symbols.get_memory_size, library.call_function<int(size_t*, int)>(
                                                                   symbols.get_memory_size, &size, device)))
      print_property("memory total", size);
  }
}

}  // namespace

void query_cuda() {
  print_devices(RuntimeLibrary("libcuda.so.1"),
                {"cuInit", "cuDeviceGetCount", "cuDeviceGet", "cuDeviceGetName", "cuDeviceTotalMem_v2"},
                "cuDriverGetVersion",
                [](int version) { return fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10); });
}

void query_hip() {
  print_devices(RuntimeLibrary(hip::find_runtime_library().c_str()),
                {"hipInit", "hipGetDeviceCount", "hipDeviceGet", "hipDeviceGetName", "hipDeviceTotalMem"},
                "hipRuntimeGetVersion", [](int version) {
                  return fmt::format("HIP {}.{}", version / 10'000'000, version / 100'000 % 100);
                });
}

}  // namespace hangtrap::runtimes
