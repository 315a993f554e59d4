#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "evidence/system_state.hpp"
#include "os/process/helper_process.hpp"

namespace hangtrap::capture {

struct InspectionRequest {
  /// The processes whose queues and GPU usage are collected.
  std::vector<pid_t> processes;
  /// If not empty, also list the packages of the system and of these Python or conda environments.
  std::vector<std::string> prefixes;
  /// Also query the runtimes and run the vendor tools, which hang if the driver is unresponsive.
  bool machine_is_healthy = false;
  /// The environment for those queries; if empty, hangtrap's own.
  std::vector<std::string> environment;
};

/// Collects the state of the GPUs and the machine through helper processes, within 9 s even if they hang. A
/// query is not repeated while its previous helper is stuck.
class DeviceInspector {
 public:
  /// Dumps are copied into `output_directory`, unless it is empty.
  DeviceInspector(std::string sysroot, std::string output_directory)
      : sysroot_(std::move(sysroot)), output_directory_(std::move(output_directory)) {}

  SystemState collect_state(const InspectionRequest& request);

 private:
  struct HelperResult {
    std::string text;
    /// Why `text` is missing or truncated.
    const char* error = nullptr;
    /// The helper was not started, because an earlier one is stuck.
    bool is_skipped = false;
  };
  struct HelperState {
    std::weak_ptr<void> process;
    Deadline retry_time;
  };
  struct RuntimeResult {
    Runtime runtime;
    /// For each query that failed although the runtime initialized: its function and status.
    std::vector<std::string> failed_queries;
  };
  static void add_runtime_result(SystemState& state, RuntimeResult result, bool keeps_device_list);
  HelperResult run_query(const std::string& query_name, const os::Command& command);
  SystemState run_collector(const InspectionRequest& request);
  RuntimeResult query_runtime(const std::string& name, const std::vector<std::string>& environment);

  std::string sysroot_;
  std::string output_directory_;
  /// False once a collection has found no Intel GPU.
  std::atomic<bool> may_have_intel_gpu_ = true;
  std::mutex mutex_;
  std::map<std::string, HelperState> helpers_;
};

/// Returns the prefixes in which `executable`, run with `environment`, is likely to find its Python packages.
std::vector<std::string> list_package_prefixes(const std::string& executable,
                                               const std::vector<std::string>& environment);

}  // namespace hangtrap::capture
