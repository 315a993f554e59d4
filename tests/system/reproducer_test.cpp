#include "tests/support/bundles.hpp"
#include "tests/support/recording.hpp"

namespace hangtrap::test {
namespace {

json generate_reproducer(const StringList& options = {}) {
  std::filesystem::remove_all("night/reproducer");
  return run_hangtrap(StringList{"reproducer", "night", "--json"} + options).parse_json();
}

std::string read_reproducer_source() {
  return read_file_or_empty("night/reproducer/reproducer.cpp");
}

void check_short_and_redacted() {
  CHECK(std::ranges::count(read_reproducer_source(), '\n') < 200);
  const std::string all_files_text = run_shell("cd night/reproducer; cat *");
  for (const char* secret : {"zanzibar", "1515084354", "5a4e5a42", "425a4e5a", "\"add\""})
    CHECK(find_leaks(secret, all_files_text) == no_leaks);
}

TEST_CASE("reproducer: builds on two devices hang at the same location, and shrink to one") {
  const StringList command =
      GENERATE(StringList{"zanzibar_builds"}, StringList{"zanzibar_builds", "new-threads"});
  REQUIRE(run_recorded_campaign(command, make_build_fault_launcher())["outcomes"]["hang"] == 1);
  // A run without the fault passes and fills PoCL's kernel cache. An uncached build can exceed --stall.
  generate_reproducer({"--out", "sound"});
  run_shell(
      "c++ -pthread sound/reproducer.cpp -o sound/it -lOpenCL && POCL_DEVICES='pthread pthread' sound/it");
  std::filesystem::remove_all("sound");
  const json reproducer_result = generate_reproducer({"--verify", "--runs", "2"});
  INFO(reproducer_result.dump(1) << read_reproducer_source());
  check_short_and_redacted();
  CHECK(reproducer_result["threads"] == 3);
  CHECK(reproducer_result["same"] == 2);
  CHECK_THAT(read_reproducer_source(),
             Contains("k0(global uchar* a0, uint a1, local uchar* a2, bytes12 a3)") && Contains("16 * i") &&
                 Contains("CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, 256"));
  CHECK_THAT(read_file_or_empty("night/reproducer/README.txt"),
             Contains("the same hang, at the same location in the runtime, in 2 of 2 runs"));
  if (command.size() > 1) return;

  const json shrunk = run_hangtrap({"shrink", "night", "--json"}).parse_json()["reproducer"];
  INFO(shrunk.dump(1));
  CHECK(shrunk["verified"] == true);
  CHECK(shrunk["threads"] == 2);
  CHECK(shrunk["calls"] == 14);
  CHECK(generate_reproducer({"--real-kernels"})["real_kernels"] == true);
  CHECK_THAT(read_file_or_empty("night/reproducer/kernels/1"), Contains("zanzibar_solve"));
  CHECK(find_leaks("zanzibar", create_bundle("night", {"--private"})) == no_leaks);
  CHECK_THAT(read_bundle_file("reproducer/reproducer.cpp"),
             Contains("clBuildProgram") && !Contains("clEnqueueNDRangeKernel"));
  CHECK_THAT(read_bundle_file("reproducer/README.txt"), Contains("Verified: the same hang"));
}

TEST_CASE("reproducer: the third large pool hangs at the same location") {
  write_file("plan.toml", "record = true\nrecover = 'rm large-allocations'\n");
  write_file("brief.toml", "[limits]\nhealth = '1s'\n");
  const StringList launcher = make_level_zero_launcher({"DOUBLE_FAULT=wedge", "DOUBLE_UNIT=1048576"});
  REQUIRE(run_test_campaign(launcher, {"plan.toml", "--runs", "3", "--stall", "3s", "--rules", "brief.toml",
                                       "--", "zanzibar_pool"})["outcomes"]["hang"] == 1);
  const json reproducer_result = generate_reproducer({"--verify", "--runs", "3"});
  INFO(reproducer_result.dump(1) << read_reproducer_source());
  check_short_and_redacted();
  CHECK(reproducer_result["same"] == 1);
  CHECK(reproducer_result["different"] == 0);
  CHECK(reproducer_result["threads"] == 2);
  CHECK_THAT(read_reproducer_source(), Contains("ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE") &&
                                           Contains("1048576 * i") &&
                                           Contains("-ze-opt-greater-than-4GB-buffer-required"));
  CHECK_THAT(read_reproducer_source(), Contains("UINT64_MAX));\n  }\n  sem_post(&turn[1][0]);") &&
                                           Contains("sem_wait(&turn[1][0]);\n  CHECK(zeMemFree"));
  CHECK(generate_reproducer({"--real-kernels", "--verify", "--runs", "3"})["same"] == 1);
}

TEST_CASE("reproducer: reproducers of real programs pass") {
  const StringList command =
      GENERATE(StringList{"clpeak", "--kernel-latency"}, StringList{"clinfo"},
               StringList{"clblast_tuner_xdot", "-n", "4096", "-runs", "1", "-fraction", "1"});
  REQUIRE(run_test_campaign(StringList{"--record", "--runs", "1", "--"} + command)["outcomes"]["pass"] == 1);
  const json reproducer_result = generate_reproducer({"--verify", "--runs", "1"});
  INFO(reproducer_result.dump(1) << read_reproducer_source());
  CHECK(reproducer_result["verified"] == true);
  CHECK(reproducer_result["lines"] < 200);
  CHECK_THAT(read_reproducer_source(), Contains("clBuildProgram") && Contains("clCreateKernel"));
}

TEST_CASE("reproducer: old setup calls are retained") {
  const json result = run_recorded_campaign({"opencl_calls", "flood"});
  CHECK_THAT(get_finding_details(result), Contains("Live: 2 allocations, 4 MiB in total") &&
                                              Contains("CL_INVALID_BUFFER_SIZE (1 time)") &&
                                              !Contains("Not recorded"));
  CHECK(result["findings"][0]["calls"]["count"] > 60'000);
  const json reproducer_result = generate_reproducer({"--verify", "--runs", "1"});
  INFO(reproducer_result.dump(1) << read_reproducer_source());
  CHECK(reproducer_result["same"] == 1);
  CHECK(reproducer_result["lines"] < 200);
  CHECK_THAT(read_reproducer_source(), Contains("3145728"));
  CHECK_THAT(reproducer_result["left_out"].dump(),
             Contains("earlier calls that the recording has discarded"));
}

TEST_CASE("reproducer: an old command is kept if its event is never set") {
  REQUIRE(run_recorded_campaign({"opencl_calls", "closed-gate"})["outcomes"]["hang"] == 1);
  const json hang_result = generate_reproducer({"--verify", "--runs", "1"});
  INFO(hang_result.dump(1) << read_reproducer_source());
  CHECK(hang_result["same"] == 1);
  CHECK_THAT(hang_result["left_out"].dump(), Contains("earlier calls that the recording has discarded"));
}

TEST_CASE("reproducer: it does not wait for an event whose completing call was not retained") {
  REQUIRE(run_recorded_campaign({"opencl_calls", GENERATE("opened-gate", "gates")})["outcomes"]["pass"] == 1);
  CHECK(generate_reproducer({"--verify", "--runs", "1"})["verified"] == true);
  CHECK_THAT(read_reproducer_source(), Contains("clCreateUserEvent") && !Contains("clSetUserEventStatus"));
}

TEST_CASE("reproducer: a dependency that is dropped from a wait list is reported") {
  run_recorded_campaign({"opencl_calls", "native"});
  CHECK_THAT(generate_reproducer()["changed"].dump(),
             Contains("clEnqueueNDRangeKernel does not wait for events"));
}

TEST_CASE("reproducer: a polling loop reproduces the same hang") {
  run_recorded_campaign({"opencl_calls", "poll-one"});
  const json reproducer_result = generate_reproducer({"--verify", "--runs", "1"});
  INFO(reproducer_result.dump(1) << read_reproducer_source());
  CHECK(reproducer_result["same"] == 1);
  CHECK_THAT(reproducer_result["left_out"].dump(), !Contains("earlier calls"));

  run_recorded_campaign({"opencl_calls", "poll-briefly"});
  CHECK(generate_reproducer({"--verify", "--runs", "1"})["verified"] == false);
}

TEST_CASE(
    "reproducer: a spinning kernel requires --real-kernels, and the issue draft says it is unverified") {
  REQUIRE(run_recorded_campaign({"opencl_calls", "spin"})["outcomes"]["hang"] == 1);
  CHECK_THAT(generate_reproducer({"--verify", "--runs", "1"})["result"],
             Contains("Not verified") && Contains("--real-kernels") && !Contains("not in a GPU call"));
  create_bundle("night", {"--vendor", "debian"});
  CHECK_THAT(read_bundle_file("issue-debian.txt"),
             Contains("./loop.sh. Not verified: the hang did not appear"));
  CHECK(generate_reproducer({"--real-kernels", "--verify", "--runs", "1"})["same"] == 1);
}

TEST_CASE("reproducer: an image is an allocation, and a region that is mapped twice is unmapped twice") {
  CHECK_THAT(get_finding_details(run_recorded_campaign({"opencl_calls", "images"})),
             Contains("Live: 2 allocations, 3 MiB in total"));
  CHECK_THAT(read_file_or_empty("night/report.html"), Contains("2 MiB  clCreateImage"));
  CHECK_THAT(generate_reproducer()["left_out"].dump(), !Contains("clEnqueueUnmapMemObject"));
  CHECK_THAT(read_reproducer_source(), Contains("buffer0, mapping0,") && Contains("buffer0, mapping1,"));
}

TEST_CASE("reproducer: dependencies between threads are preserved") {
  run_recorded_campaign({"opencl_calls", "hand-over"});
  run_hangtrap({"reproducer", "night"});
  CHECK_THAT(run_hangtrap({"reproducer", "night"}).out,
             Contains("night/reproducer-2") && Contains("run 1, which passed"));
  const json reproducer_result = generate_reproducer({"--verify", "--runs", "5"});
  INFO(reproducer_result.dump(1) << read_reproducer_source());
  CHECK(reproducer_result["verified"] == true);
  CHECK(reproducer_result["threads"] == 2);
  CHECK_THAT(read_reproducer_source(), Contains("sem_wait(&turn[0][1])") && Contains("clSetUserEventStatus"));
  CHECK(generate_reproducer({"--real-kernels", "--verify", "--runs", "1"})["verified"] == true);
}

TEST_CASE("reproducer: it reports the verification result and lists unsupported calls") {
  run_recorded_campaign({"opencl_calls", "fail"});
  const json failing = generate_reproducer({"--verify", "--runs", "2"});
  CHECK(failing["same"] == 2);
  CHECK_THAT(failing["left_out"].dump(),
             Contains("clSetMemObjectDestructorCallback (1): hangtrap cannot reproduce"));
  CHECK_THAT(failing["changed"].dump(), Contains("clCreateKernel failed with CL_INVALID_KERNEL_NAME"));
  CHECK_THAT(run_process({"night/reproducer/loop.sh", "1"}).out, Contains("returned -8"));

  run_recorded_campaign({"sh", "-c", "opencl_calls; exec sleep 1000"});
  const json unrelated_hang_result = generate_reproducer({"--verify", "--runs", "2"});
  CHECK(unrelated_hang_result["verified"] == false);
  CHECK_THAT(unrelated_hang_result["result"],
             Contains("did not appear in 2 runs") && Contains("not in a GPU call"));

  run_test_campaign({"--runs", "1", "--", "false"});
  CHECK_THAT(run_hangtrap({"reproducer", "night"}).err, Contains("--record"));
}

}  // namespace
}  // namespace hangtrap::test
