#pragma once

#include "harness/chaos/background_load.hpp"
#include "harness/chaos/chaos_session.hpp"
#include "harness/chaos/chaos_setting.hpp"
#include "os/files/file_descriptor.hpp"

namespace hangtrap::harness {

/// The perturbation of one run. If `setting` is not enabled, no method has any effect.
class RunChaos {
 public:
  /// Sets the seed in `run`, so that the journal has it even if the machine crashes. The arguments must
  /// outlive this object.
  RunChaos(const ChaosSetting& setting, ChaosSession& session, Run& run);

  /// Preloads the probe and starts the background load. Throws if the shared memory cannot be created.
  void start_perturbation(std::vector<std::string>& environment);
  /// Returns the time for which delays have begun since the last call.
  std::chrono::nanoseconds take_injected_time();
  /// Records the delays in the run, which must have its outcome, and learns from them.
  void finish_run();

 private:
  struct StateUnmapper {
    void operator()(probes::chaos::SharedState* state) const;
  };

  void create_state(const std::string& name);
  std::chrono::nanoseconds read_injected_time() const;

  const ChaosSetting& setting_;
  ChaosSession& session_;
  Run& run_;
  ChaosRecord record_;
  os::FileDescriptor file_;
  std::unique_ptr<probes::chaos::SharedState, StateUnmapper> state_;
  std::optional<BackgroundLoad> load_;
  Clock::time_point start_time_;
  std::chrono::nanoseconds max_injected_time_{};
  std::chrono::nanoseconds taken_time_{};
};

}  // namespace hangtrap::harness
