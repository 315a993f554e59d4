#include "tests/support/ssh_cluster.hpp"

#include <fmt/format.h>

#include <set>

#include "os/process/process_tree.hpp"
#include "os/process/procfs.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::test {
namespace {

constexpr const char* sshd_configuration = R"(HostKey {directory}/host-key
AuthorizedKeysFile {directory}/user-key.pub
PermitRootLogin prohibit-password
PermitUserRC no
PidFile none
StrictModes no
UsePAM no
LoginGraceTime 0
SetEnv HOME={directory} TMPDIR={unshared} PATH={path}
)";

constexpr const char* ssh_configuration = R"({settings}
Host *
  IdentityFile {directory}/user-key
  IdentitiesOnly yes
  IdentityAgent none
  UserKnownHostsFile {directory}/known-hosts
  GlobalKnownHostsFile /dev/null
  KexAlgorithms curve25519-sha256
)";

/// ssh finds the user's configuration through /etc/passwd, so only an option can replace it.
constexpr const char* ssh_wrapper_script = R"(#!/bin/sh
if [ -n "$HANGTRAP_NODE_VISIT" ]; then
  for argument; do [ "$previous" = -- ] && echo "$argument" >>{directory}/contacted; previous=$argument; done
fi
exec /usr/bin/ssh -F {directory}/ssh-config "$@"
)";

/// A login script that prints must not disturb hangtrap.
constexpr const char* cluster_files_script = R"(mkdir -p .cluster/bin unshared
cd .cluster
for key in host-key user-key; do ssh-keygen -q -t ed25519 -N '' -f $key; done
echo 'zanzibar*,10.77.0.*' $(cat host-key.pub) >known-hosts
echo 'echo Welcome to the cluster' >.bashrc
echo 127.0.0.1 localhost >hosts
for number in 0 1 2; do echo 10.77.0.10$number zanzibar$number; done >>hosts)";

constexpr const char* head_node_script = R"(echo zanzibar0 >/proc/sys/kernel/hostname
mount --bind .cluster/hosts /etc/hosts
ip link set lo up
ip link add cluster type bridge
ip address add 10.77.0.100/24 dev cluster
ip link set cluster up
echo ready
exec sleep infinity)";

/// Runs before the node has a PID namespace, in which the head's pid {1} would mean nothing.
constexpr const char* compute_node_script = R"(echo zanzibar{0} >/proc/sys/kernel/hostname
ip link set lo up
ip link add cluster type veth peer name port{0} netns {1}
nsenter -t {1} -n ip link set port{0} master cluster up
ip address add 10.77.0.10{0}/24 dev cluster
ip link set cluster up
mount -t tmpfs none unshared
mount -t tmpfs -o mode=755 none /run
mkdir /run/sshd
exec unshare --pid --fork --kill-child --mount-proc /usr/sbin/sshd -D -e -f "$PWD/.cluster/sshd-config")";

std::string make_cluster_path(const std::string& directory) {
  return directory + "/bin:" + program_directory + ":/usr/sbin:/usr/bin:/sbin:/bin";
}

}  // namespace

SshCluster::SshCluster(int node_count, const std::string& client_settings) {
  if (::geteuid() != 0) skip_test("sshd needs root");
  if (!std::filesystem::exists("/usr/sbin/sshd")) skip_test("sshd is not installed");
  if (run_process({"unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", "sh", "-c",
                   "ip link add type veth && ip link add type bridge"})
          .exit_status != 0)
    skip_test("needs namespaces, veth and bridge devices, and the ip command");
  run_shell(cluster_files_script);
  const auto write_template = [&](const std::string& name, const char* text) {
    write_file(
        directory_ + '/' + name,
        fmt::format(fmt::runtime(text), fmt::arg("directory", directory_),
                    fmt::arg("unshared", std::filesystem::absolute("unshared").string()),
                    fmt::arg("path", make_cluster_path(directory_)), fmt::arg("settings", client_settings)));
  };
  write_template("sshd-config", sshd_configuration);
  write_template("ssh-config", ssh_configuration);
  write_template("bin/ssh", ssh_wrapper_script);
  std::filesystem::permissions(directory_ + "/bin/ssh", std::filesystem::perms::owner_all);
  nodes_.emplace_back(StringList{"unshare", "--net", "--uts", "--mount", "sh", "-ec", head_node_script})
      .wait_for_output("ready");
  for (int number = 1; number <= node_count; ++number) start_node(number);
}

void SshCluster::start_node(int number) {
  const std::string script = fmt::format(fmt::runtime(compute_node_script), number, nodes_.front().get_pid());
  nodes_.emplace_back(wrap_command({"unshare", "--net", "--uts", "--mount", "sh", "-ec", script}))
      .wait_for_output("Server listening");
}

StringList SshCluster::wrap_command(const StringList& command) const {
  return StringList{"nsenter",
                    "--target=" + nodes_.front().get_pid_string(),
                    "--net",
                    "--uts",
                    "--mount",
                    "--wdns=" + std::filesystem::current_path().string(),
                    "env",
                    "PATH=" + make_cluster_path(directory_),
                    "TMPDIR=" + std::filesystem::absolute("unshared").string()} +
         command;
}

ProcessResult SshCluster::run_hangtrap(const StringList& arguments) const {
  return run_process(wrap_command(StringList{hangtrap_program} + arguments));
}

std::vector<pid_t> SshCluster::find_processes(int number, const std::string& name) const {
  std::vector<pid_t> pids = os::list_descendants(std::next(nodes_.begin(), number)->get_pid());
  std::erase_if(pids, [&](pid_t pid) {
    return !is_alive(pid) || os::read_stat(pid).value_or(os::TaskStat{}).name != name;
  });
  return pids;
}

StringList SshCluster::list_contacted_hosts() {
  const std::string log = read_file_or_empty(".cluster/contacted");
  std::set<std::string> hosts;
  for (std::string_view lines = log; !lines.empty();) hosts.emplace(os::take_until(lines, '\n'));
  return {hosts.begin(), hosts.end()};
}

}  // namespace hangtrap::test
