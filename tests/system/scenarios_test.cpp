#include "scenarios/level_zero/spirv_kernel.hpp"
#include "tests/support/bundles.hpp"
#include "tests/support/scenario_runs.hpp"

namespace hangtrap::test {
namespace {

TEST_CASE("scenarios: the OpenCL scenarios pass on two PoCL devices") {
  check_all_pass({hangtrap_program}, {"opencl-pool", "--vary", "size=auto,0.1%,33.3 MiB", "--vary",
                                      "release=free,exit", "--set", "chunks=3"});
  check_all_pass({hangtrap_program}, {"opencl-init", "--vary", "fork=no,exit"});
  check_all_pass({hangtrap_program},
                 {"opencl-copy", "--vary", "devices=1,2", "--vary", "queues=1,3", "--set", "size=1m"});
}

TEST_CASE("scenarios: the user's own kernel is built with the user's options") {
  write_file("own.cl", "kernel void own(global int* out) { *out = NEEDED; }");
  const StringList custom_kernel_arguments{"opencl-build", "--set",        "kernel=own.cl",
                                           "--set",        "iterations=1", "--set",
                                           "devices=1",    "--set",        "threads=1"};
  check_all_pass({hangtrap_program},
                 custom_kernel_arguments + StringList{"--set", "options=-DNEEDED=1 -cl-mad-enable"});
  CHECK_THAT(get_configuration_summary({hangtrap_program}, custom_kernel_arguments),
             Contains("clBuildProgram returned CL_BUILD_PROGRAM_FAILURE (-11)"));
  CHECK_THAT(read_file_or_empty("night/runs/1-000001.log"), Contains("NEEDED"));
  check_all_pass(make_hsa_double_launcher(),
                 {"hsa-load", "--set", "kernel=own.cl", "--set", "options=-DNEEDED=1 -nogpulib"});
  CHECK_THAT(get_configuration_summary(make_level_zero_launcher(), {"ze-build", "--set", "kernel=own.cl"}),
             Contains("zeModuleCreate returned ZE_RESULT_ERROR_INVALID_NATIVE_BINARY"));
}

TEST_CASE("scenarios: the Level Zero scenarios pass through the loader and its validation layer") {
  check_all_pass(make_level_zero_launcher(),
                 {"ze-build", "--vary", "contexts=shared,separate", "--vary", "threads=1,3"});
  check_all_pass(make_level_zero_launcher(),
                 {"ze-init", "--vary", "fork=no,exit,use", "--vary", "first=alone,race"});
  check_all_pass(
      make_level_zero_launcher({"DOUBLE_UNIT=1048576"}),
      {"ze-pool", "--vary", "size=auto,75%", "--vary", "chunks=1,7", "--vary", "release=free,exit"});
}

TEST_CASE("scenarios: a pool is verified past 4 GiB") {
  check_all_pass(make_level_zero_launcher(), {"ze-pool", "--set", "size=4.1g"});
  CHECK_THAT(read_file_or_empty("night/runs/1-000001.log"), Contains("pNext = relaxed limits"));
  CHECK_THAT(get_configuration_summary(make_level_zero_launcher({"DOUBLE_FAULT=wrap"}),
                                       {"ze-pool", "--set", "size=4.1g"}),
             Contains("wrong data at byte 0"));
  CHECK_THAT(get_configuration_summary(make_level_zero_launcher(), {"ze-pool", "--set", "size=33G"}),
             Contains("skipped: needs 33792 MiB"));
}

TEST_CASE("scenarios: the assembled SPIR-V is valid") {
  const std::vector<uint32_t> words = ze::assemble_spirv_kernel(7);
  write_file("add.spv", {reinterpret_cast<const char*>(words.data()), words.size() * 4});
  CHECK_THAT(run_shell("spirv-val --target-env opencl2.1 add.spv; spirv-dis add.spv"),
             Contains("OpEntryPoint Kernel") && Contains("OpIMul"));
}

TEST_CASE("scenarios: the HSA scenarios pass on the real ROCr's CPU agent") {
  if (std::filesystem::exists("/dev/kfd")) skip_test("this machine has a real KFD");
  check_all_pass(make_rocr_launcher(), {"hsa-init", "--vary", "threads=1,3"});
  check_all_pass(make_rocr_launcher(), {"hsa-pool", "--set", "size=70m", "--vary", "release=free,exit"});
  CHECK_THAT(get_configuration_summary(make_rocr_launcher(), {"hsa-load"}),
             Contains("skipped: the HSA runtime has no GPU agent"));
  const StringList tool{"hsa-init", "--set", "tools=" + doubles_directory + "libhsa_tool.so"};
  CHECK_THAT(get_configuration_summary(make_rocr_launcher(), tool),
             Contains("SIGABRT") && Contains("needs intercept mode"));
  check_all_pass(make_rocr_launcher({"ROCP_HSA_INTERCEPT=1"}), tool);
  CHECK_THAT(get_configuration_summary({hangtrap_program}, {"hsa-init"}),
             Contains("skipped: there is no /dev/kfd"));
}

TEST_CASE("scenarios: the HSA scenarios pass on GPU agents") {
  check_all_pass(make_hsa_double_launcher(), {"hsa-load", "--vary", "contexts=shared,separate"});
  check_all_pass(make_hsa_double_launcher(), {"hsa-pool"});
  check_all_pass(make_hsa_double_launcher(), {"hsa-init", "--vary", "fork=exit,use"});
}

TEST_CASE("scenarios: a runtime that has a device and fails to initialize is a failure") {
  CHECK_THAT(get_configuration_summary(make_level_zero_launcher({"DOUBLE_FAULT=start"}), {"ze-init"}),
             Contains("fail: ") && Contains("zeInit returned ZE_RESULT_ERROR_UNINITIALIZED"));
  CHECK_THAT(get_configuration_summary(make_hsa_double_launcher({"DOUBLE_FAULT=start"}), {"hsa-init"}),
             Contains("fail: ") && Contains("hsa_init returned HSA_STATUS_ERROR_OUT_OF_RESOURCES"));
  run_shell("mkdir vendors; echo /nowhere/libamdocl64.so >vendors/amd.icd");
  CHECK_THAT(get_configuration_summary(make_kfd_launcher({"OCL_ICD_VENDORS=vendors"}), {"opencl-init"}),
             Contains("fail: ") && Contains("CL_PLATFORM_NOT_FOUND_KHR"));
}

TEST_CASE("scenarios: a missing loader disables only its own scenarios") {
  // The patched copy of ze-init depends on a library that does not exist.
  run_shell(
      "for part in hangtrap hangtrap-keeper hangtrap-collector hangtrap-runtimes rules.toml probes; do cp "
      "-r " BUILD_DIRECTORY
      "/$part .; done; mkdir scenarios;"
      "for file in ze-init ze-init.json; do sed s/libze_loader/libze_absent/g " BUILD_DIRECTORY
      "/scenarios/$file >scenarios/$file; done;"
      "chmod +x scenarios/ze-init; cp " BUILD_DIRECTORY "/scenarios/drill* scenarios");
  const ProcessResult result = run_process({"./hangtrap", "run", "ze-init", "--runs", "1"});
  CHECK(result.exit_status == 125);
  CHECK_THAT(result.out, Contains("Level Zero is not installed"));
  const json listed = run_process({"./hangtrap", "scenarios", "--json"}).parse_json()["scenarios"];
  CHECK(listed.at(0)["can_run"] == true);
  CHECK_THAT(listed.at(1)["why_not"], Contains("libze_absent.so.1"));

  run_shell("cmake -S " SOURCE_DIRECTORY " -B lean -G Ninja -DHANGTRAP_WITHOUT='level_zero;hsa'");
  CHECK_THAT(run_shell("ninja -C lean -t commands hangtrap"), Contains("opencl-pool.cpp") &&
                                                                  !Contains("ze-pool.cpp -") &&
                                                                  !Contains("libhsa") && !Contains("libze_"));
  CHECK(json::parse(read_file_or_empty("lean/scenarios/hsa-isa.json"))["is_built"] == false);
}

TEST_CASE("scenarios: they are listed with parameters, and whether each can run") {
  const json listed =
      run_process(make_level_zero_launcher() + StringList{"scenarios", "--json"}).parse_json()["scenarios"];
  CHECK(listed.size() == 21);
  for (const json& scenario : listed) {
    if (scenario["runtime"] == "OpenCL" || scenario["runtime"] == "Level Zero")
      CHECK(scenario["can_run"] == true);
  }
  CHECK_THAT(run_hangtrap({"scenarios"}).out,
             Contains("opencl-copy") && Contains("threads=2") && Contains("Can run here"));
}

TEST_CASE("scenarios: an invalid parameter or value is rejected before any run") {
  const auto [option, text, expected_error] =
      GENERATE(table<std::string, std::string, std::string>({{"--set", "sise=1g", "did you mean 'size'"},
                                                             {"--vary", "size=1g,24x", "not '24x'"},
                                                             {"--set", "size=120%", "such as 75%"}}));
  const ProcessResult result = run_hangtrap({"run", "ze-pool", option, text, "--out", "night"});
  CHECK(result.exit_status == 2);
  CHECK_THAT(result.err, Contains(expected_error));
  CHECK(!std::filesystem::exists("night"));
}

TEST_CASE("reproducer: it builds standalone, and hangs with the failing parameters") {
  const json result = run_test_campaign(
      make_level_zero_launcher({"DOUBLE_FAULT=spin"}),
      {"ze-build", "--runs", "1", "--stall", "1s", "--vary", "devices=1,2", "--set", "options=-it's $(odd)"});
  REQUIRE(result["outcomes"]["hang"] == 1);
  REQUIRE(run_hangtrap({"reproducer", "night", "--out", "for vendor"}).exit_status == 0);
  CHECK(run_hangtrap({"reproducer", "night", "--out", "for vendor"}).exit_status == 2);
  CHECK_THAT(run_shell("cd for*; find . -type f; cat loop.sh"),
             !Contains("opencl") && !Contains(BUILD_DIRECTORY "/hangtrap") && Contains("devices=2"));
  const StringList driver{"env", "ZE_ENABLE_ALT_DRIVERS=" + doubles_directory + "libze_double.so"};
  CHECK_THAT(run_process(driver + StringList{"for vendor/loop.sh", "2"}).out, Contains("all 2 runs passed"));
  const ProcessResult hung = run_process(driver + StringList{"DOUBLE_FAULT=spin", "for vendor/loop.sh"});
  CHECK(hung.exit_status == 1);
  CHECK_THAT(hung.out, Contains("run 1 hangs"));
  CHECK_THAT(run_process(make_level_zero_launcher({"DOUBLE_FAULT=start"}) +
                         StringList{"reproducer", "night", "--verify"})
                 .out,
             Contains("Not verified; it failed in a different way"));
}

TEST_CASE("reproducer: --verify runs it, with the user's own kernel") {
  write_file("own.cl", "this is not OpenCL");
  run_test_campaign({"opencl-build", "--runs", "1", "--set", "kernel=own.cl"});
  const json result = run_hangtrap({"reproducer", "night", "--verify", "--json"}).parse_json();
  CHECK(result["verified"] == true);
  CHECK_THAT(result["result"], Contains("CL_BUILD_PROGRAM_FAILURE"));
}

TEST_CASE("reproducer: a bundled reproducer uses only files in the bundle") {
  write_file("own.cl", "this is not OpenCL");
  run_test_campaign({"opencl-build", "--runs", "1", "--set", "kernel=own.cl", "--set",
                     "env.ROCM_PATH=/srv/home/quokka/rocm"});
  create_bundle("night");
  CHECK_THAT(read_bundle_file("reproducer/loop.sh"),
             !Contains("own.cl") && Contains("# 'ROCM_PATH=<path1>/rocm'") && Contains("  --\n"));
  CHECK_THAT(read_bundle_file("reproducer/README.txt"), Contains("kernel= is omitted"));
}

}  // namespace
}  // namespace hangtrap::test
