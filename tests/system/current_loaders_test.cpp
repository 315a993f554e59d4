#include "tests/support/current_runtimes.hpp"

#include "tests/support/recording.hpp"

namespace hangtrap::test {
namespace {

struct RecordedRuntimeHang {
  std::string details;
  json snapshot;
  std::string recording;
};

RecordedRuntimeHang record_runtime_hang(const StringList& command, const StringList& launcher) {
  const json result = run_recorded_campaign(command, launcher);
  INFO(result.dump() << read_file_or_empty("night/runs/1-000001.log"));
  REQUIRE(result["outcomes"]["hang"] == 1);
  return {get_finding_details(result), json::parse(read_file_or_empty("night/runs/1-000001.json")),
          read_file_or_empty("night/runs/1-000001.recording.json")};
}

/// Checks that the main thread's stack has `function` above main, and that `library` is loaded.
void check_hung_stack(const RecordedRuntimeHang& hang, const std::string& library,
                      const std::string& function) {
  const json& process = hang.snapshot.at("samples").at(0).at("processes").at(0);
  CHECK_THAT(process.at("modules").dump(), Contains(library));
  CHECK_THAT(process.at("frames").dump(), Contains(function) && Contains("\"main\""));
}

StringList make_current_opencl_launcher() {
  return StringList{"env"} + get_current_runtime_variables() + StringList{hangtrap_program};
}

TEST_CASE("current loaders: scenarios pass with and without --record") {
  const StringList options = GENERATE(StringList{}, StringList{"--record"});
  const StringList variables = get_current_runtime_variables();
  for (const auto& [launcher, scenario] :
       {std::pair(make_current_opencl_launcher(), StringList{"opencl-pool", "--set", "size=1m"}),
        std::pair(make_level_zero_launcher(variables), StringList{"ze-build"}),
        std::pair(make_rocr_launcher(variables), StringList{"hsa-pool", "--set", "size=1m"})}) {
    const json result = run_test_campaign(launcher, scenario + options + StringList{"--runs", "1"});
    INFO(result.dump() << read_file_or_empty("night/runs/1-000001.log"));
    CHECK(result["outcomes"]["pass"] == 1);
    if (options.empty()) continue;
    const json calls = json::parse(read_file_or_empty("night/runs/1-000001.calls.json"));
    CHECK(calls["count"] > 5);
    CHECK(calls.value("gaps", json::array()) == json::array());
  }
}

TEST_CASE("current loaders: an OpenCL extension function is recorded and is a command of its queue") {
  const RecordedRuntimeHang hang =
      record_runtime_hang({"opencl_extension_calls"}, make_current_opencl_launcher());
  check_hung_stack(hang, "libpocl.so.2.15", "clFinish");
  CHECK_THAT(hang.details, Contains("has been in clFinish on device 0") && !Contains("Not recorded"));
  CHECK_THAT(hang.recording, Contains(R"("name":"clEnqueueMemcpyINTEL")"));
  const json& queue = hang.snapshot.at("queues").at(0);
  INFO(queue.dump());
  CHECK(queue.at("submitted") == 2);
  CHECK(queue.at("completed") == 1);
  CHECK(queue.at("commands").back().at("state") == "blocked");
}

TEST_CASE("current loaders: a wait for an immediate command list names its kernel") {
  const auto [mode, function] =
      GENERATE(table<std::string, std::string>({{"list", "zeCommandListHostSynchronize"},
                                                {"capture", "zeCommandListHostSynchronize"},
                                                {"device", "zeDeviceSynchronize"}}));
  const RecordedRuntimeHang hang = record_runtime_hang(
      {"level_zero_immediate", mode}, make_level_zero_launcher(get_current_runtime_variables()));
  check_hung_stack(hang, "libze_loader.so.1.33", function);
  CHECK_THAT(hang.details, Contains("has been in " + function + " on device 0") && !Contains("Not recorded"));
  const json& queue = hang.snapshot.at("queues").at(0);
  INFO(mode << queue.dump());
  CHECK(queue.at("submitted") == 4);
  CHECK(queue.at("completed") == 3);
  CHECK(queue.at("kernel") == "add");
  CHECK(queue.at("waiting_threads") == json::array({queue.at("pid")}));
  CHECK(queue.at("commands").back().at("grid") == json{5, 1, 1});
  CHECK(queue.at("commands").back().at("block") == json{4, 2, 1});
}

TEST_CASE("current loaders: a command list that is appended to an immediate one waits for its events") {
  const RecordedRuntimeHang hang = record_runtime_hang(
      {"level_zero_immediate", "regular-list"}, make_level_zero_launcher(get_current_runtime_variables()));
  const json& queue = hang.snapshot.at("queues").at(0);
  INFO(queue.dump());
  CHECK(queue.at("completed") == 3);
  CHECK(queue.at("commands").at(1).at("state") == "blocked");
  CHECK(queue.at("commands").back().at("kernel") == "add");
}

TEST_CASE("current loaders: AMD's extension table is recorded in the layouts of ROCr 5.2 and 6.3") {
  const bool is_current = GENERATE(false, true);
  const RecordedRuntimeHang hang =
      record_runtime_hang({"hsa_extension_calls"},
                          make_rocr_launcher(is_current ? get_current_runtime_variables() : StringList{}));
  check_hung_stack(hang, is_current ? "libhsa-runtime64.so.1.14" : "libhsa-runtime64.so.1.5",
                   "hsa_amd_signal_wait_any");
  CHECK_THAT(hang.details, Contains("has been polling hsa_amd_signal_wait_any") && !Contains("Not recorded"));
  StringList expected{"hsa_amd_signal_create", "hsa_amd_agents_allow_access", "hsa_amd_memory_lock",
                      "hsa_amd_memory_fill",   "hsa_amd_ipc_memory_create",   "hsa_amd_memory_async_copy"};
  if (is_current)
    expected = expected + StringList{"hsa_amd_memory_async_copy_on_engine", "hsa_amd_vmem_unmap"};
  StringList names;
  for (const json recording = json::parse(hang.recording); const json& call : recording.at("calls"))
    names.push_back(call.at("name"));
  CHECK(names == expected + StringList{"hsa_amd_signal_wait_any"});
}

}  // namespace
}  // namespace hangtrap::test
