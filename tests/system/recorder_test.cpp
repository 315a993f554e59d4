#include "analysis/diagnosis/signature.hpp"
#include "evidence/gpu_calls.hpp"
#include "evidence/json.hpp"
#include "tests/support/bundles.hpp"
#include "tests/support/recording.hpp"

namespace hangtrap::test {
namespace {

using Catch::Matches;

/// Records `opencl_calls MODE` and returns the calls that follow the program's setup.
std::vector<GpuCall> record_opencl_calls(const std::string& mode) {
  REQUIRE(run_recorded_campaign({"opencl_calls", mode})["findings"].size() == 1);
  auto calls = from_json_text<Recording>(read_file_or_empty("night/runs/1-000001.recording.json")).calls;
  calls.erase(calls.begin(), std::ranges::find(calls, "clSetKernelArg", &GpuCall::name) + 2);
  return calls;
}

/// Returns the `value` argument in hexadecimal, or "none" if the call has no such argument.
std::string get_argument_bytes(const GpuCall& call) {
  const Operand* value = call.find_argument("value");
  return value != nullptr ? std::string(value->bytes) : "none";
}

TEST_CASE("recorder: a finding names the call and its device when a user layer is also loaded") {
  const std::string details =
      get_finding_details(run_recorded_campaign({"zanzibar_builds"}, make_build_fault_launcher()));
  CHECK_THAT(details, Matches(R"(Thread \d+ has been in clBuildProgram on device 1 for [\d.]+ s[\s\S]*)"));
  CHECK_THAT(details, Contains("options=\"-DZANZIBAR_SALT=1515084354"));
  CHECK_THAT(read_file_or_empty("night/report.html"),
             Contains("The last GPU calls of each thread") && Contains("clReleaseContext") &&
                 Contains("has not returned") && Contains("CL_QUEUE_PROFILING_ENABLE"));
  const std::string bundle_text = create_bundle("night");
  CHECK_THAT(read_bundle_file("finding-1/calls.txt"),
             Contains("-DD1=1 -DD2=1 -cl-mad-enable") && Contains("zanzibar_solve"));
  for (const char* secret : {"1515084354", "425a4e5a", "zanzibar_salt", "zanzibar_data", "7a616e7a"})
    CHECK(find_leaks(secret, bundle_text) == no_leaks);
  CHECK(find_leaks("zanzibar", create_bundle("night", {"--private"})) == no_leaks);
  CHECK_THAT(read_bundle_file("finding-1/calls.txt"), Contains("clBuildProgram(program "));
  CHECK_THAT(read_bundle_file("finding-1/stacks.txt"), Contains("hangtrap::probes::CallWrapper"));
  CHECK_THAT(run_hangtrap({"report", "sent.zip"}).out, Contains("has been in clBuildProgram on device 1"));
}

TEST_CASE("recorder: recording adds only the kernel's suffix to a hang's signature") {
  const json unrecorded = run_test_campaign({"--runs", "1", "--stall", "5s", "--", "opencl_calls", "hang"});
  CHECK_THAT(unrecorded["next"].dump(), Contains("--record"));
  const std::string expected = unrecorded["findings"].at(0)["signature"];
  const std::string recorded = run_recorded_campaign({"opencl_calls", "hang"})["findings"].at(0)["signature"];
  CHECK_THAT(recorded, Catch::StartsWith(expected + '-'));
  CHECK(analysis::is_same_signature(recorded, expected));
  CHECK_FALSE(
      analysis::is_same_signature(recorded, analysis::append_kernel_suffix(expected, "another_kernel")));
}

TEST_CASE("recorder: completed calls are progress") {
  CHECK(run_recorded_campaign({"opencl_calls", "busy"})["outcomes"]["pass"] == 1);
  CHECK(run_test_campaign(
            {"--runs", "1", "--stall", "5s", "--", "opencl_calls", "busy"})["outcomes"]["hang"] == 1);
}

TEST_CASE("recorder: polling is not progress") {
  const json result = run_recorded_campaign({"opencl_calls", "poll"});
  CHECK(result["outcomes"]["hang"] == 1);
  CHECK_THAT(get_finding_details(result),
             Contains("has been polling clGetEventInfo on device 0") && Contains("waits=event 1"));
}

TEST_CASE("recorder: a thread that repeats queries does not hide a hang") {
  const json result =
      run_recorded_campaign({"opencl_calls", "monitored"}, {hangtrap_program}, {"--timeout", "60s"});
  CHECK(result["outcomes"]["hang"] == 1);
  CHECK_THAT(get_finding_details(result), Contains("has been in clFinish on device 0"));
}

TEST_CASE("recorder: calls are preserved after a crash, a kill and a failure") {
  CHECK_THAT(get_finding_details(run_recorded_campaign({"opencl_calls", "crash"})),
             Contains("was in clGetDeviceInfo"));
  CHECK_THAT(get_finding_details(run_recorded_campaign({"opencl_calls", "kill"})),
             Contains("the last was clEnqueueNDRangeKernel of count on device 0") &&
                 Contains("Live: 1 allocation, 1 MiB in total"));
  CHECK_THAT(get_finding_details(run_recorded_campaign({"opencl_calls", "fail"})),
             Contains("clEnqueueCopyBuffer returned CL_MEM_COPY_OVERLAP (1 time)"));
}

TEST_CASE("recorder: a forked child has its own thread buffer") {
  const json result = run_recorded_campaign({"opencl_calls", "fork"});
  CHECK_THAT(get_finding_details(result), Contains("has been in clFinish on device 0"));
  const json timeline = result["findings"][0]["calls"]["timeline"];
  CHECK(timeline.front()["pid"] != timeline.back()["pid"]);
}

TEST_CASE("recorder: a child inherits all layers") {
  run_recorded_campaign({"opencl_calls", "layers"}, make_build_fault_launcher());
  CHECK_THAT(read_file_or_empty("night/runs/1-000001.log"),
             Contains("libamdocl-double.so:") && Contains("libhangtrap-opencl.so"));
}

TEST_CASE("recorder: a pNext chain is decoded when the program loads the loader with dlopen") {
  write_file("large-allocations", "xx");
  write_file("brief.toml", "[limits]\nhealth = '1s'\n");
  const std::string details = get_finding_details(run_recorded_campaign(
      {"zanzibar_pool", "odd"}, make_level_zero_launcher({"DOUBLE_FAULT=wedge", "DOUBLE_UNIT=1048576"}),
      {"--rules", "brief.toml"}));
  CHECK_THAT(details, Contains("has been in zeMemAllocDevice on device 0") && Contains("size=25165824") &&
                          Contains("pNext={stype=ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC, "
                                   "flags=ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE, "
                                   "pNext={stype=0x7777, pNext={stype=<unreadable>}}}"));
}

TEST_CASE("recorder: a Level Zero call allocates nothing, and the program's own tracer works") {
  const json result = run_recorded_campaign(
      {"level_zero_calls"},
      {"env", "ZE_ENABLE_ALT_DRIVERS=" + doubles_directory + "libze_double.so", hangtrap_program});
  REQUIRE(result["outcomes"]["pass"] == 1);
  CHECK(read_file_or_empty("night/runs/1-000001.log") == "0 allocations, 1 traced\n");
  CHECK(json::parse(read_file_or_empty("night/runs/1-000001.calls.json"))["count"] == 1003);
}

TEST_CASE("recorder: it loads as a tool library of the real HSA runtime") {
  const json result =
      run_test_campaign(make_rocr_launcher(), {"hsa-pool", "--record", "--runs", "1", "--set", "size=1m"});
  INFO(result["configurations"].dump());
  REQUIRE(result["outcomes"]["pass"] == 1);
  CHECK_THAT(read_file_or_empty("night/runs/1-000001.calls.json"),
             Contains("hsa_amd_memory_pool_free") && Contains("HSA_STATUS_SUCCESS"));
}

TEST_CASE("recorder: a timed HSA wait in a loop is a hang when a user tool is also loaded") {
  const std::string tool = "HSA_TOOLS_LIB=" + doubles_directory + "libhsa_tool.so";
  CHECK_THAT(get_finding_details(
                 run_recorded_campaign({"hsa_calls"}, make_rocr_launcher({tool, "ROCP_HSA_INTERCEPT=1"}))),
             Contains("has been polling hsa_signal_wait_scacquire") && Contains("HSA_SIGNAL_CONDITION_EQ"));
  // Without ROCP_HSA_INTERCEPT the user's tool throws, which proves that it is still loaded.
  CHECK(run_recorded_campaign({"hsa_calls"}, make_rocr_launcher({tool}))["outcomes"]["crash"] == 1);
}

TEST_CASE("recorder: programs without GPU calls are unaffected, and the empty recording is reported") {
  CHECK(run_recorded_campaign({"crashes-asan", "nothing"})["outcomes"] ==
        run_test_campaign({"--runs", "1", "--", "crashes-asan", "nothing"})["outcomes"]);
  CHECK(run_recorded_campaign(
            {"python3", "-c",
             "import ctypes; assert ctypes.CDLL(None).getpid() and not hasattr(ctypes.CDLL(None), 'zeInit')"})
            ["outcomes"]["pass"] == 1);
  CHECK_THAT(get_finding_details(run_recorded_campaign({"false"})), Contains("GPU calls: none was recorded"));
}

TEST_CASE("recorder: a burst of calls keeps its order, timestamps, arguments, events and errors") {
  const std::vector<GpuCall> calls = record_opencl_calls("torrent");
  REQUIRE(calls.size() == 1400);
  CHECK(std::ranges::none_of(calls, &GpuCall::is_untimed));
  CHECK(std::ranges::all_of(calls, [](const GpuCall& call) { return call.duration > 0ns; }));
  auto next = calls.begin();
  for (uint64_t iteration = 0; iteration < 400; ++iteration) {
    INFO(iteration);
    const size_t size = iteration % 20 + 1;
    if (size >= 4) CHECK(next->failed == (size > 4));
    CHECK(get_argument_bytes(*next++) == std::string("6162636465666768696a6b6c6d6e6f7071727374", 2 * size));
    CHECK(next->status == "CL_SUCCESS");
    CHECK(get_argument_bytes(*next++) == fmt::format("{:02x}{:02x}0000", iteration % 256, iteration / 256));
    const GpuCall& launch = *next++;
    REQUIRE(launch.name == "clEnqueueNDRangeKernel");
    std::vector<uint64_t> expected_sizes{2, 3, iteration + 1};
    expected_sizes.resize(iteration % 3 + 1);
    CHECK(launch.find_argument("global")->numbers == expected_sizes);
    CHECK(launch.duration.has_value());
    CHECK((launch.get_number("event") != 0) == (iteration % 2 == 1));
    if (iteration % 2 == 1) CHECK((next++)->get_number("event") == launch.get_number("event"));
  }
}

TEST_CASE("recorder: busy threads do not evict the last calls of another thread") {
  const std::vector<GpuCall> calls = record_opencl_calls("busy-threads");
  CHECK(calls.size() <= 20'000);
  CHECK(calls.size() > 10'000);
  CHECK(calls.at(0).name == "clEnqueueNDRangeKernel");
}

TEST_CASE("recorder: calls keep their order across threads") {
  const std::vector<GpuCall> calls = record_opencl_calls("relay");
  REQUIRE(calls.size() == 1030);
  for (size_t end = 103; end <= calls.size(); end += 103) {
    CHECK(get_argument_bytes(calls[end - 3]) == "ffffffff");
    CHECK(get_argument_bytes(calls[end - 2]) == "feffffff");
    CHECK(get_argument_bytes(calls[end - 1]) == "fdffffff");
    CHECK(calls[end - 4].tid == calls[end - 1].tid);
  }
}

TEST_CASE("recorder: timestamps show a pause after a burst of calls") {
  const std::vector<GpuCall> calls = record_opencl_calls("pause");
  const std::span last_calls = std::span(calls).last(6);
  CHECK(last_calls[1].start - last_calls[0].start > 2900ms);
  CHECK_THAT(read_file_or_empty("night/report.html"), !Contains("untimed"));
}

TEST_CASE("recorder: the duration of a call includes its callbacks and nested calls") {
  const std::vector<GpuCall> calls = record_opencl_calls("slow-release");
  size_t release_count = 0;
  for (size_t index = 0; index < calls.size(); ++index) {
    const GpuCall& call = calls[index];
    if (call.name != "clReleaseMemObject") continue;
    ++release_count;
    REQUIRE(call.duration.has_value());
    // Nested calls follow the enclosing call in the list.
    const auto min_end_time = release_count <= 3 ? calls.at(index + 1400).start : call.start + 95ms;
    CHECK(call.start + *call.duration > min_end_time);
  }
  CHECK(release_count == 6);
}

}  // namespace
}  // namespace hangtrap::test
