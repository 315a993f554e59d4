#include "tests/support/recording.hpp"

namespace hangtrap::test {
namespace {

StringList make_stream_launcher(const StringList& variables = {}) {
  return StringList{"env", "LD_LIBRARY_PATH=" + doubles_directory + "cuda"} + variables +
         StringList{hangtrap_program};
}

json record_queue_run(const StringList& command, const StringList& launcher = make_stream_launcher()) {
  return run_test_campaign(launcher, StringList{"--record", "--runs", "1", "--stall", "3s", "--"} + command);
}

json read_run_file(const std::string& suffix) {
  return json::parse(read_file_or_empty("night/runs/1-000001" + suffix));
}

/// Returns the queues in the snapshot of a run that must hang.
json record_hung_queues(const StringList& command, const StringList& launcher = make_stream_launcher()) {
  const json result = record_queue_run(command, launcher);
  INFO(result.dump());
  REQUIRE(result["outcomes"]["hang"] == 1);
  return read_run_file(".json").at("queues");
}

json select_commands(const json& queue, const std::string& state) {
  json commands = json::array();
  for (const json& command : queue.value("commands", json::array())) {
    if (command.value("state", "unknown") == state) commands.push_back(command);
  }
  return commands;
}

/// Checks that `site` is the line of `file` that has the comment `label`.
void check_source_site(const json& site, const std::string& file, const std::string& label) {
  CHECK_THAT(site.at("file"), Catch::EndsWith(file));
  CHECK(site.at("line") ==
        std::stoi(run_shell("grep -n '" + label + "$' " SOURCE_DIRECTORY "/tests/programs/" + file)));
}

TEST_CASE("queues: a stuck CUDA kernel is named, with its shape and site") {
  const json queues = record_hung_queues({GENERATE("cuda_streams", "cuda_streams-lookup"), "stuck"});
  INFO(queues.dump());
  REQUIRE(queues.size() == 1);
  const json& queue = queues[0];
  CHECK(queue.at("api") == "CUDA");
  CHECK(queue.at("device") == 1);
  CHECK(queue.at("submitted") == 600);
  CHECK(queue.at("completed") == 212);
  CHECK(queue.at("kernel") == "endless(float*)");
  CHECK_FALSE(queue.value("is_advancing", false));
  CHECK(queue.at("waiting_threads") == json::array({queue.at("pid")}));
  const json command = select_commands(queue, "running").at(0);
  CHECK(command.at("grid") == json{8, 2, 1});
  CHECK(command.at("block") == json{128, 1, 1});
  check_source_site(command.at("launch_site"), "cuda_streams.c", "stuck launch");
}

TEST_CASE("queues: a stuck HIP kernel is named") {
  const json queue = record_hung_queues({"hip_streams", "stuck"}).at(0);
  INFO(queue.dump());
  CHECK(queue.at("api") == "HIP");
  CHECK(queue.at("device") == 1);
  CHECK(queue.at("completed") == 5);
  CHECK(queue.at("kernel") == "endless");
  const json command = select_commands(queue, "running").at(0);
  CHECK(command.at("grid") == json{8, 2, 3});
  CHECK(command.at("block") == json{64, 4, 1});
  check_source_site(command.at("launch_site"), "hip_streams.c", "stuck launch");
}

TEST_CASE("queues: a silent wait for a queue that completes commands is not a hang") {
  const std::string program = GENERATE("cuda_streams", "hip_streams", "opencl_queues", "level_zero_queues");
  const json result =
      record_queue_run({program, "healthy"}, make_level_zero_launcher({"DOUBLE_KERNEL_MILLISECONDS=20"}));
  INFO(program << result.dump());
  CHECK(result["outcomes"]["pass"] == 1);
}

TEST_CASE("queues: a stream that waits for another's event is blocked by it") {
  const json queues = record_hung_queues({"cuda_streams", "event"});
  INFO(queues.dump());
  CHECK(queues.at(0).at("kernel") == "endless");
  const json awaited = select_commands(queues.at(1), "blocked").at(0).at("awaited_events").at(0);
  CHECK(awaited.at("queue_id") == queues[0].at("id"));
  CHECK(awaited.at("command_index") == 0);
  CHECK(select_commands(queues[1], "queued").at(0).at("kernel") == "quick");
  CHECK(queues[1].at("waiting_threads").size() == 1);
}

TEST_CASE(
    "queues: a kernel in the default stream is blocked by a blocking stream, and has a healthy duration") {
  const json queues = record_hung_queues({"cuda_streams", "default-stream"});
  INFO(queues.dump());
  CHECK(select_commands(queues.at(1), "running").at(0).at("kernel") == "endless");
  const json blocked = select_commands(queues[0], "blocked").at(0);
  CHECK(blocked.at("kernel") == "slow");
  CHECK(blocked.at("awaited_events").at(0).at("queue_id") == queues[1].at("id"));
  CHECK(queues[0].at("healthy_duration") > 0);
  CHECK(queues[0].at("healthy_duration") < queues[1].at("duration"));
}

TEST_CASE("queues: no kernel is named unless it is known to be incomplete") {
  // No marker may separate a dependent launch from the kernel before it, and none follows an unawaited one.
  const auto [mode, candidate_count] = GENERATE(std::pair("dependent", 2U), std::pair("idle", 1U));
  const json queue = record_hung_queues({"cuda_streams", mode}).at(0);
  INFO(queue.dump());
  CHECK_FALSE(queue.contains("kernel"));
  CHECK(select_commands(queue, "unknown").size() == candidate_count);
  CHECK(queue.contains("duration") == (candidate_count == 2));
}

TEST_CASE("queues: captured launches are not commands, and a graph is one") {
  const json queue = record_hung_queues({"cuda_streams", "graph"}).at(0);
  INFO(queue.dump());
  CHECK(queue.at("submitted") == 2);
  CHECK(queue.at("completed") == 1);
  CHECK(queue.at("command") == "graph");
}

TEST_CASE("queues: a thread that polls an event waits for its queue") {
  const json queue = record_hung_queues({"cuda_streams", "poll"}).at(0);
  INFO(queue.dump());
  CHECK(queue.at("kernel") == "endless");
  CHECK(queue.at("waiting_threads").size() == 1);
}

TEST_CASE("queues: a Python launch site is the innermost line outside installed code") {
  const std::string version = GENERATE("3.9", "3.10", "3.11", "3.12", "3.13", "3.14");
  const std::string python = BUILD_DIRECTORY "/pythons/" + version + "/bin/python";
  if (!std::filesystem::exists(python)) skip_test(python + " is not installed");
  const json queue = record_hung_queues({python, SOURCE_DIRECTORY "/tests/programs/cuda_launch.py"}).at(0);
  INFO(version << queue.dump());
  const json site = select_commands(queue, "running").at(0).at("launch_site");
  CHECK(site.at("function") == "run_étape");
  check_source_site(site, "cuda_launch.py", "stuck launch");
}

TEST_CASE("queues: a program without CUDA or HIP does not find their functions") {
  const json result = record_queue_run({"python3", "-c",
                                        "import ctypes; assert not any(hasattr(ctypes.CDLL(None), name) for "
                                        "name in ('cuInit', 'hipMalloc'))"});
  CHECK(result["outcomes"]["pass"] == 1);
}

TEST_CASE("queues: a stuck OpenCL kernel is named, and queries do not displace its launch") {
  const json queue = record_hung_queues({"opencl_queues", "stuck"}).at(0);
  INFO(queue.dump());
  CHECK(queue.at("kernel") == "await_flag");
  CHECK(queue.at("completed") == 1);
  CHECK(queue.contains("healthy_duration"));
  const json command = select_commands(queue, "running").at(0);
  CHECK(command.at("grid") == json{2, 1, 1});
  check_source_site(command.at("launch_site"), "opencl_queues.c", "stuck launch");
  CHECK_THAT(read_run_file(".calls.json").at("timeline").dump(), Contains("clEnqueueNDRangeKernel"));
}

TEST_CASE("queues: an event that the host never sets is marked, with its creation site") {
  const auto [program, mode, source] = GENERATE(table<std::string, std::string, std::string>(
      {{"opencl_queues", "in-order", "opencl_queues.c"},
       {"opencl_queues", "out-of-order", "opencl_queues.c"},
       {"level_zero_queues", "unset-event", "level_zero_queues.cpp"}}));
  const json queue = record_hung_queues({program, mode}, make_level_zero_launcher()).at(0);
  INFO(queue.dump());
  const json event = select_commands(queue, "blocked").at(0).at("awaited_events").at(0);
  CHECK(event.at("is_unset_user_event") == true);
  check_source_site(event.at("creation_site"), source, "unset event");
  CHECK(select_commands(queue, "completed").size() == (mode == "out-of-order" ? 2 : 1));
}

TEST_CASE("queues: a stuck Level Zero kernel is named, and the recorder's thread is not shown") {
  const json queue = record_hung_queues({"level_zero_queues", "healthy"},
                                        make_level_zero_launcher({"DOUBLE_KERNEL_MILLISECONDS=600000"}))
                         .at(0);
  INFO(queue.dump());
  CHECK(queue.at("completed") == 0);
  CHECK(select_commands(queue, "running").at(0).at("block") == json{4, 1, 1});
  CHECK(queue.at("kernel") == "add");
  CHECK_THAT(read_run_file(".json").dump(), !Contains("hangtrap-events"));
}

TEST_CASE("queues: a CUDA recording gives a verified reproducer") {
  if (!std::filesystem::exists("/usr/local/cuda/include/cuda.h")) skip_test("cuda.h is not installed");
  const StringList launcher = make_stream_launcher({"DOUBLE_FAULT=spin"});
  REQUIRE(record_queue_run({"cuda_streams", "second-device"}, launcher)["outcomes"]["hang"] == 1);
  const json result =
      run_process(launcher + StringList{"reproducer", "night", "--json", "--verify", "--runs", "2"})
          .parse_json();
  const std::string source = read_file_or_empty("night/reproducer/reproducer.cpp");
  INFO(result.dump() << source);
  CHECK(result["same"] == 2);
  CHECK_THAT(source, Contains("cuGraphLaunch") && Contains(".entry k0") && !Contains("quick"));
  CHECK_THAT(run_hangtrap({"reproducer", "night", "--real-kernels", "--out", "real"}).err,
             Contains("does not support CUDA"));
}

}  // namespace
}  // namespace hangtrap::test
