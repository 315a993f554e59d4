#include <boost/algorithm/string/split.hpp>

#include "capture/process/rank_variables.hpp"
#include "harness/launchers/ssh/launch_command.hpp"
#include "harness/launchers/ssh/node_messages.hpp"
#include "harness/launchers/ssh/selected_processes.hpp"
#include "os/process/procfs.hpp"
#include "os/process/tcp_sockets.hpp"
#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

namespace ssh = harness::ssh;

StringList find_command_hosts(const std::string& line, const StringList& environment = {}) {
  StringList arguments;
  boost::split(arguments, line, [](char character) { return character == ' '; });
  return ssh::find_launch_hosts({arguments, environment, "."}).hosts;
}

TEST_CASE("host discovery: host files in the formats of launchers and editors") {
  CHECK(
      ssh::parse_host_file("\xef\xbb\xbf# gpu nodes\r\n\r\n  a slots=4 max_slots = 8\r\nb:2 # spare\r\nA\r\n"
                           "c:4:ifhn=c-ib\r\nd\t16\r\ne username=al\r\nf,g\r\n^g\r\nrank 3=h slot=0:1\r\n"
                           "fd00::1\r\n[fd00::2]:4\r\n10.0.0.3:2") ==
      StringList{"a", "b", "c", "d", "al@e", "f", "h", "fd00::1", "fd00::2", "10.0.0.3"});
  CHECK(ssh::parse_host_file("a\rb\r") == StringList{"a", "b"});
  CHECK(ssh::parse_host_list("n[08-10,3]-ib:2, r[1-2]c[1-2]\nal@x,") ==
        StringList{"n08-ib", "n09-ib", "n10-ib", "n3-ib", "r1c1", "r1c2", "r2c1", "r2c2", "al@x"});
  CHECK_THROWS_WITH(ssh::parse_host_file(std::string("\xff\xfe"
                                                     "n\0",
                                                     4)),
                    Contains("UTF-16"));
  CHECK_THROWS_WITH(ssh::parse_host_list("n[1-4000000000]"), Contains("more than 16384 hosts"));
  for (const char* entry : {"-n", "-l@n", "al@-n", "$(id)", "`id`", "a|b", "a'b", "a%h", "a/b", "n[1", "n[]",
                            "n[1-]", "4", "a:b"})
    CHECK_THROWS_WITH(ssh::parse_host_list(entry), Contains("is not a"));
}

TEST_CASE("host discovery: mpirun's own options name hosts, and its program's do not") {
  write_file("file", "f1\nf2\n");
  const StringList file_hosts{"f1", "f2"};
  CHECK(find_command_hosts(
            "/opt/bin/mpirun -np 4 --map-by ppr:2:node -x A=1 --mca btl tcp -H a:2,b:2 app --host db") ==
        StringList{"a", "b"});
  CHECK(find_command_hosts("mpiexec -n 1 -host a app -f x : -n 1 -host b app") == StringList{"a", "b"});
  CHECK(find_command_hosts("mpiexec.hydra -genv f 1 -env B=2 -ppn 2 -f file app") == file_hosts);
  CHECK(find_command_hosts("/bin/sh /opt/bin/mpirun --machinefile=file app") == file_hosts);
  CHECK(find_command_hosts("mpirun --mca orte_default_hostfile file app") == file_hosts);
  CHECK(find_command_hosts("mpiexec app", {"HYDRA_HOST_FILE=file"}) == file_hosts);
  CHECK(find_command_hosts("mpirun --hostfile file --host f2 app") == StringList{"f2"});
  CHECK(find_command_hosts("mpirun --host +n1 app", {"PBS_NODEFILE=file"}) == file_hosts);
  for (const char* line :
       {"mpirun --oversubscribe app --host db", "mpirun --new-option app --hostfile file",
        "mpiexec -launcher fork -hosts a,b app", "app --host db", "vi mpirun --host db", "ssh db"})
    CHECK(find_command_hosts(line).empty());
  CHECK_THROWS_WITH(find_command_hosts("mpirun --hostfile missing app"), Contains("missing"));
}

TEST_CASE("host discovery: torchrun names its rendezvous node only in a multi-node job") {
  CHECK(find_command_hosts(
            "python3 /bin/torchrun --nnodes=2 --rdzv_backend c10d --rdzv-endpoint a:29400 t.py") ==
        StringList{"a"});
  CHECK(find_command_hosts("python -u -m torch.distributed.run --master-addr a -m t --master-addr db",
                           {"PET_NNODES=1:4"}) == StringList{"a"});
  CHECK(find_command_hosts("torchrun --nnodes 2 --master-addr a t.py", {"LSB_HOSTS=x x y"}) ==
        StringList{"x", "y"});
  CHECK(find_command_hosts("torchrun --master-addr a t.py --nnodes 2", {"LSB_HOSTS=x y"}).empty());
  CHECK(
      find_command_hosts("torchrun --nnodes 2 --rdzv-backend etcd-v2 --rdzv-endpoint db:2379 t.py").empty());
}

