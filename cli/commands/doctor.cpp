#include "capture/device/device_inspector.hpp"
#include "capture/system/access_check.hpp"
#include "capture/system/kernel_log_reader.hpp"
#include "cli/input_loading.hpp"
#include "cli/terminal.hpp"
#include "os/process/environment.hpp"
#include "reports/json/json_output.hpp"
#include "reports/text/system_state_text.hpp"

namespace hangtrap::cli {

ExitStatus execute_doctor_command(const DoctorCommandOptions& options) {
  const std::string sysroot = resolve_sysroot(options.sysroot);
  const analysis::Rules rules = load_rules({});
  const SystemState state =
      capture::DeviceInspector(sysroot, "")
          .collect_state({.prefixes = capture::list_package_prefixes("", os::get_current_environment()),
                          .machine_is_healthy = true});
  const std::vector<EvidenceAccess> access =
      capture::check_access(state, sysroot, capture::KernelLogReader(sysroot, rules).get_open_error());
  reports::TextWriter writer = make_stdout_writer();
  reports::write_doctor_report(writer, state, access);
  print_result(options.print_json ? reports::render_doctor_json(state, access) : writer.get_text());
  return ExitStatus::success;
}

}  // namespace hangtrap::cli
