#pragma once

// Helpers shared by all scenarios. A scenario depends on no other part of hangtrap and also runs standalone:
//   ./scenario NAME=VALUE...

#include <fcntl.h>
#include <regex.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

namespace scenario {

template <class... Parts>
std::string concatenate(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

/// Prints `parts` as one line that is not interleaved with the output of other threads.
template <class... Parts>
void print_line(const Parts&... parts) {
  std::printf("%s\n", concatenate(parts...).c_str());
  std::fflush(stdout);
}

/// Prints `message` and exits with `status`. Callable from any thread: it neither joins other threads nor
/// runs a runtime's exit handlers.
[[noreturn]] inline void exit_with_message(int status, const std::string& message) {
  print_line(message);
  std::_Exit(status);
}

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  exit_with_message(1, concatenate("FAIL: ", parts...));
}

/// Once set, a missing runtime or device is a failure instead of a skip.
inline bool has_started_runtime = false;

template <class... Parts>
[[noreturn]] void skip(const Parts&... parts) {
  if (has_started_runtime) fail(parts..., ", although an earlier initialization succeeded");
  exit_with_message(77, concatenate("SKIP: ", parts...));
}

/// Prints the summary line of a passing run.
template <class... Parts>
void print_pass(const Parts&... parts) {
  print_line("PASS: ", parts...);
}

inline void send_heartbeat(const std::string& phase, size_t iteration, const std::string& timeout = "") {
  static const char* path = std::getenv("HANGTRAP_HEARTBEAT");
  static const int descriptor = path != nullptr ? open(path, O_WRONLY | O_CLOEXEC) : STDOUT_FILENO;
  const std::string line =
      concatenate(phase, ' ', iteration, timeout.empty() ? "" : " within=", timeout, '\n');
  [[maybe_unused]] const auto written =
      write(descriptor >= 0 ? descriptor : STDOUT_FILENO, line.data(), line.size());
}

inline std::string get_environment_variable(const char* name, const char* default_value = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : default_value;
}

inline std::string read_file(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  return file ? concatenate(file.rdbuf()) : "";
}

inline bool has_amd_gpu() {
  return access("/dev/kfd", F_OK) == 0;
}

inline bool has_nvidia_gpu() {
  return access("/dev/nvidiactl", F_OK) == 0;
}

/// Considers only GPUs that this process can access; a container or a batch job may hide others.
inline bool has_intel_gpu() {
  for (int minor = 128; minor < 192; ++minor) {
    if (access(concatenate("/dev/dri/renderD", minor).c_str(), F_OK) == 0 &&
        read_file(concatenate("/sys/class/drm/renderD", minor, "/device/vendor")) == "0x8086\n") {
      return true;
    }
  }
  return false;
}

struct ValueType {
  /// "count", "size", "choice", "file" or "text". Values of the last two kinds are user data.
  const char* kind;
  /// A regular expression for valid values, and its description for error messages.
  const char* pattern;
  const char* expected_description;
};

constexpr ValueType count_type{"count", "[1-9][0-9]{0,2}", "a number from 1 to 999"};
constexpr ValueType repetition_type{"choice", "[1-9][0-9]{0,5}", "a number from 1 to 999999"};
constexpr ValueType all_or_count_type{"count", "all|[1-9][0-9]{0,2}", "all, or a number from 1 to 999"};
constexpr ValueType size_value_type{
    "size", "auto|(100|[0-9]{1,2}([.][0-9]+)?) ?%|[0-9]{1,15}([.][0-9]+)? ?([kmgtKMGT][iI]?)?[bB]?",
    "auto, a size such as 24g or 3.9g, or a percentage of device memory such as 75%"};
constexpr ValueType on_off_type{"choice", "on|off", "on or off"};
constexpr ValueType file_type{"file", ".*", "a file"};
constexpr ValueType text_type{"text", ".*", "any text"};

struct Parameter {
  const char* name;
  const char* default_value;
  ValueType type;
  const char* summary;
};

struct Runtime {
  const char* name;
  const char* loader;
  /// Compiler and linker flags for this runtime.
  const char* compiler_flags;
};

struct Description {
  const char* name;
  Runtime runtime;
  const char* summary;
  /// The no-progress duration that counts as a hang, until passing runs provide an estimate.
  int stall_seconds;
  std::vector<Parameter> parameters;
  bool is_drill = false;
};

inline void print_description(const Description& description) {
  const auto format_field = [](const char* key, const char* value) {
    return concatenate(std::quoted(key), ':', std::quoted(value), ',');
  };
  std::string parameters;
  for (const Parameter& parameter : description.parameters) {
    parameters += concatenate(parameters.empty() ? "{" : ",{", format_field("name", parameter.name),
                              format_field("preset", parameter.default_value),
                              format_field("kind", parameter.type.kind),
                              format_field("accepts", parameter.type.pattern),
                              format_field("expects", parameter.type.expected_description),
                              "\"about\":", std::quoted(parameter.summary), '}');
  }
  print_line(
      '{', format_field("name", description.name), format_field("about", description.summary),
      format_field("runtime", description.runtime.name), format_field("loader", description.runtime.loader),
      format_field("flags", description.runtime.compiler_flags), "\"stall\":", description.stall_seconds,
      ",\"drill\":", description.is_drill ? "true" : "false", ",\"parameters\":[", parameters, "]}");
}

class Settings {
 public:
  Settings(const Description& description, int argc, char** argv) {
    for (const Parameter& parameter : description.parameters)
      values_[parameter.name] = parameter.default_value;
    for (const std::string& argument : std::vector<std::string>(argv + 1, argv + argc)) {
      if (argument == "--describe") {
        print_description(description);
        std::exit(0);
      }
      if (argument == "--check") {
        is_check_only_ = true;
      } else {
        parse_argument(description, argument);
      }
    }
  }

