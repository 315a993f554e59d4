#include "harness/campaign/health_probe.hpp"

#include "capture/device/helper_environment.hpp"
#include "evidence/gpu_apis.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness {

HealthProbe::HealthProbe(const Plan& plan, const SystemState& baseline, Duration timeout)
    : timeout_(timeout) {
  if (!plan.hooks.health.empty()) {
    probes_.push_back({{"/bin/sh", {"sh", "-c", plan.hooks.health}}});
    return;
  }
  for (const GpuApiDescriptor& api : gpu_apis) {
    if (!api.health_probe) continue;
    const std::string scenario(api.health_probe->scenario);
    const std::string program = get_scenario_directory() + scenario;
    const bool had_devices = std::ranges::any_of(baseline.runtimes, [&](const Runtime& runtime) {
      return runtime.name == api.name && !runtime.devices.empty();
    });
    if (::access(program.c_str(), X_OK) == 0)
      probes_.push_back({{program, {scenario, "cycles=1", "threads=1"}},
                         analysis::Regex(std::string(api.health_probe->library_pattern)),
                         had_devices});
  }
}

bool HealthProbe::detect_unresponsive_gpu(CommandRunner& runner, const ProbeContext& context) const {
  for (const Probe& probe : probes_) {
    const auto is_runtime_library = [&](const Module& candidate) {
      return probe.library.is_found_in(os::get_file_name(candidate.path));
    };
    if (probe.library && (std::ranges::none_of(context.loaded_modules, is_runtime_library) ||
                          (context.is_baseline_environment && !probe.had_devices)))
      continue;
    // For a probe that is not known to work on this machine, only a timeout counts as a failure.
    const bool is_known_to_work = !probe.library || (probe.had_devices && context.is_baseline_environment);
    const auto probe_fails = [&] {
      const CommandResult result = runner.run_command("health probe",
                                                      {probe.command.executable, probe.command.arguments,
                                                       capture::make_helper_environment(context.environment)},
                                                      timeout_);
      return result == CommandResult::timed_out || (result == CommandResult::failed && is_known_to_work);
    };
    if (probe_fails() && runner.sleep_interruptibly(timeout_ / 6) && probe_fails()) return true;
  }
  return false;
}

}  // namespace hangtrap::harness
