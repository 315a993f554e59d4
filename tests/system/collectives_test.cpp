#include "capture/collectives/flight_record_parser.hpp"
#include "tests/support/bundles.hpp"
#include "tests/support/doubles.hpp"

namespace hangtrap::test {
namespace {

StringList make_nccl_job_command(const std::string& version, const std::string& mode) {
  return {"python3", SOURCE_DIRECTORY "/tests/doubles/nccl_job.py",
          doubles_directory + "nccl-" + version + "/libnccl.so.2", mode};
}

json attach_to_nccl_job(const std::string& version, const std::string& mode) {
  ChildProcess job(make_nccl_job_command(version, mode));
  job.wait_for_output("ready");
  return run_hangtrap({"attach", job.get_pid_string(), "--json", "--out", "seen"}).parse_json();
}

std::string get_pytorch_interpreter() {
  std::string python = SOURCE_DIRECTORY "/build/pytorch/bin/python";
  if (!std::filesystem::exists(python))
    skip_test("needs build/pytorch, which scripts/test creates with micromamba");
  return python;
}

StringList make_ddp_command(const StringList& arguments) {
  return StringList{"env",
                    "GLOO_SOCKET_IFNAME=lo",
                    "OMP_NUM_THREADS=1",
                    get_pytorch_interpreter(),
                    "-m",
                    "torch.distributed.run",
                    "--rdzv-backend=c10d",
                    "--rdzv-endpoint=127.0.0.1:0",
                    "--local-addr=127.0.0.1",
                    "--nproc-per-node=2",
                    std::string(SOURCE_DIRECTORY) + "/tests/programs/ddp_job.py"} +
         arguments;
}

TEST_CASE("collectives: RAS names the rank that never entered") {
  const json diagnosis = attach_to_nccl_job("2.28.9", "late")["diagnosis"];
  CHECK_THAT(diagnosis["summary"],
             Catch::StartsWith(
                 "rank 2 never entered all_reduce #1,207 (ranks 0,1 wait in it); rank 2 is in read_shard"));
  CHECK(diagnosis["collectives"][0]["source"] == "ras");
  CHECK(diagnosis["wait_for"][0]["to"]["rank"] == 2);
  create_bundle("seen", {"--private"});
  CHECK_THAT(read_bundle_file("README.txt"), Contains("rank 2 never entered all_reduce #1,207"));
}

TEST_CASE("collectives: RAS is read as text before NCCL 2.28.7") {
  CHECK_THAT(attach_to_nccl_job("2.27.5", "late")["diagnosis"]["summary"],
             Catch::StartsWith("rank 2 never entered all_reduce (ranks 0,1 wait in it)"));
}

TEST_CASE("collectives: RAS is not used unless it is safe and belongs to the job") {
  const auto [version, mode, reason, expected_log] =
      GENERATE(table<std::string, std::string, std::string, std::string>(
          {{"2.26.2", "late", "can crash earlier versions", "SET FORMAT json\n"},
           {"2.28.9", "foreign-listener", "a process outside the job listens", ""},
           {"2.28.9", "silent", "did not reply", "SET FORMAT json\n"},
           {"2.28.9", "foreign-reply", "not the ranks of this job",
            "SET FORMAT json\nTIMEOUT 2\nVERBOSE STATUS\nSET FORMAT json\nTIMEOUT 2\nVERBOSE STATUS\n"}}));
  CAPTURE(version, mode);
  std::filesystem::remove("ras.log");
  std::filesystem::remove_all("seen");
  const json result = attach_to_nccl_job(version, mode);
  CHECK_THAT(result["gaps"].dump(), Contains(reason));
  CHECK(read_file_or_empty("ras.log") == expected_log);
  CHECK_THAT(result["diagnosis"]["summary"],
             Contains("ranks 0,1 wait in cudaStreamSynchronize; rank 2 is in read_shard"));
}

TEST_CASE("collectives: a launcher's ranks get a flight recorder pipe, which is removed") {
  std::filesystem::create_symlink("/usr/bin/env", "torchrun");
  const json result = run_test_campaign(StringList{"--runs", "1", "--stall", "5s", "--", "./torchrun"} +
                                        make_nccl_job_command("2.26.2", "late"));
  const json& finding = result["findings"][0];
  CHECK_THAT(finding["summary"], Contains("rank 2 never entered all_reduce #1,207"));
  CHECK(finding["collectives"][0]["source"] == "flight-recorder");
  const std::string snapshot = read_file_or_empty("night/runs/1-000001.json");
  const size_t start = snapshot.find("/dev/shm/hangtrap-flight-");
  REQUIRE(start != std::string::npos);
  CHECK_FALSE(std::filesystem::exists(snapshot.substr(start, snapshot.find('"', start) - start) + "0.pipe"));
}

TEST_CASE("collectives: the user's flight recorder settings are kept") {
  std::filesystem::create_symlink("/usr/bin/env", "torchrun");
  const auto read_settings = [](const StringList& variables, const std::string& launcher) {
    run_test_campaign(StringList{"env"} + variables + StringList{hangtrap_program},
                      {"--runs", "1", "--", launcher, "sh", "-c", "env | grep ^TORCH_ | sort >settings"});
    return read_file_or_empty("settings");
  };
  CHECK(read_settings({}, "env").empty());
  CHECK(read_settings({"TORCH_FR_BUFFER_SIZE=0"}, "./torchrun") == "TORCH_FR_BUFFER_SIZE=0\n");
  CHECK(read_settings({"TORCH_NCCL_DEBUG_INFO_PIPE_FILE=p"}, "./torchrun") ==
        "TORCH_NCCL_DEBUG_INFO_PIPE_FILE=p\n");
  CHECK_THAT(read_settings({"TORCH_FR_DUMP_TEMP_FILE=d"}, "./torchrun"),
             Contains("PIPE_FILE=/dev/shm/") && !Contains("INFO_TEMP_FILE"));
}

TEST_CASE("collectives: PyTorch's own flight record is read") {
  write_file("record.py",
             "import torch, torch.distributed as dist\n"
             "dist.init_process_group('gloo', store=dist.HashStore(), rank=0, world_size=1)\n"
             "for step in range(300): dist.all_reduce(torch.ones(3, 4))\n"
             "open('record', 'wb').write(torch._C._distributed_c10d._dump_fr_trace())\n");
  run_shell("GLOO_SOCKET_IFNAME=lo " + get_pytorch_interpreter() + " record.py");
  const std::vector operations = capture::parse_flight_record(read_file_or_empty("record"), 0);
  const auto last = std::ranges::find(operations, std::optional<uint64_t>(300), &RankOperation::sequence);
  REQUIRE(last != operations.end());
  CHECK(last->operation == "all_reduce");
  CHECK(last->sizes == std::vector<uint64_t>{3, 4});
  CHECK(last->data_type == "Float");
  CHECK(last->location.value().line == 3);
}

TEST_CASE("collectives: a DDP job's first run shows the rank at fault long before a timeout") {
  const auto [fault, location] = GENERATE(table<std::string, std::string>(
      {{"loader", "rank 1 is in read_shard"}, {"poll", "rank 1 is busy-polling in wait_for_flag"}}));
  ChildProcess campaign(StringList{hangtrap_program, "run", "--runs", "1", "--out", fault, "--"} +
                        make_ddp_command({fault}));
  const std::string expected = "rank 1 never entered DDP's all_reduce (rank 0 waits in it); " + location;
  wait_until(
      [&] { return (campaign.read_stdout() + campaign.read_stderr()).find(expected) != std::string::npos; },
      110s);
  ::kill(campaign.get_pid(), SIGINT);
  CHECK_THAT(campaign.wait_for_exit().out, Contains("Wait-for path: rank 0 in train_model"));
}

TEST_CASE("collectives: a job that gloo's timeout ends has the stacks from before it") {
  const json result =
      run_hangtrap(StringList{"run", "--runs", "1", "--json", "--"} + make_ddp_command({"event", "20"}))
          .parse_json();
  REQUIRE(result["outcomes"]["hang"] == 1);
  CHECK_THAT(result["findings"][0]["summary"],
             Contains("rank 1 never entered DDP's all_reduce") && Contains("wait_for_event"));
}

}  // namespace
}  // namespace hangtrap::test
