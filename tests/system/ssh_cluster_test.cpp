#include "tests/support/ssh_cluster.hpp"

#include <fmt/format.h>

#include "os/files/file_io.hpp"
#include "os/process/process_tree.hpp"
#include "os/process/procfs.hpp"
#include "tests/support/bundles.hpp"

namespace hangtrap::test {
namespace {

using NodesByRank = std::map<int, std::string>;

const StringList both_ssh_nodes{"zanzibar1", "zanzibar2"};

NodesByRank get_nodes_by_rank(const json& result) {
  NodesByRank nodes;
  for (const json& process : result["processes"]) {
    if (process.contains("rank")) nodes[process["rank"]] = process.value("node", "");
  }
  return nodes;
}

size_t count_named_processes(const json& result, const std::string& name) {
  return static_cast<size_t>(std::ranges::count_if(
      result["processes"], [&](const json& process) { return process["name"] == name; }));
}

void wait_for_remote_process(const SshCluster& cluster, int node_number, const std::string& name) {
  wait_until([&] { return !cluster.find_processes(node_number, name).empty(); });
}

void wait_for_local_process(const ChildProcess& ancestor, const std::string& name) {
  wait_until([&] {
    return std::ranges::any_of(os::list_descendants(ancestor.get_pid()), [&](pid_t pid) {
      return os::read_stat(pid).value_or(os::TaskStat{}).name == name;
    });
  });
}

/// Stores the snapshot in "unshared/seen", which the nodes cannot write to.
json attach_on_cluster(const SshCluster& cluster, const StringList& arguments) {
  std::filesystem::remove_all("unshared/seen");
  return cluster.run_hangtrap(StringList{"attach", "--json", "--out", "unshared/seen"} + arguments)
      .parse_json();
}

/// Creates ./`name`, which sleeps for its argument's seconds under that process name.
std::string create_sleep_program(const std::string& name) {
  std::filesystem::remove(name);
  std::filesystem::create_symlink("/bin/sleep", name);
  return std::filesystem::absolute(name);
}

void write_executable_script(const std::string& path, const std::string& body) {
  write_file(path, "#!/bin/bash\n" + body + '\n');
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);
}

/// `hosts` get one rank each.
StringList make_cluster_mpirun(const std::string& implementation, const std::string& hosts) {
  if (implementation == "mpich")
    return {"mpirun.mpich", "-launcher-exec", std::filesystem::absolute(".cluster/bin/ssh"), "-hosts", hosts};
  const std::string program =
      implementation == "openmpi5" ? BUILD_DIRECTORY "/openmpi/bin/mpirun" : "/usr/bin/mpirun.openmpi";
  if (!std::filesystem::exists(program)) skip_test("needs " + program + ", which scripts/test installs");
  return {program, "--allow-run-as-root", "--bind-to", "none", "--host", hosts};
}

/// Imitates a launcher whose daemons start the tasks: no ssh connection or process of the launcher leads to
/// them. `variables` are those of a task, and can use $index.
void write_daemon_launcher(const std::string& path, const std::string& variables) {
  write_executable_script(path, fmt::format(R"(index=0
for node in zanzibar1 zanzibar2; do
  ssh $node "setsid -f env -u SSH_CONNECTION ${{HANGTRAP_CRASH_SOCKET:+HANGTRAP_CRASH_SOCKET=$HANGTRAP_CRASH_SOCKET}} {} $* >/dev/null 2>&1"
  index=$((index + 1))
done &
while kill -0 $! 2>/dev/null; do sleep 0.2; echo step $((++count)); done
echo started
sleep 1000)",
                                            variables));
}