TEST_CASE("host discovery: ranks under PALS, Flux and LSF") {
  const auto parse_rank = [](const StringList& environment) {
    const capture::RankInfo rank = capture::parse_rank_variables(environment).value();
    return std::pair(rank.rank, rank.count.value_or(0));
  };
  CHECK(parse_rank({"PALS_RANKID=5", "PMIX_RANK=5", "PMI_SIZE=8"}) == std::pair(5U, 8U));
  CHECK(parse_rank({"FLUX_TASK_RANK=5", "FLUX_JOB_SIZE=8", "SLURM_PROCID=0", "SLURM_STEP_ID=0"}) ==
        std::pair(5U, 8U));
  CHECK(parse_rank({"JSM_NAMESPACE_RANK=5", "JSM_NAMESPACE_SIZE=8", "LSF_PM_TASKID=1"}) == std::pair(5U, 8U));
  CHECK(parse_rank({"LSF_PM_TASKID=6"}) == std::pair(5U, 0U));
  CHECK_FALSE(capture::parse_rank_variables({"LSF_PM_TASKID=0"}));
}

TEST_CASE("host discovery: a process that is older than the job is not the job's") {
  const std::string variable = "SSH_CONNECTION=test-" + std::to_string(::getpid());
  // A node helper never selects its own descendants, so this process is started by one that exits.
  const pid_t pid = std::stoi(run_shell(variable + " sleep 60 >/dev/null 2>&1 & echo $!"));
  harness::ProcessSelection selection{{{{variable}, "", true}}, os::get_time_since_boot()};
  wait_until([&] { return ssh::select_processes(selection).pids == std::vector{pid}; });
  *selection.start_time += 1h;
  CHECK(ssh::select_processes(selection).pids.empty());
  CHECK(ssh::terminate_selected_processes(selection, {}, 0s, make_deadline(30s)));
  CHECK(is_alive(pid));
  CHECK(ssh::terminate_selected_processes(selection, {{pid, os::read_stat(pid).value().start_ticks}}, 0s,
                                          make_deadline(30s)));
  CHECK_FALSE(is_alive(pid));
}

TEST_CASE("host discovery: a response that is cut off keeps its whole files, and cannot name other paths") {
  const std::string bytes =
      ssh::encode_response({.files = {{"node.json", "{}"}, {"dumps/0a.txt", std::string(100, 'x')}}});
  CHECK(ssh::decode_response("Welcome\n" + bytes + "Goodbye\n").files.size() == 2);
  const ssh::NodeResponse truncated = ssh::decode_response(bytes.substr(0, bytes.size() - 50));
  CHECK_FALSE(truncated.is_complete);
  CHECK(truncated.files.size() == 1);
  CHECK_THROWS_WITH(ssh::decode_response(ssh::encode_response({.files = {{"dumps/../../a.txt", ""}}})),
                    Contains("unexpected file"));
  CHECK_THROWS_AS(ssh::decode_response("hangtrap node message 0.0.0\nend 0\n"), ssh::VersionMismatchError);
  const std::string request = ssh::encode_request({.selection = {{{{"A=1", "B=2"}}}}});
  CHECK_THROWS_WITH(ssh::decode_request(request.substr(0, request.find("B=2"))), Contains("incomplete"));
}

TEST_CASE("host discovery: the endpoints of TCP sockets") {
  const auto sockets = os::parse_tcp_sockets(
      "  sl  local_address rem_address   st\n"
      "   0: 0100000A:C350 0200000A:0016 01 00000000:00000000 02:000A 00000000  1000        0 4711 2\n"
      "   1: 000000FD000000000000000001000000:0016 00000000000000000000000000000000:0000 0A 0:0 0:0 0 0 0 12 "
      "1\n");
  REQUIRE(sockets.size() == 2);
  CHECK((sockets[0].local.address == "10.0.0.1" && sockets[0].local.port == 50000));
  CHECK((sockets[0].remote.address == "10.0.0.2" && sockets[0].descriptor_target == "socket:[4711]"));
  CHECK((sockets[1].local.address == "fd00::1" && sockets[1].is_listening));
}

}  // namespace
}  // namespace hangtrap::test
