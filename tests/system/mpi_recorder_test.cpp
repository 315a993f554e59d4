#include <fmt/format.h>

#include <set>

#include "tests/support/current_runtimes.hpp"
#include "tests/support/doubles.hpp"
#include "tests/support/slurm_cluster.hpp"

namespace hangtrap::test {
namespace {

const std::string mpi_program_directory = program_directory + "mpi/";
const StringList open_mpi_environment{"env",
                                      "OMPI_ALLOW_RUN_AS_ROOT=1",
                                      "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
                                      "OMPI_MCA_pml=ob1",
                                      "OMPI_MCA_btl=self,tcp",
                                      "OMPI_MCA_btl_tcp_if_include=lo",
                                      "OMPI_MCA_oob_tcp_if_include=lo",
                                      "OMPI_MCA_mpi_yield_when_idle=1"};

std::string get_mpi_program(const std::string& name, const std::string& mpi) {
  if (!std::filesystem::exists("/usr/bin/mpicc." + mpi)) skip_test(mpi + " is not installed");
  return mpi_program_directory + name + '-' + mpi;
}

StringList make_mpirun_command(const std::string& mpi, const StringList& command) {
  if (mpi == "openmpi")
    return open_mpi_environment + StringList{"mpirun.openmpi", "--oversubscribe", "-n", "4"} + command;
  return StringList{"env",    "UCX_TLS=self,sm", "mpirun.mpich", "-launcher", "fork",
                    "-hosts", "localhost",       "-n",           "4"} +
         command;
}

StringList make_case_command(const std::string& mpi, const std::string& name) {
  return make_mpirun_command(mpi, {get_mpi_program("cases", mpi), name});
}

/// Formats an operation as "RANK OPERATION [#SEQUENCE] [peer P] [tag T] [COUNT TYPE] STATE".
std::string format_rank_operation(const json& operation) {
  std::string text = fmt::format("{} {}", operation.value("rank", 0), operation.value("operation", ""));
  if (operation.value("role", "collective") == "collective") text += " #" + operation["sequence"].dump();
  for (const char* key : {"peer", "tag"}) {
    if (operation.contains(key)) text += fmt::format(" {} {}", key, operation[key].dump());
  }
  if (!operation.value("sizes", json::array()).empty())
    text += fmt::format(" {} {}", operation["sizes"][0].dump(), operation.value("data_type", ""));
  return text + ' ' + (operation.contains("thread") ? "awaited" : operation.value("state", "pending"));
}

struct RecordedHang {
  std::string summary;
  json snapshot;
  std::map<std::string, json> operations;
  std::set<std::string> awaited;
};

/// `launcher` ends with hangtrap's path.
RecordedHang record_mpi_hang(const StringList& command, const StringList& launcher = {hangtrap_program},
                             const StringList& options = {}) {
  // A loaded machine can need longer than the stall timeout to start the ranks, so start-up sends heartbeats.
  const char* script =
      R"((for i in $(seq 240); do grep -qs ready output && break; echo start >$HANGTRAP_HEARTBEAT; sleep 0.5; done) & exec "$@" >output)";
  std::filesystem::remove("output");
  const json result = run_test_campaign(
      launcher, options +
                    StringList{"--record", "--runs", "1", "--stall", "3s", "--", "sh", "-c", script, "sh"} +
                    command);
  INFO(result.dump());
  REQUIRE(result["outcomes"]["hang"] == 1);
  RecordedHang hang{result["findings"][0]["summary"],
                    json::parse(read_file_or_empty("night/runs/1-000001.json"))};
  UNSCOPED_INFO(hang.summary);
  json operations = json::array();
  if (hang.snapshot.value("nodes", json::array()).empty())
    operations = hang.snapshot.value("rank_operations", operations);
  for (const json& node : hang.snapshot.value("nodes", json::array())) {
    for (const json& operation : node.value("rank_operations", json::array()))
      operations.push_back(operation);
  }
  for (const json& operation : operations) {
    hang.operations[format_rank_operation(operation)] = operation;
    if (operation.contains("thread")) hang.awaited.insert(format_rank_operation(operation));
  }
  return hang;
}

using OperationSet = std::set<std::string>;

void check_tag_mismatch(const RecordedHang& hang) {
  CHECK_THAT(hang.summary, Contains("rank 2 waits for rank 1, tag 8; rank 1 sent tag 7"));
  CHECK(hang.awaited == OperationSet{"0 MPI_Barrier #1 awaited", "1 MPI_Barrier #1 awaited",
                                     "2 MPI_Recv peer 1 tag 8 1 MPI_INT awaited",
                                     "3 MPI_Barrier #1 awaited"});
  CHECK(hang.operations.contains("1 MPI_Send peer 2 tag 7 1 MPI_INT completed"));
}

void check_halo_exchange(const RecordedHang& hang) {
  CHECK_THAT(hang.summary, Contains("for rank 3") && Contains("read_input") && !Contains("sent tag"));
  CHECK(hang.awaited == OperationSet{"0 MPI_Recv_init peer 3 tag 1 1 MPI_INT awaited",
                                     "1 MPI_Recv_init peer 0 tag 1 1 MPI_INT awaited",
                                     "1 MPI_Recv_init peer 2 tag 2 1 MPI_INT awaited",
                                     "2 MPI_Recv_init peer 3 tag 2 1 MPI_INT awaited"});
}

TEST_CASE("mpi recorder: a tag mismatch has both tags") {
  const std::string mpi = GENERATE("openmpi", "mpich");
  const RecordedHang hang = record_mpi_hang(make_case_command(mpi, "tags"));
  check_tag_mismatch(hang);
}

TEST_CASE("mpi recorder: Open MPI 5 is recorded") {
  // It has the ABI of Open MPI 4, which the program was built with.
  const std::string prefix = get_runtime_prefix("openmpi");
  // Its launcher uses the loopback interface only if there is no other.
  const StringList isolated{"bwrap", "--dev-bind", "/", "/", "--unshare-net"};
  if (!std::filesystem::exists("/usr/bin/bwrap") ||
      run_process(isolated + StringList{"true"}).exit_status != 0)
    skip_test("bubblewrap cannot run here");
  const RecordedHang hang =
      record_mpi_hang(open_mpi_environment + StringList{"LD_LIBRARY_PATH=" + prefix + "/lib",
                                                        prefix + "/bin/mpirun", "--oversubscribe", "-n", "4",
                                                        get_mpi_program("cases", "openmpi"), "tags"},
                      isolated + StringList{hangtrap_program});
  CHECK_THAT(hang.snapshot.dump(), Contains("openmpi/lib/libmpi.so.40.40"));
  check_tag_mismatch(hang);
}

TEST_CASE("mpi recorder: ranks without the recorder are a gap") {
  record_mpi_hang(
      make_mpirun_command("mpich", {"env", "-u", "LD_PRELOAD", get_mpi_program("cases", "mpich"), "tags"}));
  CHECK_THAT(run_hangtrap({"report", "night"}).out, Contains("MPI calls: the recorder is not loaded"));
}

TEST_CASE("mpi recorder: all Fortran bindings are recorded") {
  const std::string mpi = GENERATE("openmpi", "mpich");
  const std::string binding = GENERATE("77", "90", "2008");
  CAPTURE(mpi, binding);
  const RecordedHang hang =
      record_mpi_hang(make_mpirun_command(mpi, {get_mpi_program("tags" + binding, mpi)}));
  CHECK_THAT(hang.summary, Contains("rank 2 waits for rank 1, tag 8; rank 1 sent tag 7"));
  const std::string receive = "2 MPI_Irecv peer 1 tag 8 2 MPI_DOUBLE_PRECISION awaited";
  REQUIRE(hang.awaited == OperationSet{"0 MPI_Barrier #2 awaited", "1 MPI_Barrier #2 awaited", receive,
                                       "3 MPI_Barrier #2 awaited"});
  CHECK(hang.operations.at(receive)["group"] != "MPI_COMM_WORLD");
  CHECK(hang.operations.at(receive)["group"] ==
        hang.operations.at("1 MPI_Send peer 2 tag 7 2 MPI_DOUBLE_PRECISION completed")["group"]);
}

TEST_CASE("mpi recorder: mpi4py is recorded") {
  if (run_process({"/usr/bin/python3", "-c", "import mpi4py"}).exit_status != 0)
    skip_test("mpi4py is not installed");
  write_file("tags.py", R"(from mpi4py import MPI
world = MPI.COMM_WORLD
print("ready", flush=True)
if world.rank == 1: world.send("text", 2, tag=7)
if world.rank == 2: world.recv(source=1, tag=8)
world.Barrier()
)");
  const RecordedHang hang = record_mpi_hang(make_mpirun_command("openmpi", {"/usr/bin/python3", "tags.py"}));
  CHECK(hang.awaited == OperationSet{"0 MPI_Barrier #1 awaited", "1 MPI_Barrier #1 awaited",
                                     "2 MPI_Mprobe peer 1 tag 8 awaited", "3 MPI_Barrier #1 awaited"});
}

TEST_CASE("mpi recorder: ranks that wait in a cycle") {
  const std::string mpi = GENERATE("openmpi", "mpich");
  const RecordedHang hang = record_mpi_hang(make_case_command(mpi, "cycle"));
  CHECK_THAT(hang.summary, Contains("deadlock") && Contains("rank 3 waits for rank 0, tag 5"));
  CHECK(hang.awaited.size() == 4);
  CHECK(hang.awaited.contains("3 MPI_Recv peer 0 tag 5 1 MPI_INT awaited"));
}

TEST_CASE("mpi recorder: the cores of the ranks have their calls") {
  record_mpi_hang(make_case_command("openmpi", "cycle"), {hangtrap_program}, {"--save-core"});
  CHECK_THAT(run_shell(hangtrap_program + " attach --out diagnosed --core night/cores/*/*"),
             Contains("deadlock") && Contains("rank 3 waits for rank 0, tag 5"));
}

TEST_CASE("mpi recorder: a rank that misses a collective") {
  const std::string mpi = GENERATE("openmpi", "mpich");
  const RecordedHang hang = record_mpi_hang(make_case_command(mpi, "missing"));
  CHECK_THAT(hang.summary, Contains("rank 3 never entered MPI_Allreduce #7") && Contains("read_input"));
  CHECK(hang.awaited == OperationSet{"0 MPI_Allreduce #7 1 MPI_INT awaited",
                                     "1 MPI_Allreduce #7 1 MPI_INT awaited",
                                     "2 MPI_Allreduce #7 1 MPI_INT awaited"});
  CHECK(hang.operations.contains("3 MPI_Allreduce #6 1 MPI_INT completed"));
}

TEST_CASE("mpi recorder: mismatched collectives") {
  const std::string mpi = GENERATE("openmpi", "mpich");
  const RecordedHang hang = record_mpi_hang(make_case_command(mpi, "mismatch"));
  CHECK_THAT(hang.summary, Contains("rank 1 called MPI_Bcast where ranks 0,2,3 called MPI_Allreduce"));
  CHECK(hang.awaited.contains("1 MPI_Bcast #2 peer 2 3 MPI_DOUBLE awaited"));
  CHECK(hang.awaited.contains("0 MPI_Allreduce #2 1 MPI_INT awaited"));
}

TEST_CASE("mpi recorder: the ranks of a subcommunicator are translated") {
  const std::string mpi = GENERATE("openmpi", "mpich");
  const RecordedHang hang = record_mpi_hang(make_case_command(mpi, "split"));
  CHECK_THAT(hang.summary, Contains("rank 3 is in read_input"));
  CHECK(hang.awaited.contains("1 MPI_Recv peer 3 tag 4 1 MPI_INT awaited"));
  const auto get_half = [&](int rank) {
    return hang.operations.at(fmt::format("{} MPI_Allreduce #1 1 MPI_INT completed", rank));
  };
  CHECK(get_half(1)["group_ranks"] == json{1, 3});
  CHECK(get_half(1)["group"] == get_half(3)["group"]);
  CHECK(get_half(0)["group"] == get_half(2)["group"]);
  CHECK(get_half(0)["group"] != get_half(1)["group"]);
}

TEST_CASE("mpi recorder: both groups of an intercommunicator give it one name") {
  const std::string mpi = GENERATE("openmpi", "mpich");
  const RecordedHang hang = record_mpi_hang(make_case_command(mpi, "bridge"));
  REQUIRE(hang.awaited == OperationSet{"0 MPI_Recv peer 3 tag 4 1 MPI_INT awaited",
                                       "1 MPI_Barrier #1 awaited", "2 MPI_Barrier #1 awaited"});
  CHECK(hang.operations.at("1 MPI_Barrier #1 awaited")["group"] ==
        hang.operations.at("2 MPI_Barrier #1 awaited")["group"]);
}

TEST_CASE("mpi recorder: MPI_Waitall waits only for the messages that were not sent") {
  const std::string mpi = GENERATE("openmpi", "mpich");
  const RecordedHang hang = record_mpi_hang(make_case_command(mpi, "halo"));
  check_halo_exchange(hang);
}

TEST_CASE("mpi recorder: unsuccessful polls are waits") {
  const std::string mpi = GENERATE("openmpi", "mpich");
  CHECK(record_mpi_hang(make_case_command(mpi, "poll")).awaited ==
        OperationSet{"0 MPI_Irecv peer 3 tag 9 1 MPI_INT awaited", "1 MPI_Iprobe tag 6 awaited",
                     "2 MPI_Ibarrier #1 awaited"});
}

TEST_CASE("mpi recorder: completed calls are progress") {
  const std::string mpi = GENERATE("openmpi", "mpich");
  const StringList options =
      StringList{"--runs", "1", "--stall", "6s", "--"} + make_case_command(mpi, "silent");
  CHECK(run_test_campaign(StringList{"--record"} + options)["outcomes"]["pass"] == 1);
  CHECK(run_test_campaign(options)["outcomes"]["hang"] == 1);
}

/// Returns the output of one passing run of `command` under --record.
std::string run_with_mpi_recorder(const StringList& command) {
  const json result = run_test_campaign(StringList{"--record", "--runs", "1", "--stall", "5m", "--", "sh",
                                                   "-c", R"(exec "$@" >output 2>&1)", "sh"} +
                                        command);
  INFO(read_file_or_empty("output"));
  REQUIRE(result["outcomes"]["pass"] == 1);
  return read_file_or_empty("output");
}

TEST_CASE("mpi recorder: results and errors are unchanged") {
  const std::string mpi = GENERATE("openmpi", "mpich");
  CHECK_THAT(run_with_mpi_recorder(make_case_command(mpi, "results")),
             Contains("sum 49990015, cancelled 1, invalid rank 1"));
}

TEST_CASE("mpi recorder: another profiling tool sees each call once") {
  const std::string mpi = GENERATE("openmpi", "mpich");
  const std::string preload = GENERATE("$0:$LD_PRELOAD", "$LD_PRELOAD:$0");
  const std::string script = fmt::format(R"(LD_PRELOAD={} exec "$1" missing 2>tool-$$)", preload);
  run_shell("rm -f tool-*");
  const RecordedHang hang = record_mpi_hang(make_mpirun_command(
      mpi, {"sh", "-c", script, get_mpi_program("libtool", mpi) + ".so", get_mpi_program("cases", mpi)}));
  CHECK(hang.awaited.contains("0 MPI_Allreduce #7 1 MPI_INT awaited"));
  CHECK_THAT(run_shell("cat tool-* | grep -c 'tool: call'"), Catch::StartsWith("27"));
}

TEST_CASE("mpi recorder: programs without a known MPI are unchanged") {
  write_file("stubs.py", R"(import ctypes, sys, time
print("visible", hasattr(ctypes.CDLL(None), "MPI_Barrier"))
print("status", ctypes.CDLL(sys.argv[1]).call_barrier(), "ready", flush=True)
time.sleep(int(sys.argv[2]))
)");
  CHECK(run_with_mpi_recorder({"/usr/bin/python3", "stubs.py", mpi_program_directory + "libserial_mpi.so",
                               "0"}) == "visible False\nstatus 42 ready\n");
  const RecordedHang hang =
      record_mpi_hang({"/usr/bin/python3", "stubs.py", mpi_program_directory + "libunknown_mpi.so", "1000"});
  CHECK_THAT(read_file_or_empty("output"), Contains("status 42"));
  CHECK_THAT(hang.snapshot["gaps"].dump(), Contains("neither Open MPI's nor MPICH's ABI"));
}

TEST_CASE("mpi recorder: ranks on two Slurm nodes") {
  // The nodes share one machine, and PMIx needs a temporary directory for each.
  run_shell("mkdir -p tmp-n1 tmp-n2");
  const SlurmCluster cluster({"TmpFS=" + std::filesystem::absolute("tmp-%n").string()});
  const auto make_command = [](const std::string& name) {
    return open_mpi_environment +
           StringList{"srun",       "--mpi=pmix",          "--nodes=2",
                      "--ntasks=4", "--ntasks-per-node=2", get_mpi_program("cases", "openmpi"),
                      name};
  };
  const StringList launcher = cluster.wrap_command({hangtrap_program});
  SECTION("a tag mismatch") {
    check_tag_mismatch(record_mpi_hang(make_command("tags"), launcher));
  }
  SECTION("a halo exchange") {
    check_halo_exchange(record_mpi_hang(make_command("halo"), launcher));
  }
  SECTION("a silent job") {
    const StringList options =
        StringList{"--record", "--runs", "1", "--stall", "18s", "--"} + make_command("silent");
    const json result = run_test_campaign(launcher, options);
    INFO(result["findings"].dump(1));
    CHECK(result["outcomes"]["pass"] == 1);
  }
  SECTION("mpirun in an allocation") {
    check_tag_mismatch(record_mpi_hang(make_case_command("openmpi", "tags"),
                                       cluster.wrap_command({"salloc", "--nodes=2", "--ntasks=4",
                                                             "--ntasks-per-node=2", hangtrap_program})));
  }
}

/// Melts a Lennard-Jones crystal, and then runs `last_commands`.
StringList make_lammps_command(const std::string& last_commands) {
  if (!std::filesystem::exists("/usr/bin/lmp")) skip_test("LAMMPS is not installed");
  write_file("melt.in", R"(lattice fcc 0.8
region box block 0 6 0 6 0 6
create_box 1 box
create_atoms 1 box
mass 1 1
velocity all create 2 4711 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1 1
fix integration all nve
run 40
)" + last_commands);
  return make_mpirun_command("openmpi", {"/usr/bin/lmp", "-in", "melt.in", "-log", "none"});
}

TEST_CASE("mpi recorder: LAMMPS computes the same trajectory") {
  const StringList command = make_lammps_command(
      "write_dump all custom atoms id x y z vx vy vz modify sort id format float %.17g\n");
  REQUIRE(run_process(command).exit_status == 0);
  const std::string expected_atoms = read_file_or_empty("atoms");
  REQUIRE(std::ranges::count(expected_atoms, '\n') > 864);
  std::filesystem::remove("atoms");
  run_with_mpi_recorder(command);
  CHECK((read_file_or_empty("atoms") == expected_atoms));
}

TEST_CASE("mpi recorder: a stuck rank of LAMMPS is named") {
  // Rank 2 opens its part of the dump, which is a FIFO without a reader.
  run_shell("mkfifo atoms.2");
  const RecordedHang hang =
      record_mpi_hang(make_lammps_command("print ready\nrun 0\nwrite_dump all atom atoms.%\nrun 10\n"));
  CHECK_THAT(hang.summary, Contains("rank 2 never entered MPI_") || Contains("for rank 2"));
  CHECK(hang.awaited.size() == 3);
  CHECK(std::ranges::none_of(hang.awaited, [](const std::string& text) { return text.starts_with("2 "); }));
}

}  // namespace
}  // namespace hangtrap::test