TEST_CASE("ssh cluster: attach merges the ranks of a real MPI job, and a bundle names no node") {
  if (!std::filesystem::exists(program_directory + "ranks-ompi-c")) skip_test("Open MPI is not installed");
  const SshCluster cluster(2);
  write_file("hosts",
             "# the head node first\nzanzibar0 slots=1\nzanzibar1 slots=1\n\nzanzibar2 slots=1 # last\n");
  ChildProcess job(cluster.wrap_command({"mpirun.openmpi",
                                         "--allow-run-as-root",
                                         "--bind-to",
                                         "none",
                                         "--mca",
                                         "btl",
                                         "self,tcp",
                                         "--mca",
                                         "pml",
                                         "ob1",
                                         "--mca",
                                         "mpi_yield_when_idle",
                                         "1",
                                         "--hostfile",
                                         "hosts",
                                         "-n",
                                         "3",
                                         program_directory + "ranks-ompi-c",
                                         "sleep",
                                         "2",
                                         "--host",
                                         "zanzibar7"}));
  job.wait_for_output("ready");
  json result;
  // On a loaded machine, some ranks may not have entered their blocking calls yet.
  wait_until([&] {
    result = attach_on_cluster(cluster, {job.get_pid_string()});
    return result["diagnosis"]["summary"].get<std::string>().starts_with("ranks 0,1 wait in MPI_Allreduce");
  });
  CHECK_THAT(result["diagnosis"]["summary"], Contains("rank 2 is in main on node zanzibar2: sleeping"));
  CHECK(get_nodes_by_rank(result) == NodesByRank{{0, "zanzibar0"}, {1, "zanzibar1"}, {2, "zanzibar2"}});
  CHECK(SshCluster::list_contacted_hosts() == both_ssh_nodes);
  CHECK_THAT(run_hangtrap({"report", "unshared/seen/" + result["nodes"][0]["folder"].get<std::string>()}).out,
             Contains("rank 2 is in main"));
  CHECK(find_leaks("zanzibar", create_bundle("unshared/seen")) == no_leaks);
  CHECK_THAT(run_hangtrap({"report", "sent.zip"}).out, Contains("rank 2 is in main on node <host"));

  const pid_t remote_rank = cluster.find_processes(2, "ranks-ompi-c").at(0);
  CHECK(get_task_state(remote_rank) == 'S');
  const std::string node_directory =
      os::make_proc_path(remote_rank, "root") + std::filesystem::absolute("unshared").string();
  CHECK_THAT(fmt::format("{}", fmt::join(os::list_directory(node_directory), " ")),
             Contains("ompi") && !Contains("hangtrap"));
}

/// With a shared connection and no local rank, only the launcher's own id distinguishes the two jobs.
void check_concurrent_mpi_jobs(const std::string& implementation) {
  const SshCluster cluster(2, "ControlPath " + std::filesystem::absolute(".cluster/%h").string());
  std::list<ChildProcess> masters;
  for (const std::string& node : both_ssh_nodes) {
    masters.emplace_back(cluster.wrap_command({"ssh", "-M", "-N", node}));
    wait_until([&] { return std::filesystem::exists(".cluster/" + node); });
  }
  const StringList mpirun = cluster.wrap_command(make_cluster_mpirun(implementation, "zanzibar1,zanzibar2"));
  const ChildProcess other_job(mpirun + StringList{"-n", "2", create_sleep_program("bystander"), "1000"});
  const ChildProcess job(mpirun + StringList{"-n", "2", create_sleep_program("solver"), "1000"});
  for (const int number : {1, 2}) {
    for (const char* name : {"bystander", "solver"}) wait_for_remote_process(cluster, number, name);
  }
  const json result = attach_on_cluster(cluster, {job.get_pid_string()});
  CHECK(get_nodes_by_rank(result) == NodesByRank{{0, "zanzibar1"}, {1, "zanzibar2"}});
  CHECK(count_named_processes(result, "solver") == 2);
  CHECK(count_named_processes(result, "bystander") == 0);
}

TEST_CASE("ssh cluster: of two Open MPI 4 jobs on the same nodes, only the target is read") {
  check_concurrent_mpi_jobs("openmpi");
}

TEST_CASE("ssh cluster: of two Open MPI 5 jobs on the same nodes, only the target is read") {
  check_concurrent_mpi_jobs("openmpi5");
}

TEST_CASE("ssh cluster: of two MPICH jobs on the same nodes, only the target is read") {
  check_concurrent_mpi_jobs("mpich");
}

