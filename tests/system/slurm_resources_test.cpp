#include <fmt/format.h>

#include "harness/launchers/slurm/job_gpus.hpp"
#include "tests/support/slurm_cluster.hpp"

namespace hangtrap::test {
namespace {

/// Submits a job of one sleeping task on each node, and returns its id once both run.
std::string start_sleeping_job(const SlurmCluster& cluster, const StringList& options) {
  run_shell("rm -f up-*");
  std::string job = cluster.run_checked(
      StringList{"sbatch", "--parsable", "--nodes=2", "--ntasks-per-node=1", "--output=job.log",
                 "--wrap=srun sh -c 'echo >up-$SLURMD_NODENAME; exec sleep 1000'"} +
      options);
  wait_until([] {
    return read_file_or_empty("up-n1").ends_with('\n') && read_file_or_empty("up-n2").ends_with('\n');
  });
  return job;
}

/// Puts an srun in the working directory that logs its options, and reports `version` unless that is empty.
StringList install_srun_wrapper(const std::string& version) {
  write_file("srun", fmt::format("#!/bin/sh\n[ $1 = --version ] && [ -n '{0}' ] && exec echo 'slurm {0}'\n"
                                 "echo \"$@\" >>srun.log\nexec /usr/bin/srun \"$@\"\n",
                                 version));
  run_shell("chmod +x srun; rm -f srun.log");
  return {"env", "PATH=" + std::filesystem::current_path().string() + ":/usr/bin:/bin"};
}

TEST_CASE("slurm resources: attach reaches every node of a job with GPUs") {
  const SlurmCluster cluster;
  struct GpuRequest {
    StringList options;
    std::string version;
    StringList expected_options;
  };
  for (const GpuRequest& request :
       {GpuRequest{{"--gpus=8"}, "", {"--gres=gpu:4"}}, GpuRequest{{"--gpus=a100:5"}, "", {"--gres=gpu:1"}},
        GpuRequest{{"--gpus=2", "--exclusive"}, "", {"--gres=gpu:"}}, GpuRequest{{"--gres=gpu:2"}, "", {}},
        GpuRequest{{"--gpus=8"}, "21.08.5", {"--gres=none --mem=0"}}}) {
    CAPTURE(request.options, request.version);
    const std::string job = start_sleeping_job(cluster, request.options);
    const json result = json::parse(
        cluster.run_checked(install_srun_wrapper(request.version) +
                            StringList{hangtrap_program, "attach", "--job", job + ".0", "--json"}));
    CHECK(result["processes"].size() == 2);
    for (const std::string& option : request.expected_options)
      CHECK_THAT(read_file_or_empty("srun.log"), Contains(option));
    if (request.expected_options.empty()) CHECK_THAT(read_file_or_empty("srun.log"), !Contains("--gres"));
    cluster.run_checked({"scancel", job});
  }
}

TEST_CASE("slurm resources: a user's step in a hidden partition is captured") {
  const SlurmCluster cluster;
  // No partition is hidden from root.
  run_shell(
      "chmod 777 .; chmod a+rX .slurm .slurm/*.conf .slurm/spool-*; for part in hangtrap hangtrap-keeper "
      "hangtrap-collector "
      "hangtrap-runtimes rules.toml probes; do cp -r " BUILD_DIRECTORY "/$part .; done");
  const ProcessResult result = run_process(
      cluster.wrap_command({"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "./hangtrap",
                            "run", "--json", "--out", "night", "--runs", "1", "--stall", "8s", "--", "srun",
                            "--partition=reserved", "--nodes=2", "sleep", "1000"}));
  CHECK_THAT(result.parse_json()["findings"].at(0)["summary"], Contains("ranks 0,1 are"));
}

TEST_CASE("slurm resources: only the job's own record gives its GPUs") {
  using harness::slurm::parse_min_gpus_per_node;
  const StringList lines{
      "JobId=70 ArrayJobId=7 JobName=a",
      "Nodes=n9 CPU_IDs=0 Mem=0 GRES=gpu:1(IDX:0)",
      "TresPerNode=gres/gpu:1",
      "JobId=7 ArrayJobId=7 JobName=a",
      "Nodes=n[1-2] CPU_IDs=0 Mem=0 GRES=gpu:a100:2(IDX:0,2),gpu:1g.5gb:1(IDX:3),nic:1(IDX:0)",
      "Nodes=n3 CPU_IDs=1 Mem=0 GRES=gpu:4(IDX:0-3)",
      "TresPerJob=gres/gpu:10"};
  CHECK(parse_min_gpus_per_node(lines, "7") == 3U);
  CHECK_FALSE(parse_min_gpus_per_node(lines, "70"));
}

}  // namespace
}  // namespace hangtrap::test
