#pragma once

#include "harness/campaign/command_runner.hpp"
#include "harness/plan/configuration_matrix.hpp"

namespace hangtrap::harness {

/// Checks whether the GPUs still work, with the plan's health command or a runtime's *-init scenario.
class HealthProbe {
 public:
  /// `baseline` lists the runtimes that had devices in the first configuration, while the machine was
  /// healthy.
  HealthProbe(const Plan& plan, const SystemState& baseline, Duration timeout);

  struct ProbeContext {
    /// The environment of the hung run if its configuration has passed before, otherwise that of the first
    /// configuration.
    std::vector<std::string> environment;
    bool is_baseline_environment;
    /// Only the runtimes that the run had loaded are probed.
    std::vector<Module> loaded_modules;
  };

  /// A failed probe is retried once, because the driver may be resetting the GPU.
  bool detect_unresponsive_gpu(CommandRunner& runner, const ProbeContext& context) const;

 private:
  struct Probe {
    os::Command command;
    /// Matches the library that a program using this runtime loads. Empty for the plan's health command.
    analysis::Regex library;
    bool had_devices = false;
  };

  std::vector<Probe> probes_;
  Duration timeout_;
};

}  // namespace hangtrap::harness