TEST_CASE("ssh cluster: run ends a hung run's remote processes, and no others") {
  const SshCluster cluster(2);
  const ChildProcess other_session(
      cluster.wrap_command({"ssh", "zanzibar1", create_sleep_program("bystander"), "1000"}));
  wait_for_remote_process(cluster, 1, "bystander");
  // These outlive their connections, and ignore SIGTERM.
  write_file("job.sh", R"(for rank in 0 1; do
  ssh zanzibar$((rank + 1)) "trap '' TERM HUP; PMI_RANK=$rank PMI_SIZE=2 exec $1 1000" &
done
until [ -e running ]; do sleep 0.2; echo step $((count += 1)); done
wait)");
  write_file("hosts.txt", "\xef\xbb\xbf# nodes\r\nzanzibar1:4\r\nzanzibar2 slots=4\r\nzanzibar1\r\n");
  ChildProcess campaign(
      cluster.wrap_command(StringList{hangtrap_program, "run", "--json", "--out", "unshared/night", "--runs",
                                      "1", "--stall", "3s", "--hosts", "./hosts.txt"} +
                           StringList{"--", "sh", "job.sh", create_sleep_program("solver")}));
  for (const int number : {1, 2}) wait_for_remote_process(cluster, number, "solver");
  write_file("running", "");
  const json result = campaign.wait_for_exit().parse_json();
  REQUIRE(result["outcomes"]["hang"] == 1);
  CHECK_THAT(result["findings"][0]["summary"], Contains("ranks 0,1 are"));
  for (const int number : {1, 2}) CHECK(cluster.find_processes(number, "solver").empty());
  CHECK(cluster.find_processes(1, "bystander").size() == 1);
  CHECK(find_leaks("zanzibar", create_bundle("unshared/night", {"--with-arguments", "--with-output"})) ==
        no_leaks);
}

TEST_CASE("ssh cluster: a node that stops responding before its processes have ended stops the campaign") {
  const SshCluster cluster(1);
  // The run is signaled after its last snapshot, and before the node is asked to terminate its processes.
  write_executable_script("job.sh", R"(trap 'kill -STOP $2; exit' TERM
ssh zanzibar1 $1 1000 &
until [ -e running ]; do sleep 0.2; echo step $((++count)); done
wait)");
  const std::string sshd_pid = std::to_string(cluster.find_processes(1, "sshd").at(0));
  write_file("brief.toml", "[limits]\nhealth = '3s'\n");
  ChildProcess campaign(cluster.wrap_command(
      {hangtrap_program, "run", "--json", "--out", "night", "--runs", "2", "--stall", "3s", "--rules",
       "brief.toml", "--hosts", "zanzibar1", "--", "./job.sh", create_sleep_program("solver"), sshd_pid}));
  wait_for_remote_process(cluster, 1, "solver");
  write_file("running", "");
  const json result = campaign.wait_for_exit().parse_json();
  CHECK(result["outcomes"]["hang"] == 1);
  CHECK(result["stop"] == "wedged");
  CHECK_THAT(run_hangtrap({"report", "night"}).out, Contains("the end of the run's tasks"));
}

TEST_CASE("ssh cluster: Ctrl-C and SIGTERM end a run's remote processes") {
  const SshCluster cluster(1);
  for (const int signal_number : {SIGINT, SIGTERM}) {
    CAPTURE(signal_number);
    ChildProcess campaign(cluster.wrap_command({hangtrap_program, "run", "--hosts", "zanzibar1", "--", "ssh",
                                                "zanzibar1", create_sleep_program("solver"), "1000"}));
    wait_for_remote_process(cluster, 1, "solver");
    ::kill(campaign.get_pid(), signal_number);
    campaign.wait_for_exit();
    CHECK(cluster.find_processes(1, "solver").empty());
  }
}

TEST_CASE("ssh cluster: a job without ranks is working if any node computes") {
  const SshCluster cluster(2);
  write_executable_script("compute", "while :; do ((++turn)); done");
  const ChildProcess job(cluster.wrap_command(
      {"sh", "-c", "ssh zanzibar1 $0 1000 & ssh zanzibar2 $PWD/compute", create_sleep_program("solver")}));
  wait_for_remote_process(cluster, 1, "solver");
  wait_for_remote_process(cluster, 2, "compute");
  const json result =
      attach_on_cluster(cluster, {job.get_pid_string(), "--hosts", "zanzibar1,zanzibar2,10.77.0.101"});
  CHECK(result["nodes"].size() == 2);
  CHECK(result["nodes"].at(0)["name"] == "zanzibar2");
  CHECK(find_leaks("10.77.0", create_bundle("unshared/seen")) == no_leaks);
  CHECK_THAT(result["diagnosis"]["tags"].dump(), Contains("computing") || Contains("moving"));
}

