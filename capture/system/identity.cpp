#include "capture/system/identity.hpp"

#include <pwd.h>

#include <memory>

#include "os/process/procfs.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

void add_identity_name(std::vector<IdentityText>& names, std::string_view name) {
  if (!name.empty() && std::count(names.begin(), names.end(), name) == 0) names.emplace_back(name);
}

}  // namespace

void collect_identity(Identity& identity, const std::vector<std::string>& environment, uid_t user) {
  add_identity_name(identity.hosts, os::get_host_name());
  for (std::string_view value : environment) {
    const std::string_view name = os::take_until(value, '=');
    if (name == "USER" || name == "LOGNAME" || name == "SUDO_USER" || name == "SLURM_JOB_USER")
      add_identity_name(identity.users, value);
    if (name == "HOSTNAME" || name == "HOST" || name == "SLURMD_NODENAME" || name == "SLURM_SUBMIT_HOST" ||
        name == "PBS_O_HOST" || name == "LSB_SUB_HOST" || name == "PMIX_HOSTNAME")
      add_identity_name(identity.hosts, value);
    if (name == "HOME") add_identity_name(identity.home_directories, value);
  }
  // getpwuid would load NSS modules, which can block on the network.
  const std::unique_ptr<FILE, int (*)(FILE*)> accounts(std::fopen("/etc/passwd", "re"), std::fclose);
  while (const passwd* account = accounts ? ::fgetpwent(accounts.get()) : nullptr) {
    if (account->pw_uid != user) continue;
    add_identity_name(identity.users, account->pw_name);
    add_identity_name(identity.home_directories, account->pw_dir);
  }
}

}  // namespace hangtrap::capture
