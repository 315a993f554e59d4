#pragma once

#include <set>

#include "capture/system/system_monitor.hpp"
#include "harness/plan/plan.hpp"
#include "harness/run/crash_listener.hpp"
#include "harness/run/loaded_library_log.hpp"
#include "harness/run/supervisor_client.hpp"
#include "os/concurrency/serial_worker.hpp"
#include "recorder/reader/kernel_durations.hpp"
#include "symbolizer/symbolizer.hpp"

namespace hangtrap::harness {

/// Resources that the consecutive runs of one job share.
struct JobContext {
  /// `baseline_monitor` is the system monitor that took the campaign's baseline.
  JobContext(const Plan& plan, const analysis::Rules& rules, const OutputDirectory& output_directory,
             const capture::SystemMonitor& baseline_monitor);

  capture::SystemMonitor system_monitor;
  symbolizer::Symbolizer symbolizer;
  std::shared_ptr<recorder::KernelDurations> kernel_durations = std::make_shared<recorder::KernelDurations>();
  CrashListener crash_listener;
  LoadedLibraryLog library_log{crash_listener.get_name()};
  os::SerialWorker storage_worker;
  std::optional<SupervisorClient> supervisor;
  /// The signatures of crashes in runs that passed.
  std::set<std::string> survived_crash_signatures;
};

}  // namespace hangtrap::harness