TEST_CASE("ssh cluster: a connection that the job shares with another session identifies no process") {
  const SshCluster cluster(1, "ControlPath " + std::filesystem::absolute(".cluster/%h").string());
  const ChildProcess job(
      cluster.wrap_command({"ssh", "-M", "zanzibar1", create_sleep_program("solver"), "1000"}));
  wait_for_remote_process(cluster, 1, "solver");
  const ChildProcess other_session(
      cluster.wrap_command({"ssh", "zanzibar1", create_sleep_program("bystander"), "1000"}));
  wait_for_remote_process(cluster, 1, "bystander");
  const json result = attach_on_cluster(cluster, {job.get_pid_string(), "--hosts", "zanzibar1"});
  CHECK(count_named_processes(result, "bystander") == 0);
  CHECK_THAT(result["gaps"].dump(), Contains("no process on the job's nodes was identified"));
}

TEST_CASE("ssh cluster: a healthy run contacts no node, and a failed run's bundle names none") {
  const SshCluster cluster(2);
  write_file("hosts", "zanzibar1\nzanzibar2\n");
  const StringList command{"--",
                           "mpirun.openmpi",
                           "--allow-run-as-root",
                           "--bind-to",
                           "none",
                           "--hostfile",
                           "hosts",
                           "--map-by",
                           "node",
                           "-n",
                           "2",
                           "sh",
                           "-c"};
  write_file("late.toml", "[limits]\nlook_at_least = '5m'\nlook_by = '5m'\n");
  const auto run_script = [&](const std::string& directory, const std::string& script) {
    return cluster
        .run_hangtrap(StringList{"run", "--json", "--runs", "1", "--rules", "late.toml", "--out", directory} +
                      command + StringList{script})
        .parse_json();
  };
  CHECK(run_script("passed", "true")["outcomes"]["pass"] == 1);
  const json failed = run_script("failed", "echo error on $(uname -n); exit 3");
  CHECK(failed["outcomes"]["fail"] == 1);
  CHECK(SshCluster::list_contacted_hosts().empty());
  CHECK_THAT(create_bundle("failed", {"--with-output"}), Contains("error on <host") && !Contains("zanzibar"));
}

TEST_CASE("ssh cluster: a run whose remote rank computes in silence is not terminated") {
  const SshCluster cluster(1);
  write_file("soon.toml", "[limits]\nnothing_learned = '3s'\n");
  // The rank exits after hangtrap has seen it twice, and after the hang timeout.
  write_executable_script(
      "compute.sh",
      R"(while ((SECONDS < 6)) || ! { mapfile visits <.cluster/contacted && ((${#visits[@]} >= 2)); } 2>/dev/null; do
  for ((turn = 0; turn < 100000; ++turn)); do :; done
done)");
  const json result = run_test_campaign(cluster.wrap_command({hangtrap_program}),
                                        StringList{"--runs", "1", "--rules", "soon.toml", "--"} +
                                            make_cluster_mpirun("openmpi", "zanzibar1") +
                                            StringList{"-n", "1", "./compute.sh"});
  CHECK(result["outcomes"]["pass"] == 1);
  CHECK(SshCluster::list_contacted_hosts() == StringList{"zanzibar1"});
}

TEST_CASE("ssh cluster: a silent run with nodes that it does not name is not terminated") {
  const SshCluster cluster(0);
  write_file("soon.toml", "[limits]\nnothing_learned = '1s'\nlook_by = '500ms'\n");
  write_executable_script("torchrun", "read -t 6 <> <(:); true");
  const json result = run_test_campaign(cluster.wrap_command({hangtrap_program}),
                                        {"--runs", "1", "--rules", "soon.toml", "--", "./torchrun",
                                         "--nnodes", "3", "--master-addr", "zanzibar0", "train.py"});
  CHECK(result["outcomes"]["pass"] == 1);
}

TEST_CASE("ssh cluster: a dump that exceeds its node's share is partial, and no listed host is in a bundle") {
  const SshCluster cluster(1);
  const ChildProcess job(
      cluster.wrap_command({"ssh", "zanzibar1", "PBS_JOBID=41", create_sleep_program("solver"), "1000"}));
  wait_for_remote_process(cluster, 1, "solver");
  run_shell(
      "mkdir -p root/sys/class/devcoredump/devcd1; yes | head -c 20M "
      ">root/sys/class/devcoredump/devcd1/data");
  const json result =
      attach_on_cluster(cluster, {"--job", "41", "--sysroot", std::filesystem::absolute("root"), "--hosts",
                                  "zanzibar0,zanzibar1,unnamed[1-63]"});
  REQUIRE(result["dumps"].size() == 1);
  CHECK(result["dumps"][0]["what"] == "partial devcoredump");
  CHECK(std::filesystem::file_size("unshared/seen/" + result["dumps"][0]["file"].get<std::string>()) ==
        16 * os::MiB);
  CHECK_THAT(result["gaps"].dump(), Contains("share of the transfer limit"));
  CHECK(find_leaks("zanzibar", create_bundle("unshared/seen", {"--with-arguments"})) == no_leaks);
}

