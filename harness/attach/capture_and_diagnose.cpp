#include "harness/attach/capture_and_diagnose.hpp"

#include "analysis/diagnosis/diagnose.hpp"
#include "capture/collectives/collective_sources.hpp"
#include "capture/process/stack_sampler.hpp"
#include "harness/gpu_cores/cuda_usage.hpp"
#include "harness/launchers/launcher.hpp"

namespace hangtrap::harness {

Snapshot capture_and_diagnose(const capture::CaptureTarget& target, const OutputDirectory& output_directory,
                              const CaptureOptions& options, const analysis::Rules& rules,
                              const SampledCallback& on_sampled) {
  symbolizer::Symbolizer symbolizer({.use_debuginfod = options.use_debuginfod});
  capture::StackSampler sampler(target, symbolizer);
  capture::SystemMonitor system_monitor(options.sysroot, output_directory, rules);
  Snapshot snapshot = sampler.capture_snapshot(options.sampling_window);
  if (on_sampled) on_sampled(snapshot, sampler.get_permission_error(), system_monitor);
  capture::add_collective_operations(snapshot, rules, std::getenv(node_capture_variable) != nullptr);
  system_monitor.add_system_state(snapshot);
  record_omitted_gpu_core(snapshot);
  snapshot.diagnosis = analysis::diagnose_snapshot(snapshot, rules);
  return snapshot;
}

}  // namespace hangtrap::harness
