#include <fmt/format.h>

#include <thread>

#include "tests/support/bundles.hpp"
#include "tests/support/doubles.hpp"
#include "tests/support/slurm_cluster.hpp"

namespace hangtrap::test {
namespace {

/// Rank 3, which is on the second node, waits for its GPU, and the others sleep.
const std::string hanging_step_command =
    R"(srun sh -c 'echo $$ >pid-$SLURM_PROCID; [ $SLURM_PROCID = 3 ] && exec opencl_calls hang; exec sleep 1000')";

std::string start_hanging_job(const SlurmCluster& cluster) {
  std::string job = cluster.submit_job(hanging_step_command);
  wait_until([] {
    return std::ranges::all_of(StringList{"0", "1", "2", "3"}, [](const std::string& rank) {
      return read_file_or_empty("pid-" + rank).ends_with('\n');
    });
  });
  wait_until([] {
    return capture_stacks_json(std::stoi(read_file_or_empty("pid-3")), {"--names-only"})
               .dump()
               .find("\"clFinish\"") != std::string::npos;
  });
  return job;
}

void wait_for_empty_queue(const SlurmCluster& cluster) {
  wait_until([&] { return cluster.run_checked({"squeue", "--noheader"}).empty(); }, 300s);
}

TEST_CASE("slurm: attach captures a job on all its nodes") {
  const SlurmCluster cluster;
  const std::string job = start_hanging_job(cluster);
  const json attach_result =
      json::parse(cluster.run_checked({hangtrap_program, "attach", "--job", job, "--json", "--out", "seen"}));
  CHECK_THAT(attach_result["diagnosis"]["summary"],
             Contains("ranks 0-2 are ") && Contains("rank 3 is in clFinish on node n2"));
  std::map<int, std::string> nodes;
  for (const json& process : attach_result["processes"]) nodes[process.value("rank", -1)] = process["node"];
  CHECK(nodes == std::map<int, std::string>{{-1, "n1"}, {0, "n1"}, {1, "n1"}, {2, "n2"}, {3, "n2"}});
  CHECK(attach_result["nodes"].at(1)["state"]["machine"].contains("kernel"));
  CHECK(get_task_state(std::stoi(read_file_or_empty("pid-3"))) == 'S');
  CHECK_THAT(run_hangtrap({"report", "seen/" + attach_result["nodes"][1]["folder"].get<std::string>()}).out,
             Contains("ranks 0,1 are"));

  create_bundle("seen");
  CHECK_THAT(read_bundle_file("snapshot/ranks.txt"), Contains("Node <host") && !Contains("n2"));
  CHECK_THAT(read_bundle_file("evidence.json"), !Contains("\"n2\"") && !Contains("\"n1\""));
  CHECK_THAT(run_hangtrap({"report", "sent.zip"}).out, Contains("rank 3 is in clFinish on node <host"));

  const json step =
      json::parse(cluster.run_checked({hangtrap_program, "attach", "--job", job + ".0", "--json"}));
  CHECK(step["processes"].size() == 4);
  for (const auto& [id, expected_error] : {std::pair<std::string, const char*>("999", "Invalid job id"),
                                           {"1; ls", "is not a Slurm job"},
                                           {job + ".77", "no running step 77"}})
    CHECK_THAT(
        run_process(cluster.wrap_command({hangtrap_program, "attach", "--job", id, "--out", "not"})).err,
        Contains(expected_error));
  CHECK_FALSE(std::filesystem::exists("not"));
}

TEST_CASE("slurm: an unresponsive node is reported") {
  const int launch_count = GENERATE(64, 1);
  run_shell("rm -rf .slurm pid-*");
  const SlurmCluster cluster;
  const std::string job = start_hanging_job(cluster);
  // With one srun for both nodes, as in a large job, the unresponsive node also fails the other node's first
  // capture.
  write_file("brief.toml", fmt::format("[limits]\nnode = '12s'\nnode_launches = {}\n", launch_count));
  ::kill(cluster.get_second_node_pid(), SIGSTOP);
  const json attach_result = json::parse(
      cluster.run_checked({hangtrap_program, "attach", "--job", job, "--json", "--rules", "brief.toml"}));
  CHECK(attach_result["nodes"].at(0)["ranks"] == json{0, 1});
  CHECK(attach_result["nodes"].at(1)["answered"] == false);
  CHECK_THAT(attach_result["gaps"].dump(), Contains(R"("where":"n2")"));
  CHECK_THAT(attach_result["diagnosis"]["summary"], Contains("ranks 2,3 have exited or were not seen"));
}

TEST_CASE("slurm: a hung step is captured and terminated on its nodes") {
  const bool is_in_an_allocation = GENERATE(true, false);
  run_shell("rm -rf .slurm");
  const SlurmCluster cluster;
  const std::string run_command_line =
      fmt::format("{} run --json --out night --runs 2 --stall 8s -- {} >result.json", hangtrap_program,
                  hanging_step_command);
  run_shell("rm -rf done night");
  // The job keeps running, which proves that hangtrap terminated the tasks.
  is_in_an_allocation
      ? void(cluster.submit_job(run_command_line + "; touch done; sleep 1000"))
      : void(cluster.run_checked({"env", "SLURM_NNODES=2", "SLURM_NTASKS=4", "SLURM_NTASKS_PER_NODE=2", "sh",
                                  "-c", run_command_line + "; touch done"}));
  wait_until([] { return std::filesystem::exists("done"); }, 300s);
  INFO(read_file_or_empty("job.log"));
  const json result = json::parse(read_file_or_empty("result.json"));
  REQUIRE(result["findings"].size() == 1);
  CHECK(result["outcomes"]["hang"] == 2);
  CHECK_THAT(result["findings"][0]["summary"], Contains("rank 3 is in clFinish on node n2"));
  for (const char* rank : {"0", "1", "2", "3"})
    CHECK_FALSE(is_alive(std::stoi(read_file_or_empty(std::string("pid-") + rank))));
}

TEST_CASE("slurm: waiting in the queue is not a hang") {
  const StringList command = GENERATE(StringList{"srun", "true"}, StringList{"salloc", "true"});
  run_shell("rm -rf .slurm night");
  const SlurmCluster cluster;
  const std::string blocking_job =
      cluster.run_checked({"sbatch", "--parsable", "--exclusive", "--nodes=2", "--wrap=sleep 1000"});
  wait_until([&] { return cluster.run_checked({"squeue", "--noheader", "--format=%T"}) == "RUNNING"; });
  ChildProcess campaign_process(cluster.wrap_command(
      StringList{hangtrap_program, "run", "--json", "--out", "night", "--runs", "1", "--stall", "5s", "--"} +
      command));
  wait_until([] { return std::filesystem::exists("night/runs/1-000001.stall-2.json"); });
  cluster.run_checked({"scancel", blocking_job});
  CHECK(campaign_process.wait_for_exit().parse_json()["outcomes"]["pass"] == 1);
}

TEST_CASE("slurm: a hung process outside the step is the finding") {
  const SlurmCluster cluster;
  write_file("both.sh",
             "srun sh -c 'echo on $SLURMD_NODENAME; touch up; exec sleep 1000' & until [ -e up ]; do sleep "
             "0.1; done; exec opencl_calls hang");
  cluster.submit_job(fmt::format("{} run --json --out night --runs 1 --stall 10s -- sh both.sh >result.json",
                                 hangtrap_program));
  wait_for_empty_queue(cluster);
  INFO(read_file_or_empty("job.log"));
  CHECK_THAT(json::parse(read_file_or_empty("result.json"))["findings"].at(0)["summary"],
             Contains("clFinish"));
  create_bundle("night", {"--with-output"});
  CHECK_THAT(read_bundle_file("finding-1/output*"), Contains("on <host") && !Contains("n2"));
}

TEST_CASE("slurm: a dropped controller request is not mistaken for an unkillable step") {
  const SlurmCluster cluster;
  write_file("scontrol", R"(#!/bin/sh
[ -e night/runs/1-000001.json ] && mkdir dropped 2>/dev/null && echo 'Socket timed out on send/recv operation' >&2 && exit 1
exec /usr/bin/scontrol "$@")");
  cluster.submit_job(
      fmt::format("chmod +x scontrol; PATH=$PWD:$PATH {} run --json --out night --runs 1 --stall 5s -- srun "
                  "sleep 1000 >result.json",
                  hangtrap_program));
  wait_for_empty_queue(cluster);
  INFO(read_file_or_empty("job.log"));
  CHECK(std::filesystem::exists("dropped"));
  CHECK(json::parse(read_file_or_empty("result.json"))["stop"] == "done");
}

TEST_CASE("slurm: a node that becomes unresponsive keeps its last snapshot") {
  const SlurmCluster cluster;
  write_file("brief.toml", "[limits]\nnode = '12s'\nlook_by = '5s'\nhealth = '2s'\n");
  cluster.submit_job(fmt::format(
      "{} run --out night --runs 1 --stall 30s --rules brief.toml -- srun sleep 1000", hangtrap_program));
  wait_until([] { return std::filesystem::exists("night/runs/1-000001.stall-1.json"); });
  ::kill(cluster.get_second_node_pid(), SIGSTOP);
  wait_until([] { return std::filesystem::exists("night/runs/1-000001.json"); }, 120s);
  const json node = json::parse(read_file_or_empty("night/runs/1-000001.json"))["nodes"].at(1);
  CHECK(node["silence"] == "the capture timed out");
  CHECK_THAT(run_hangtrap({"report", "night/" + node.at("folder").get<std::string>()}).out,
             Contains("sleep"));
}

TEST_CASE("slurm: waiting for resources of another step is not a hang") {
  const SlurmCluster cluster;
  cluster.submit_job(fmt::format(
      R"(srun sh -c 'touch held; until [ -e night/runs/1-000001.stall-2.json ]; do sleep 0.2; done' &
until [ -e held ]; do sleep 0.1; done
{} run --json --out night --runs 1 --stall 5s -- srun true >result.json)",
      hangtrap_program));
  wait_for_empty_queue(cluster);
  INFO(read_file_or_empty("job.log"));
  CHECK(json::parse(read_file_or_empty("result.json"))["outcomes"]["pass"] == 1);
  CHECK_THAT(read_file_or_empty("night/runs/1-000001.stall-1.json"), Contains("waiting in the queue"));
}

TEST_CASE("slurm: a step that cannot be captured is not terminated at the normal hang timeout") {
  const bool is_controller = GENERATE(true, false);
  run_shell("rm -rf .slurm night at-* go");
  const SlurmCluster cluster({"MessageTimeout=5"});
  write_file("brief.toml", "[limits]\nnode = '4s'\nlook_by = '5s'\nend_at_least = '8s'\nend_times = 1\n");
  write_file("task.sh",
             "[ $HANGTRAP_RUN = 1 ] && exit; echo begun; touch at-$SLURMD_NODENAME; [ $SLURMD_NODENAME = n1 "
             "] && exit\n"
             "exec python3 -c \"import os\nwhile not os.path.exists('go'): sum(range(1000000))\"");
  cluster.submit_job(
      fmt::format("{} run --json --out night --runs 2 --rules brief.toml -- srun --ntasks-per-node=1 "
                  "--ntasks=2 sh task.sh >result.json",
                  hangtrap_program));
  wait_until([] { return std::filesystem::exists("at-n1") && std::filesystem::exists("at-n2"); });
  const pid_t stopped_daemon = is_controller ? cluster.get_controller_pid() : cluster.get_second_node_pid();
  ::kill(stopped_daemon, SIGSTOP);
  // The test needs real time to pass: the hang timeout, and the stall snapshots before and after it.
  std::this_thread::sleep_for(25s);
  const bool was_terminated = std::filesystem::exists("night/runs/1-000002.json");
  ::kill(stopped_daemon, SIGCONT);
  write_file("go", "");
  wait_for_empty_queue(cluster);
  INFO(read_file_or_empty("job.log"));
  CHECK_FALSE(was_terminated);
  CHECK(json::parse(read_file_or_empty("result.json"))["outcomes"]["pass"] == 2);
}

TEST_CASE("slurm: a campaign on two nodes finds the faulty node, and survives a requeue") {
  const SlurmCluster cluster;
  write_file(
      "app.sh",
      R"(if [ $HANGTRAP_RUN = 5 ] && [ ! -e again ]; then touch at-$SLURMD_NODENAME; exec sleep 1000; fi; [ $SLURMD_NODENAME = n1 ])");
  const std::string job = cluster.run_checked(
      {"env", std::string("PATH=/usr/bin:/bin:") + BUILD_DIRECTORY, "RUNS=10", "sbatch", "--parsable",
       "--nodes=2", "--output=job.log", plan_directory + "night.sbatch", "sh", "app.sh"});
  wait_until([] { return std::filesystem::exists("at-n1") && std::filesystem::exists("at-n2"); });
  write_file("again", "");
  cluster.run_checked({"scontrol", "requeue", job});
  wait_until([&] { return cluster.run_checked({"squeue", "--noheader", "--format=%T"}) == "PENDING"; });
  cluster.run_checked({"scontrol", "update", "JobId=" + job, "StartTime=now+3"});
  wait_for_empty_queue(cluster);
  INFO(read_file_or_empty("job.log"));
  const std::string directory = "night-" + job;
  const json result = run_hangtrap({"report", directory, "--json"}).parse_json();
  CHECK(result["outcomes"]["pass"] == 10);
  CHECK(result["outcomes"]["fail"] == 10);
  CHECK(result["outcomes"]["interrupted"] == 2);
  CHECK(result["answers"] == json{"fails only on node n2: 10 of 10 against 0 of 10"});
  CHECK(std::filesystem::exists(directory + "/task-1/journal/2.jsonl"));
  CHECK_THAT(create_bundle(directory), Contains("fails only on node <host") && !Contains("node n2"));
  CHECK_THAT(run_hangtrap({"resume", directory}).err, Contains("srun --ntasks=2"));
  CHECK(run_process(cluster.wrap_command(
                        {"srun", "--nodes=2", hangtrap_program, "resume", directory, "--runs", "12"}))
            .exit_status == 1);
  CHECK(run_hangtrap({"report", directory, "--json"}).parse_json()["outcomes"]["pass"] == 12);
}

}  // namespace
}  // namespace hangtrap::test
