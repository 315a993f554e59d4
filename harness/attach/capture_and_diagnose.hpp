#pragma once

#include <functional>

#include "capture/process/capture_target.hpp"
#include "capture/system/system_monitor.hpp"
#include "harness/attach/capture_options.hpp"

namespace hangtrap::harness {

/// Receives the snapshot when it holds only the thread samples. It may modify or replace the snapshot, or
/// throw to cancel the capture. `permission_error` is null unless access to a process was denied.
using SampledCallback = std::function<void(Snapshot& snapshot, const char* permission_error,
                                           capture::SystemMonitor& system_monitor)>;

/// Takes one snapshot of `target` without a watchdog: samples its threads, adds the state of the drivers and
/// the system, and diagnoses the result. Driver dumps are stored in `output_directory`; the snapshot is not.
Snapshot capture_and_diagnose(const capture::CaptureTarget& target, const OutputDirectory& output_directory,
                              const CaptureOptions& options, const analysis::Rules& rules,
                              const SampledCallback& on_sampled = {});

}  // namespace hangtrap::harness
