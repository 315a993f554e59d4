#include "harness/run/job_context.hpp"

namespace hangtrap::harness {

JobContext::JobContext(const Plan& plan, const analysis::Rules& rules,
                       const OutputDirectory& output_directory,
                       const capture::SystemMonitor& baseline_monitor)
    : system_monitor(plan.sysroot, output_directory, rules),
      symbolizer({.use_debuginfod = plan.ask_debuginfod}) {
  system_monitor.share_state_with(baseline_monitor);
}

}  // namespace hangtrap::harness
