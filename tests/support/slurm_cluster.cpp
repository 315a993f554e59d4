#include "tests/support/slurm_cluster.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <sys/utsname.h>

#include <csignal>

#include "os/files/file_descriptor.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::test {
namespace {

constexpr const char* slurm_configuration = R"(ClusterName=test
FirstJobId={0}
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={0}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/none
CredType=cred/none
SlurmUser=root
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool-%n
SlurmctldPidFile={directory}/controller.pid
SlurmdPidFile={directory}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=5
GresTypes=gpu
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port={1} CPUs=4 Gres=gpu:a100:4
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port={2} CPUs=4 Gres=gpu:a100:4
PartitionName=all Nodes=n1,n2 Default=YES State=UP
PartitionName=reserved Nodes=n1,n2 Hidden=YES State=UP
)";

/// Returns ports below the ephemeral range, so that the kernel assigns none before its daemon has started.
std::array<int, 3> find_free_ports() {
  std::array<int, 3> ports{};
  int next_port = 20000 + ::getpid() % 3000 * 4;
  for (int& port : ports) {
    for (bool is_free = false; !is_free;) {
      const os::FileDescriptor socket(::socket(AF_INET, SOCK_STREAM, 0));
      const sockaddr_in address{
          AF_INET, htons(static_cast<uint16_t>(port = next_port++)), {htonl(INADDR_LOOPBACK)}};
      is_free = ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
    }
  }
  return ports;
}

}  // namespace

SlurmCluster::SlurmCluster(const StringList& extra_settings) {
  if (::geteuid() != 0) skip_test("slurmd needs root");
  if (!std::filesystem::exists("/usr/sbin/slurmd") || !std::filesystem::exists("/usr/sbin/slurmctld"))
    skip_test("Slurm is not installed");
  const std::string directory = std::filesystem::absolute(".slurm");
  for (const char* subdirectory : {"/state", "/spool-n1", "/spool-n2"})
    std::filesystem::create_directories(directory + subdirectory);
  for (const char* index : {"0", "1", "2", "3"}) write_file(directory + "/gpu" + index, "");
  write_file(directory + "/gres.conf", "Name=gpu Type=a100 File=" + directory + "/gpu[0-3]\n");
  utsname system{};
  ::uname(&system);
  std::string_view host = system.nodename;
  const std::array ports = find_free_ports();
  configuration_path_ = directory + "/slurm.conf";
  write_file(configuration_path_,
             fmt::format(fmt::runtime(slurm_configuration), ports[0], ports[1], ports[2],
                         fmt::arg("host", os::take_until(host, '.')), fmt::arg("directory", directory)) +
                 fmt::format("{}\n", fmt::join(extra_settings, "\n")));
  daemons_.emplace_back(wrap_command({"/usr/sbin/slurmctld", "-D", "-c"}))
      .wait_for_output("Running as primary controller");
  for (const char* node : {"n1", "n2"})
    daemons_.emplace_back(wrap_command({"/usr/sbin/slurmd", "-D", "-N", node}));
  wait_until([&] {
    return run_process(wrap_command({"sinfo", "--noheader", "--format=%D %T"})).out == "2 idle\n";
  });
}

SlurmCluster::~SlurmCluster() {
  // Job steps are outside the daemons' process groups, and terminate only when their jobs are cancelled.
  for (const ChildProcess& daemon : daemons_) ::kill(daemon.get_pid(), SIGCONT);
  for (const char* partition : {"--partition=all", "--partition=reserved"})
    run_process(wrap_command({"scancel", partition}));
  for (const Deadline deadline = make_deadline(30s);
       Clock::now() < deadline && !run_process(wrap_command({"squeue", "--noheader"})).out.empty();)
    continue;
}

std::string SlurmCluster::run_checked(const StringList& command) const {
  const ProcessResult result = run_process(wrap_command(command));
  INFO(result.err);
  REQUIRE(result.exit_status == 0);
  return std::string(os::trim_whitespace(result.out));
}

std::string SlurmCluster::submit_job(const std::string& script) const {
  write_file("job.sh", "#!/bin/bash\n" + script);
  return run_checked({"sbatch", "--parsable", "--nodes=2", "--ntasks-per-node=2", "--output=job.log",
                      "--open-mode=append", "job.sh"});
}

}  // namespace hangtrap::test
