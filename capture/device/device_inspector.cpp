#include "capture/device/device_inspector.hpp"

#include <fmt/format.h>

#include "analysis/regex.hpp"
#include "capture/device/helper_environment.hpp"
#include "evidence/json.hpp"
#include "os/concurrency/launch_policy.hpp"
#include "os/files/executable_lookup.hpp"
#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

constexpr Duration inspection_helper_timeout = 7500ms;
/// With an unresponsive driver, every hang in the session would otherwise wait for the helper several times.
constexpr Duration helper_retry_delay = 5min;
constexpr size_t max_helper_output_size = 16 * os::MiB;
constexpr size_t max_tool_output_size = 1 * os::MiB;
constexpr size_t max_inspected_process_count = 512;
constexpr const char* helper_stuck_error =
    "an earlier helper for this query is still stuck, or timed out recently";

struct VendorTool {
  std::vector<std::string> arguments;
  /// Matches the output that identifies the hardware or other users' programs.
  const char* redaction_pattern;
};
const VendorTool vendor_tools[] = {
    {{"rocminfo"}, R"((?m)^ *Uuid:.*\n)"},
    {{"nvidia-smi", "-q"},
     R"((?mi)^ {4}Processes\b.*\n( {5}.*\n)*|^.*(serial|uuid|guid|\bPDI\b|host ?name).*\n)"},
    {{"lspci", "-vvv", "-k"}, R"((?mi)^.*(serial number|\[(SN|V[0-9A-Z]|YA)\] ).*\n)"}};

/// Merges the properties that NVML or Sysman report, which the kernel's files lack.
void merge_runtime_device(std::vector<Device>& devices, const RuntimeDevice& reported, const char* driver) {
  const auto address = std::ranges::find_if(reported.properties,
                                            [](const Setting& property) { return property.name == "pci"; });
  if (address == reported.properties.end()) return;
  auto device =
      std::ranges::find_if(devices, [&](const Device& candidate) { return candidate.pci == address->value; });
  if (device == devices.end())
    device = devices.insert(device, {driver, SystemText(std::string(address->value))});
  if (!reported.name.empty()) device->name = SystemText(std::string(reported.name));
  for (const auto& [key, value] : reported.properties) {
    std::string_view rest = value;
    if (key == "isa") {
      device->isa = SystemText(rest);
    } else if (key == "memory used" || key == "memory total") {
      (key == "memory used" ? device->memory_used : device->memory_total) = os::parse_integer<uint64_t>(rest);
    } else if (key == "holder") {
      const pid_t pid = os::parse_integer<pid_t>(os::take_until(rest, ' ')).value_or(0);
      auto process = std::ranges::find(device->processes, pid, &GpuProcess::pid);
      (process != device->processes.end() ? *process : device->processes.emplace_back(GpuProcess{pid}))
          .memory_bytes = os::parse_integer<uint64_t>(rest);
    } else if (key != "pci") {
      device->properties.push_back({key, value});
    }
  }
}

bool has_device_with_driver(const SystemState& state, std::string_view driver) {
  return std::ranges::any_of(state.devices, [&](const Device& device) { return device.driver == driver; });
}

bool has_intel_gpu(const SystemState& state) {
  return has_device_with_driver(state, "i915") || has_device_with_driver(state, "xe");
}

}  // namespace

void DeviceInspector::add_runtime_result(SystemState& state, RuntimeResult result, bool keeps_device_list) {
  Runtime& runtime = result.runtime;
  const bool is_nvml = runtime.name == "NVML";
  const bool is_sysman = runtime.name == "Sysman";
  if (is_sysman && runtime.devices.empty() && !has_intel_gpu(state)) return;
  // An integrated GPU that only drives a display has no Level Zero.
  const bool is_needed =
      is_nvml ? has_device_with_driver(state, "nvidia") : is_sysman && runtime.error != "not installed";
  const SystemText item("device information from " + runtime.name);
  if (!runtime.error.empty() && (is_needed || runtime.has_helper_failed)) {
    state.missing_evidence.push_back(
        {.item = item, .reason = "the query did not complete", .location = std::string(runtime.error)});
  }
  for (const std::string& failed_query : result.failed_queries)
    add_missing_evidence(state.missing_evidence, {SystemText("some " + item), SystemText(failed_query)});
  for (RuntimeDevice& device : runtime.devices) {
    merge_runtime_device(state.devices, device, is_nvml ? "nvidia" : "unknown");
    if (is_nvml) device.properties.clear();
  }
  if (keeps_device_list && !is_sysman) state.runtimes.push_back(std::move(runtime));
}

DeviceInspector::HelperResult DeviceInspector::run_query(const std::string& query_name,
                                                         const os::Command& command) {
  if (const std::lock_guard lock(mutex_);
      !helpers_[query_name].process.expired() || Clock::now() < helpers_[query_name].retry_time)
    return {.error = helper_stuck_error, .is_skipped = true};
  auto output = os::run_helper(command, make_deadline(inspection_helper_timeout), max_helper_output_size);
  if (!output) return {{}, "its helper could not be started"};
  const std::lock_guard lock(mutex_);
  helpers_[query_name] = {output->abandonment_token,
                          output->timed_out ? make_deadline(helper_retry_delay) : Deadline()};
  return {std::move(output->text), output->timed_out   ? "its helper timed out"
                                   : output->succeeded ? nullptr
                                                       : "its helper failed"};
}