  const std::string& operator[](const std::string& name) const { return values_.at(name); }
  size_t get_count(const std::string& name) const { return std::stoul(values_.at(name)); }

  /// Returns the content of the file that parameter `name` refers to, or "" if the parameter is empty.
  std::string read_file_parameter(const std::string& name) const {
    std::string content = read_file(values_.at(name));
    if (content.empty() && !values_.at(name).empty())
      fail("the file given as ", name, " is missing or empty");
    return content;
  }

  /// Returns parameter `name` in bytes, rounded down to a multiple of 4. Units are powers of 1024, and a
  /// percentage refers to `device_capacity`.
  uint64_t get_size(const std::string& name, uint64_t device_capacity, uint64_t auto_size) const {
    if (values_.at(name) == "auto") return auto_size / 4 * 4;
    char* unit = nullptr;
    double bytes = std::strtod(values_.at(name).c_str(), &unit);
    if (*unit == ' ') ++unit;
    if (*unit == '%') bytes *= static_cast<double>(device_capacity) / 100;
    const size_t power = std::string("kmgt").find(static_cast<char>(std::tolower(*unit))) + 1;
    bytes *= static_cast<double>(uint64_t{1} << (10 * power));
    return static_cast<uint64_t>(std::clamp(bytes, 4.0, 1e18)) / 4 * 4;
  }

  /// Returns the first N of `devices`, where N is the parameter "devices".
  template <class Device>
  std::vector<Device> select_devices(std::vector<Device> devices) const {
    const size_t requested_count = values_.at("devices") == "all" ? devices.size() : get_count("devices");
    if (requested_count > devices.size())
      skip("needs ", requested_count, " devices, and found ", devices.size());
    devices.resize(requested_count);
    return devices;
  }

  /// Call once all prerequisites of the scenario have been found. Exits with status 0 if --check was given.
  void exit_if_check_only() const {
    if (is_check_only_) exit_with_message(0, "PASS: it can run here");
  }

 private:
  void parse_argument(const Description& description, const std::string& argument) {
    for (const Parameter& parameter : description.parameters) {
      const std::string prefix = concatenate(parameter.name, '=');
      if (argument.compare(0, prefix.size(), prefix) != 0) continue;
      const std::string& value = values_[parameter.name] = argument.substr(prefix.size());
      regex_t regex;
      regcomp(&regex, concatenate("^(", parameter.type.pattern, ")$").c_str(), REG_EXTENDED | REG_NOSUB);
      const bool is_valid = regexec(&regex, value.c_str(), 0, nullptr, 0) == 0;
      regfree(&regex);
      if (is_valid) return;
      exit_with_message(2, concatenate(parameter.name, " must be ", parameter.type.expected_description));
    }
    exit_with_message(2, "unknown parameter " + argument + "; see --describe");
  }

  std::map<std::string, std::string> values_;
  bool is_check_only_ = false;
};

/// Calls work(0) to work(job_count - 1), distributed over `thread_count` threads.
template <class Work>
void run_in_parallel(size_t thread_count, size_t job_count, Work work) {
  std::vector<std::thread> threads;
  for (size_t first = 0; first < thread_count; ++first) {
    threads.emplace_back([&, first] {
      for (size_t job = first; job < job_count; job += thread_count) work(job);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

/// The built-in kernels all compute out[i] = 3 * i + offset.
constexpr uint32_t work_item_count = 1024;

inline void verify_results(const uint32_t* results, uint32_t offset, size_t device) {
  for (uint32_t index = 0; index < work_item_count; ++index) {
    if (results[index] != index * 3 + offset) fail("wrong result at item ", index, " on device ", device);
  }
}

inline void disable_compiler_caches() {
  setenv("POCL_KERNEL_CACHE", "0", 1);
  setenv("CUDA_CACHE_DISABLE", "1", 1);
  setenv("NEO_CACHE_PERSISTENT", "0", 1);
  setenv("AMD_COMGR_CACHE", "0", 1);
}

}  // namespace scenario
