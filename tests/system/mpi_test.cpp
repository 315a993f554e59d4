#include "analysis/regex.hpp"
#include "os/process/process_tree.hpp"
#include "tests/support/bundles.hpp"
#include "tests/support/doubles.hpp"

namespace hangtrap::test {
namespace {

StringList make_open_mpi_command(int rank_count, const StringList& arguments) {
  if (!std::filesystem::exists(program_directory + "ranks-ompi-c")) skip_test("Open MPI is not installed");
  return StringList{"mpirun.openmpi",
                    "--allow-run-as-root",
                    "--oversubscribe",
                    "--mca",
                    "btl",
                    "self,vader",
                    "--mca",
                    "pml",
                    "ob1",
                    "--mca",
                    "oob_tcp_if_include",
                    "lo",
                    "-n",
                    std::to_string(rank_count),
                    "ranks-ompi-c"} +
         arguments;
}

std::string get_attach_summary(const StringList& launch_command) {
  ChildProcess launcher(launch_command);
  launcher.wait_for_output("ready");
  // On a loaded machine, some ranks may not have entered their blocking calls yet.
  const int rank_count = std::stoi(*(std::ranges::find(launch_command, "-n") + 1));
  wait_until([&] {
    return std::ranges::count_if(os::list_descendants(launcher.get_pid()), [](pid_t descendant) {
             static const analysis::Regex wait_call_pattern(
                 R"(Allreduce|MPI_Recv|clFinish|\bsleep\b|__sleep)");
             return wait_call_pattern.is_found_in(
                 run_hangtrap({"stacks", "--names-only", std::to_string(descendant)}).out);
           }) >= rank_count;
  });
  std::filesystem::remove_all("seen");
  const json attach_result =
      run_hangtrap({"attach", launcher.get_pid_string(), "--json", "--out", "seen"}).parse_json();
  ::kill(launcher.get_pid(), SIGTERM);
  launcher.wait_for_exit();
  return attach_result["diagnosis"]["summary"];
}

TEST_CASE("mpi: the rank that waits for its GPU is the root cause") {
  const json result = run_test_campaign(StringList{"--runs", "1", "--stall", "15s", "--"} +
                                        make_open_mpi_command(8, {"gpu", "3"}));
  REQUIRE(result["outcomes"]["hang"] == 1);
  CHECK_THAT(
      result["findings"][0]["summary"],
      Catch::StartsWith("ranks 0-2,4-7 wait in MPI_Allreduce; rank 3 is in clFinish: blocked in libpocl"));
  CHECK_THAT(run_hangtrap({"report", "night"}).out,
             Contains("main (ranks-ompi-c)  [ranks 0-7]") && Contains("MPI_Allreduce (libmpi.so") &&
                 Contains("[ranks 0-2,4-7]") && Contains("\"ranks-ompi-c\", rank 3"));
  const json snapshot = json::parse(read_file_or_empty("night/runs/1-000001.json"));
  for (const json& process : snapshot["samples"][0]["processes"]) CHECK_FALSE(is_alive(process["pid"]));
  const std::string bundle_text = create_bundle("night", {"--private"});
  CHECK_THAT(read_bundle_file("README.txt"),
             Contains("ranks 0-2,4-7 wait in MPI_Allreduce; rank 3 is in clFinish"));
  CHECK(find_leaks("wait_for_the_gpu", bundle_text) == no_leaks);
  CHECK(find_leaks("ranks-ompi", bundle_text) == no_leaks);
}

TEST_CASE("mpi: attach identifies the outlier rank at any index") {
  CHECK_THAT(get_attach_summary(make_open_mpi_command(4, {"sleep", "0"})),
             Contains("ranks 1-3 wait in MPI_Allreduce; rank 0 is in main: sleeping"));
  CHECK_THAT(get_attach_summary(make_open_mpi_command(4, {"receive", "2"})),
             Contains("ranks 0,1,3 wait in MPI_Allreduce; rank 2 waits in MPI_Recv"));
}

TEST_CASE("mpi: MPICH ranks are recognised") {
  if (!std::filesystem::exists(program_directory + "ranks-mpich")) skip_test("MPICH is not installed");
  CHECK_THAT(get_attach_summary({"env", "UCX_TLS=self,sm", "mpirun.mpich", "-launcher", "fork", "-hosts",
                                 "localhost", "-n", "3", "ranks-mpich", "gpu", "1"}),
             Contains("ranks 0,2 wait in MPI_Allreduce; rank 1 is in clFinish"));
}

TEST_CASE("mpi: a job in which one rank computes is not terminated") {
  write_file("soon.toml", "[limits]\nnothing_learned = '4s'\n");
  const json result = run_test_campaign(StringList{"--runs", "1", "--rules", "soon.toml", "--"} +
                                        make_open_mpi_command(2, {"compute", "1"}));
  CHECK(result["outcomes"]["pass"] == 1);
}

TEST_CASE("mpi: watch waits on a launcher whose ranks have torchrun's variables") {
  write_file("launch.sh",
             "for rank in 0 1 2; do RANK=$rank LOCAL_RANK=$rank WORLD_SIZE=4 sh -c 'if [ $RANK = 1 ]; then "
             "exec empty_pipe; else exec sleep 1000; fi' & done; wait");
  const ChildProcess launcher({"sh", "launch.sh"});
  const json attach_result =
      run_hangtrap({"watch", launcher.get_pid_string(), "--json", "--stall", "2s"}).parse_json();
  CHECK_THAT(attach_result["diagnosis"]["summary"],
             Contains("rank 3 has exited or was not seen; ranks 0,2 are ") && Contains("; rank 1 is in "));
  CHECK(std::ranges::count_if(attach_result["processes"],
                              [](const json& process) { return process.contains("rank"); }) == 3);
}

}  // namespace
}  // namespace hangtrap::test