SystemState DeviceInspector::run_collector(const InspectionRequest& request) {
  os::Command command{os::get_installation_directory() + "/hangtrap-collector",
                      {"hangtrap-collector", "root=" + sysroot_, "folder=" + output_directory_},
                      os::get_current_environment()};
  for (size_t index = 0; index < std::min(request.processes.size(), max_inspected_process_count); ++index) {
    command.arguments.push_back(fmt::format("pid={}", request.processes[index]));
  }
  for (const std::string& prefix : request.prefixes) command.arguments.push_back("prefix=" + prefix);
  HelperResult result = run_query("files", command);
  const bool cached_only = result.is_skipped;
  if (cached_only) {
    command.arguments.emplace_back("cached-only");
    result = run_query("cached files", command);
  }
  if (!result.text.ends_with("}\n"))
    return {.missing_evidence = {
                {"driver and machine state", result.error != nullptr ? result.error : "its helper failed"}}};
  SystemState state = from_json_text<SystemState>(result.text);
  if (cached_only) state.missing_evidence.push_back({"driver files that take locks", helper_stuck_error});
  return state;
}

DeviceInspector::RuntimeResult DeviceInspector::query_runtime(const std::string& name,
                                                              const std::vector<std::string>& environment) {
  const HelperResult result = run_query(name, {os::get_installation_directory() + "/hangtrap-runtimes",
                                               {"hangtrap-runtimes", name},
                                               make_helper_environment(environment)});
  Runtime runtime{SystemText(name), result.error != nullptr ? result.error : ""};
  runtime.has_helper_failed = result.error != nullptr;
  // The runtime shares the helper's output, so only text of this form is known to be the helper's.
  static const analysis::Regex failed_query_pattern(R"(\w+ returned -?\w+)");
  std::vector<std::string> failed_queries;
  for (std::string_view rest = result.text; !rest.empty();) {
    std::string_view value = os::take_until(rest, '\n');
    const std::string_view key = os::take_until(value, '\t');
    if (key == "@problem") {
      runtime.error = value;
    } else if (key == "@gap") {
      if (failed_query_pattern.matches_fully(value)) failed_queries.emplace_back(value);
    } else if (key == "@device") {
      runtime.devices.push_back({value});
    } else if (key.starts_with('@') && !runtime.devices.empty()) {
      runtime.devices.back().properties.push_back({key.substr(1), value});
    }
  }
  return {std::move(runtime), std::move(failed_queries)};
}

SystemState DeviceInspector::collect_state(const InspectionRequest& request) {
  const std::vector<std::string> environment =
      request.environment.empty() ? os::get_current_environment() : request.environment;
  const auto files = std::async(os::async_or_deferred, [&] { return run_collector(request); }).share();
  std::vector<std::future<RuntimeResult>> runtimes;
  const auto start_query = [&](const char* name) {
    runtimes.push_back(
        std::async(os::async_or_deferred, [&, name] { return query_runtime(name, environment); }));
  };
  start_query("NVML");
  // The other helpers open the GPUs, and must not be listed among the GPUs' processes.
  const Deadline first_stage_deadline = make_deadline(1s);
  const bool has_files = files.wait_until(first_stage_deadline) == std::future_status::ready;
  if (has_files ? has_intel_gpu(files.get()) : may_have_intel_gpu_.load()) start_query("Sysman");
  if (request.machine_is_healthy) {
    runtimes.front().wait_until(first_stage_deadline);
    for (const char* name : {"CUDA", "HIP", "OpenCL", "HSA", "Level Zero"}) start_query(name);
  }

  std::vector<std::pair<const VendorTool*, std::future<HelperResult>>> tool_results;
  for (const VendorTool& tool : vendor_tools) {
    if (!request.machine_is_healthy) break;
    auto program = os::find_executable(tool.arguments[0], environment);
    if (!program) program = os::find_executable(tool.arguments[0], {"PATH=/opt/rocm/bin:/usr/sbin:/sbin"});
    if (!program) continue;
    tool_results.emplace_back(&tool, std::async(os::async_or_deferred, [&, path = *program] {
      return run_query(path, {path, tool.arguments, environment});
    }));
  }

  SystemState state = files.get();
  may_have_intel_gpu_ = has_intel_gpu(state);
  for (auto& runtime : runtimes) add_runtime_result(state, runtime.get(), request.machine_is_healthy);
  for (auto& [tool, future] : tool_results) {
    const HelperResult result = future.get();
    const std::string name = fmt::format("{}", fmt::join(tool->arguments, " "));
    if (result.error != nullptr) state.missing_evidence.push_back({SystemText(name), result.error});
    if (result.text.size() > max_tool_output_size)
      state.missing_evidence.push_back({SystemText("the end of " + name), "its output is larger than 1 MiB"});
    if (result.text.empty()) continue;
    state.tool_outputs.push_back(
        {name, analysis::Regex(tool->redaction_pattern)
                   .replace_all(result.text.substr(0, max_tool_output_size) + '\n', "")});
  }
  return state;
}

std::vector<std::string> list_package_prefixes(const std::string& executable,
                                               const std::vector<std::string>& environment) {
  std::vector<std::string> prefixes{"/usr"};
  const auto python = os::find_executable("python3", environment);
  for (const std::string& program : {executable, python ? *python : ""}) {
    if (const size_t bin = program.rfind("/bin/");
        bin != std::string::npos && bin > 0 && program.starts_with('/'))
      prefixes.push_back(program.substr(0, bin));
  }
  for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto value = os::find_variable(environment, name)) prefixes.push_back(*value);
  }
  if (const auto home = os::find_variable(environment, "HOME")) prefixes.push_back(*home + "/.local");
  return prefixes;
}

}  // namespace hangtrap::capture
