#pragma once

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <vector>

// The output consists of "@KEY<tab>VALUE" lines, each written immediately, since the next call may never
// return. The key "device" starts a device, "gap" names a query that failed, and "problem" ends the output.
// Lines that a runtime itself prints have no "@".
namespace hangtrap::runtimes {

template <class Value>
void print_property(std::string_view key, const Value& value) {
  std::string text = fmt::format("{}", value);
  std::ranges::replace(text, '\n', ' ');
  const std::string line = fmt::format("\n@{}\t{}\n", key, text);
  [[maybe_unused]] const auto written = ::write(STDOUT_FILENO, line.data(), line.size());
}

[[noreturn]] inline void exit_with_error(std::string_view message) {
  print_property("problem", message);
  ::_exit(0);
}

/// The status of a function that the library lacks.
constexpr long missing_function_status = -1;

/// Returns whether `status` is success, and otherwise prints a gap that names `function`.
inline bool check_status(std::string_view function, long status) {
  if (status != 0)
    print_property("gap", status > 0xffff ? fmt::format("{} returned {:#x}", function, status)
                                          : fmt::format("{} returned {}", function, status));
  return status == 0;
}

class RuntimeLibrary {
 public:
  explicit RuntimeLibrary(const char* name) : handle_(::dlopen(name, RTLD_NOW)) {
    if (handle_ != nullptr) return;
    const std::string_view error = ::dlerror();
    exit_with_error(error.starts_with(name) && error.find("No such file") != std::string_view::npos
                        ? "not installed"
                        : error);
  }

  /// Returns the function's status, which is 0 for success in all these APIs, or missing_function_status.
  template <class Function, class... Arguments>
  long call_function(const char* name, Arguments... arguments) const {
    auto* function = reinterpret_cast<Function*>(::dlsym(handle_, name));
    return function != nullptr ? static_cast<long>(function(arguments...)) : missing_function_status;
  }

 private:
  void* handle_;
};

#define CALL_API(library, function, ...) (library).call_function<decltype(function)>(#function, __VA_ARGS__)
#define TRY_API(library, function, ...) check_status(#function, CALL_API(library, function, __VA_ARGS__))

/// Null if the build lacked the runtime's headers.
[[gnu::weak]] void query_opencl();
[[gnu::weak]] void query_level_zero();
[[gnu::weak]] void query_sysman();
[[gnu::weak]] void query_hsa();
void query_nvml();
void query_cuda();
void query_hip();

}  // namespace hangtrap::runtimes
