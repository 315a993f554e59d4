#include "harness/launchers/launcher.hpp"

#include "harness/launchers/slurm/slurm_launcher.hpp"
#include "harness/launchers/ssh/ssh_launcher.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness {

JobStep JobStep::parse_id(std::string_view id) {
  const std::string_view job_id = os::take_until(id, '.');
  return {std::string(job_id), std::string(id)};
}

const Launcher& get_launcher() {
  static const slurm::SlurmLauncher launcher;
  return launcher;
}

std::unique_ptr<const Launcher> create_fallback_launcher(const std::vector<std::string>& hosts) {
  return std::make_unique<ssh::SshLauncher>(hosts);
}

std::unique_ptr<const Launcher> create_job_launcher(const std::string& id,
                                                    const std::vector<std::string>& hosts) {
  // Slurm's PBS wrappers set PBS_JOBID too.
  if (!hosts.empty() || (ssh::is_current_batch_job(id) && std::getenv("SLURM_JOB_ID") == nullptr))
    return create_fallback_launcher(hosts);
  return std::make_unique<slurm::SlurmLauncher>();
}

}  // namespace hangtrap::harness