TEST_CASE("ssh cluster: each node that fails is named with its cause, and nothing prompts") {
  const SshCluster cluster(2, R"(Host untrusted
  HostName zanzibar1
  HostKeyAlias untrusted
Host keyless
  HostName zanzibar1
  PubkeyAuthentication no
Host closed
  HostName zanzibar1
  Port 23
Host behind-keyless
  HostName zanzibar1
  ProxyJump keyless)");
  const ChildProcess job(cluster.wrap_command({"ssh", "zanzibar1", create_sleep_program("solver"), "1000"}));
  wait_for_remote_process(cluster, 1, "solver");
  ::kill(cluster.find_processes(2, "sshd").at(0), SIGSTOP);
  write_executable_script("askpass",
                          "touch " + std::filesystem::absolute("prompted").string() + "; echo yes");
  write_file("brief.toml", "[limits]\nnode = '15s'\n");
  const std::string known_hosts = read_file_or_empty(".cluster/known-hosts");
  const json result =
      run_process(cluster.wrap_command(
                      {"DISPLAY=:0", "SSH_ASKPASS_REQUIRE=force", "SSH_ASKPASS=./askpass", hangtrap_program,
                       "attach", job.get_pid_string(), "--json", "--rules", "brief.toml", "--hosts",
                       "zanzibar2,untrusted,keyless,closed,behind-keyless,unnamed,zanzibar1"}))
          .parse_json();
  CHECK(count_named_processes(result, "solver") == 1);
  std::map<std::string, std::string> reasons;
  for (const json& gap : result["gaps"]) {
    if (gap["what"] == "a node") reasons[gap["where"]] = gap["why"];
  }
  CHECK(reasons.size() == 6);
  CHECK_THAT(reasons["zanzibar2"], Contains("did not respond in time"));
  CHECK_THAT(reasons["untrusted"], Contains("could not verify the node's host key"));
  CHECK_THAT(reasons["keyless"], Contains("could not log in without a prompt"));
  CHECK_THAT(reasons["behind-keyless"], Contains("could not log in without a prompt"));
  CHECK_THAT(reasons["closed"], Contains("could not connect"));
  CHECK_THAT(reasons["unnamed"], Contains("could not resolve"));
  CHECK_FALSE(std::filesystem::exists("prompted"));
  CHECK(read_file_or_empty(".cluster/known-hosts") == known_hosts);
}

TEST_CASE("ssh cluster: a node's hangtrap is found on PATH, and its absence is reported") {
  const SshCluster cluster(1);
  const ChildProcess job(cluster.wrap_command({"ssh", "zanzibar1", create_sleep_program("solver"), "1000"}));
  wait_for_remote_process(cluster, 1, "solver");
  const std::string directory = "unshared/al's $(tools) 2";
  std::filesystem::create_directory(directory);
  for (const char* name : {"/hangtrap", "/hangtrap-collector", "/rules.toml"})
    std::filesystem::copy_file(BUILD_DIRECTORY + std::string(name), directory + name);
  const StringList attach = cluster.wrap_command(
      {directory + "/hangtrap", "attach", job.get_pid_string(), "--json", "--hosts", "zanzibar1"});
  CHECK_THAT(run_process(attach).parse_json()["gaps"].dump(),
             Contains("hangtrap is not installed on the node"));
  std::filesystem::create_symlink(hangtrap_program, ".cluster/bin/hangtrap");
  CHECK(count_named_processes(run_process(attach).parse_json(), "solver") == 1);
}

