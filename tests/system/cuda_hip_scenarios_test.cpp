#include "tests/support/scenario_runs.hpp"

// Runs the cuda-* and hip-* scenarios on the doubles of libcuda and libamdhip64.
namespace hangtrap::test {
namespace {

/// `api` is "cuda" or "hip".
StringList make_simulated_gpu_environment(const std::string& api, const std::string& fault = "") {
  return {"env", "-u", "CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH=" + doubles_directory + api,
          "DOUBLE_FAULT=" + fault};
}

StringList make_scenario_launcher(const std::string& api, const std::string& fault = "") {
  return make_simulated_gpu_environment(api, fault) + StringList{hangtrap_program};
}

TEST_CASE("cuda and hip scenarios: they pass on two devices") {
  const std::string api = GENERATE("cuda", "hip");
  const StringList launcher = make_scenario_launcher(api);
  check_all_pass(launcher, {api + "-build", "--vary", "threads=1,3", "--vary",
                            api == "cuda" ? "contexts=shared,separate" : "defines=1,40"});
  check_all_pass(launcher, {api + "-pool", "--set", "size=40.1m", "--vary", "chunks=1,3", "--vary",
                            "release=free,exit"});
  check_all_pass(launcher, {api + "-init", "--vary", "fork=no,exit,use", "--vary", "first=alone,race"});
  check_all_pass(launcher,
                 {api + "-copy", "--set", "size=1m", "--vary", "devices=1,2", "--vary", "queues=1,3"});
}

TEST_CASE("cuda and hip scenarios: wrong data is a failure") {
  const std::string api = GENERATE("cuda", "hip");
  const StringList launcher = make_scenario_launcher(api, "corrupt");
  CHECK_THAT(get_configuration_summary(launcher, {api + "-build"}), Contains("wrong result at item 1023"));
  CHECK_THAT(get_configuration_summary(launcher, {api + "-pool", "--set", "size=4k"}),
             Contains("wrong data at byte 4092"));
  CHECK_THAT(get_configuration_summary(launcher, {api + "-copy", "--set", "size=4k"}),
             Contains("wrong data at byte 4092"));
  CHECK_THAT(get_configuration_summary(launcher, {api + "-init"}), Contains("expected 42"));
}

TEST_CASE("cuda and hip scenarios: the user's own kernel is built") {
  write_file("own.ptx", ".visible .entry own() { ret; }");
  write_file("own.hip", "extern \"C\" __global__ void own() {}");
  check_all_pass(make_scenario_launcher("cuda"), {"cuda-build", "--set", "kernel=own.ptx"});
  check_all_pass(make_scenario_launcher("hip"),
                 {"hip-build", "--set", "kernel=own.hip", "--set", "options=-O1 -g"});
  CHECK_THAT(
      get_configuration_summary(make_scenario_launcher("cuda"), {"cuda-build", "--set", "kernel=own.hip"}),
      Contains("cuModuleLoadDataEx returned CUDA_ERROR_INVALID_IMAGE (200)"));
  CHECK_THAT(get_configuration_summary(make_scenario_launcher("hip"),
                                       {"hip-build", "--set", "options=-O1 missing.o"}),
             Contains("hiprtcCompileProgram returned HIPRTC_ERROR_COMPILATION (6)"));
  CHECK_THAT(read_file_or_empty("night/runs/1-000001.log"), Contains("no such file: missing.o"));
}

TEST_CASE("cuda and hip scenarios: an absent GPU is a skip, and a faulty runtime is a failure") {
  CHECK_THAT(get_configuration_summary(make_scenario_launcher("cuda", "start"), {"cuda-init"}),
             Contains("fail: ") && Contains("cuInit returned CUDA_ERROR_UNKNOWN (999)"));
  CHECK_THAT(get_configuration_summary(make_simulated_gpu_environment("cuda", "absent") +
                                           StringList{"CUDA_VISIBLE_DEVICES=", hangtrap_program},
                                       {"cuda-init"}),
             Contains("skipped: there is no GPU: cuInit returned CUDA_ERROR_NO_DEVICE (100)"));
  CHECK_THAT(get_configuration_summary(
                 make_simulated_gpu_environment("hip", "absent") + make_kfd_launcher({}), {"hip-init"}),
             Contains("fail: ") && Contains("hipInit returned hipErrorNoDevice (100)"));
  CHECK_THAT(get_configuration_summary(make_scenario_launcher("hip"), {"hip-copy", "--set", "devices=3"}),
             Contains("skipped: needs 3 devices, and found 2"));
  CHECK_THAT(get_configuration_summary(make_scenario_launcher("cuda"), {"cuda-pool", "--set", "size=2g"}),
             Contains("skipped: needs 2048 MiB"));

  run_shell("mkdir quokka; echo truncated >quokka/libcuda.so.1");
  CHECK_THAT(get_configuration_summary({"env", "LD_LIBRARY_PATH=quokka", hangtrap_program}, {"cuda-init"}),
             Contains("libcuda.so.1 is installed, but cannot be loaded") && !Contains("quokka"));
}

TEST_CASE("cuda and hip scenarios: a missing library is a skip") {
  if (run_shell("/sbin/ldconfig -p").find("libcuda.so.1") != std::string::npos)
    skip_test("this machine has libcuda");
  CHECK_THAT(get_configuration_summary({"env", "-u", "LD_LIBRARY_PATH", hangtrap_program}, {"cuda-init"}),
             Contains("skipped: CUDA is not installed: there is no libcuda.so.1"));
}

TEST_CASE(
    "cuda and hip scenarios: the real HIP runtime has every function, and reports that there is no GPU") {
  if (std::filesystem::exists("/dev/kfd")) skip_test("this machine has a real KFD");
  const std::string summary = get_configuration_summary({hangtrap_program}, {"hip-init"});
  if (summary.find("HIP is not installed") != std::string::npos) skip_test("libamdhip64 is not installed");
  CHECK_THAT(summary, Contains("skipped: there is no GPU: hipInit returned hipError"));
}

TEST_CASE("cuda and hip scenarios: the first directory selects the HIP version") {
  run_shell("mkdir -p old/lib new/lib; echo truncated >new/lib/libamdhip64.so.7; cp " + doubles_directory +
            "hip/libamdhip64.so.6 old/lib/libamdhip64.so.5");
  check_all_pass({"env", "LD_LIBRARY_PATH=old/lib:new/lib", hangtrap_program}, {"hip-init"});
  check_all_pass({"env", "-u", "LD_LIBRARY_PATH", "ROCM_PATH=old", hangtrap_program}, {"hip-init"});
  CHECK_THAT(get_configuration_summary({"env", "LD_LIBRARY_PATH=new/lib", "ROCM_PATH=old", hangtrap_program},
                                       {"hip-init"}),
             Contains("cannot be loaded"));
}

TEST_CASE("cuda and hip scenarios: cuda-init leaves out a device that another process occupies") {
  check_all_pass(make_scenario_launcher("cuda", "occupied"), {"cuda-init"});
  CHECK_THAT(read_file_or_empty("night/runs/1-000001.log"),
             Contains("device 0 is not used") && !Contains("device 1 is not used"));
}

TEST_CASE("cuda and hip scenarios: a hang is followed by a health probe, and has a standalone reproducer") {
  const auto [api, wait_function] = GENERATE(
      table<std::string, std::string>({{"cuda", "cuStreamSynchronize"}, {"hip", "hipStreamSynchronize"}}));
  const json result = run_test_campaign(make_scenario_launcher(api, "lost-event"),
                                        {api + "-copy", "--runs", "1", "--stall", "3s", "--set", "size=4k"});
  REQUIRE(result["outcomes"]["hang"] == 1);
  CHECK_THAT(result["findings"].dump(), Contains(wait_function));
  CHECK_THAT(read_file_or_empty("night/commands.log"),
             Contains("health probe") && Contains("Simulated GPU 1"));
  CHECK(result["stop"] == "done");

  REQUIRE(run_hangtrap({"reproducer", "night", "--out", api}).exit_status == 0);
  CHECK_THAT(run_process(make_simulated_gpu_environment(api) + StringList{api + "/loop.sh", "2"}).out,
             Contains("all 2 runs passed"));
  CHECK_THAT(
      run_process(make_simulated_gpu_environment(api, "lost-event") + StringList{api + "/loop.sh", "1"}).out,
      Contains("run 1 hangs"));
}

TEST_CASE("cuda and hip scenarios: hangtrap's own CUDA programs leave no dump pipe") {
  const json result = run_test_campaign(StringList{"env", "CUDA_ENABLE_USER_TRIGGERED_COREDUMP=1"} +
                                            make_scenario_launcher("cuda", "lost-event"),
                                        {"cuda-copy", "--runs", "1", "--stall", "3s", "--set", "size=4k"});
  REQUIRE(result["outcomes"]["hang"] == 1);
  CHECK_THAT(read_file_or_empty("night/commands.log"), Contains("health probe"));
  CHECK_THAT(run_shell("ls"), !Contains("corepipe"));
}

TEST_CASE("cuda and hip scenarios: the health probe stops a campaign whose GPU became unresponsive") {
  const std::string api = GENERATE("cuda", "hip");
  std::filesystem::remove("large-allocations");
  const json result = run_test_campaign(make_scenario_launcher(api, "wedge"),
                                        {api + "-pool", "--runs", "5", "--stall", "3s", "--set", "size=64m"});
  CHECK(result["runs"] == 3);
  CHECK(result["stop"] == "wedged");
}

TEST_CASE("cuda and hip scenarios: doctor lists both runtimes") {
  const std::string libraries = "LD_LIBRARY_PATH=" + doubles_directory + "cuda:" + doubles_directory + "hip";
  CHECK_THAT(run_process({"env", libraries, hangtrap_program, "doctor"}).out,
             Contains("CUDA: 2 devices") && Contains("version: CUDA 13.0") && Contains("HIP: 2 devices") &&
                 Contains("version: HIP 6.3") && Contains("Simulated GPU 1"));
  CHECK_THAT(
      run_process({"env", libraries, "DOUBLE_FAULT=absent", hangtrap_program, "doctor"}).out,
      Contains("CUDA: cuInit returned 100: no device") && Contains("HIP: hipInit returned 100: no device"));
}

}  // namespace
}  // namespace hangtrap::test