TEST_CASE("ssh cluster: recorded MPI calls are matched across nodes") {
  const std::string program = program_directory + "mpi/cases-openmpi";
  if (!std::filesystem::exists(program)) skip_test("Open MPI is not installed");
  const SshCluster cluster(1);
  write_file("soon.toml", "[limits]\nlook_by = '2s'\n");
  ChildProcess job(cluster.wrap_command(
      StringList{hangtrap_program, "watch", "--record", "--rules", "soon.toml", "--"} +
      make_cluster_mpirun("openmpi", "zanzibar0:2,zanzibar1:2") +
      StringList{"--mca", "btl", "self,tcp", "--mca", "pml", "ob1", "--mca", "mpi_yield_when_idle", "1", "-x",
                 "LD_PRELOAD", "-n", "4", program, "tags"}));
  job.wait_for_output("rank 2 waits for rank 1, tag 8; rank 1 sent tag 7");
  CHECK(SshCluster::list_contacted_hosts() == StringList{"zanzibar1"});
}

TEST_CASE("ssh cluster: a cluster that refuses logins does not stop a campaign") {
  const SshCluster cluster(0);
  write_executable_script("mpiexec", "sleep 1000");
  const json result =
      run_test_campaign(cluster.wrap_command({hangtrap_program}),
                        {"--runs", "2", "--stall", "1s", "--", "./mpiexec", "--hosts", "unnamed", "app"});
  CHECK(result["outcomes"]["hang"] == 2);
  CHECK_THAT(read_file_or_empty("night/runs/1-000001.json"), Contains("could not resolve"));
}

TEST_CASE("ssh cluster: the nodes and ranks of imitated PBS and LSF jobs") {
  const SshCluster cluster(2);
  struct BatchSystem {
    std::string launcher;
    std::string job_id;
    StringList job_variables;
    std::string task_variables;
  };
  const std::vector<BatchSystem> systems{
      {"mpiexec",
       "41",
       {"PBS_JOBID=41.server", "PBS_NODEFILE=nodefile"},
       "PBS_JOBID=$PBS_JOBID PALS_RANKID=$index"},
      {"blaunch",
       "42",
       {"LSB_JOBID=42", "LSB_MCPU_HOSTS=zanzibar0 1 zanzibar1 8 zanzibar2 8 "},
       "LSB_JOBID=$LSB_JOBID LSF_PM_TASKID=$((index + 1))"}};
  write_file("nodefile", "zanzibar1\nzanzibar1\nzanzibar2\nzanzibar2\n");
  run_process(
      cluster.wrap_command({"ssh", "zanzibar1", "PBS_JOBID=411.server LSB_JOBID=421 PALS_RANKID=7 setsid -f",
                            create_sleep_program("bystander"), "1000 >/dev/null 2>&1"}));
  for (const BatchSystem& system : systems) {
    INFO(system.launcher);
    write_daemon_launcher(system.launcher, system.task_variables);
    const std::string name = "solver" + system.job_id;
    const StringList in_job = cluster.wrap_command(system.job_variables);
    const ChildProcess job(in_job + StringList{"./" + system.launcher, create_sleep_program(name), "1000"});
    for (const int number : {1, 2}) wait_for_remote_process(cluster, number, name);
    for (const json& result :
         {attach_on_cluster(cluster, {job.get_pid_string()}),
          run_process(in_job + StringList{hangtrap_program, "attach", "--json", "--job", system.job_id})
              .parse_json(),
          attach_on_cluster(cluster, {"--job", system.job_id, "--hosts", "zanzibar[1-2]"})}) {
      CHECK(get_nodes_by_rank(result) == NodesByRank{{0, "zanzibar1"}, {1, "zanzibar2"}});
      CHECK_THAT(result["diagnosis"]["summary"], Contains("ranks 0,1 are"));
      CHECK(count_named_processes(result, name) == 2);
      CHECK(count_named_processes(result, "bystander") == 0);
    }
  }
  CHECK(SshCluster::list_contacted_hosts() == both_ssh_nodes);
}

TEST_CASE("ssh cluster: run spares the other tasks of its batch job") {
  const SshCluster cluster(2);
  write_file("nodefile", "zanzibar1\nzanzibar2\n");
  write_daemon_launcher("mpiexec", "PBS_JOBID=$PBS_JOBID PALS_RANKID=$index");
  const StringList in_job = cluster.wrap_command({"PBS_JOBID=41.server", "PBS_NODEFILE=nodefile"});
  ChildProcess other_tasks(in_job + StringList{"./mpiexec", create_sleep_program("bystander"), "1000"});
  other_tasks.wait_for_output("started");
  const json result = run_test_campaign(
      in_job + StringList{hangtrap_program},
      {"--runs", "1", "--stall", "3s", "--", "./mpiexec", create_sleep_program("solver"), "1000"});
  REQUIRE(result["outcomes"]["hang"] == 1);
  CHECK_THAT(result["findings"][0]["summary"], Contains("ranks 0,1 are"));
  for (const int number : {1, 2}) {
    CHECK(cluster.find_processes(number, "solver").empty());
    CHECK(cluster.find_processes(number, "bystander").size() == 1);
  }
}

TEST_CASE("ssh cluster: the PBS example captures the tasks of both nodes") {
  const SshCluster cluster(2);
  write_file("nodefile", "zanzibar1\nzanzibar2\n");
  write_file("rules.toml", "[limits]\nlook_by = '2s'\n");
  // Debian's MPICH starts its proxies with ssh, and takes its nodes from the file.
  std::filesystem::create_symlink("/usr/bin/mpiexec.hydra", ".cluster/bin/mpiexec");
  std::filesystem::create_symlink("/usr/bin/hydra_pmi_proxy", ".cluster/bin/hydra_pmi_proxy");
  std::filesystem::create_symlink(hangtrap_program, ".cluster/bin/hangtrap");
  const std::string directory = std::filesystem::current_path();
  ChildProcess job(
      cluster.wrap_command({"PBS_JOBID=41.server", "PBS_NODEFILE=" + directory + "/nodefile",
                            "PBS_O_WORKDIR=" + directory, "HANGTRAP_RULES=rules.toml", "HYDRA_LAUNCHER=ssh",
                            "HYDRA_LAUNCHER_EXEC=" + directory + "/.cluster/bin/ssh",
                            "COMMAND=-n 2 " + create_sleep_program("solver") + " 1000", "bash",
                            plan_directory + "post-mortem.pbs"}));
  job.wait_for_output("ranks 0,1 are");
  CHECK(std::filesystem::exists("hangtrap-job-41/campaign.json"));
  for (const int number : {1, 2}) CHECK(cluster.find_processes(number, "solver").size() == 1);
}

TEST_CASE("ssh cluster: watch reaches the node that torchrun's arguments name") {
  const std::string python = SOURCE_DIRECTORY "/build/pytorch/bin/python";
  if (!std::filesystem::exists(python))
    skip_test("needs build/pytorch, which scripts/test creates with micromamba");
  const SshCluster cluster(1);
  const StringList torchrun{
      python, "-m", "torch.distributed.run", "--nnodes", "2", "--master_addr", "zanzibar1", "--no-python"};
  const std::string program = create_sleep_program("solver");
  const ChildProcess first_node(cluster.wrap_command(StringList{"ssh", "zanzibar1"} + torchrun +
                                                     StringList{"--node-rank=0", program, "1000"}));
  const ChildProcess second_node(
      cluster.wrap_command(torchrun + StringList{"--node-rank=1", program, "1000"}));
  wait_until([&] { return !cluster.find_processes(1, "solver").empty(); }, 300s);
  wait_for_local_process(second_node, "solver");
  const json result =
      cluster.run_hangtrap({"watch", second_node.get_pid_string(), "--json", "--stall", "1s"}).parse_json();
  CHECK(get_nodes_by_rank(result) == NodesByRank{{0, "zanzibar1"}, {1, "zanzibar0"}});
  for (const pid_t rank : os::list_descendants(second_node.get_pid())) ::kill(rank, SIGKILL);
}

TEST_CASE("ssh cluster: an invalid --hosts is an error, and starts nothing") {
  write_file("nodes", "n1\n");
  write_file("two-columns", "n1\n10.0.0.2 n2\n");
  write_file("comments", "# none\n");
  for (const auto& [value, expected_error] :
       {std::pair("-oProxyCommand=id", "'-oProxyCommand=id' is not a host name"),
        {"n1;id", "'n1;id' is not a host name"},
        {"n[4-1]", "is not a range of hosts"},
        {"nodes", "write './nodes' for the file"},
        {"./missing", "./missing"},
        {"./two-columns", "line 2: 'n2' is not a slot count"},
        {"./comments", "names no host"}}) {
    const ProcessResult result =
        run_hangtrap({"run", std::string("--hosts=") + value, "--", "touch", "started"});
    CHECK(result.exit_status == 2);
    CHECK_THAT(result.err, Contains("--hosts: ") && Contains(expected_error));
  }
  CHECK_FALSE(std::filesystem::exists("started"));
}

}  // namespace
}  // namespace hangtrap::test
