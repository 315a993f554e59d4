#include "analysis/redaction/public_paths.hpp"
#include "tests/support/doubles.hpp"

namespace hangtrap::test {
namespace {

/// Runs the scenario `name` directly, in the environment of `launcher`.
ProcessResult run_scenario_program(StringList launcher, const std::string& name) {
  launcher.back() = BUILD_DIRECTORY "/scenarios/" + name;
  return run_process(launcher);
}

TEST_CASE("current runtimes: ze-metrics is skipped without a metric source or group") {
  const auto [fault, exit_status, message] = GENERATE(table<std::string, int, std::string>(
      {{"no-metric-source", 77, "zeInit fails only with ZET_ENABLE_METRICS=1"},
       {"no-metric-groups", 77, "dev.xe.observation_paranoid=0"},
       {"no-metric-scopes", 77, "the GPU has no metric groups"},
       {"start", 1, "zeInit returned ZE_RESULT_ERROR_UNINITIALIZED"},
       {"none", 0, "PASS"}}));
  const ProcessResult result =
      run_scenario_program(make_level_zero_launcher({"DOUBLE_FAULT=" + fault}), "ze-metrics");
  CHECK(result.exit_status == exit_status);
  CHECK_THAT(result.out + result.err, Contains(message));
}

TEST_CASE("current runtimes: hsa-pool treats an APU's pool as host memory") {
  // The pool has 256 MiB. The default is half of a GPU's memory, and at most a quarter of host memory.
  CHECK_THAT(run_scenario_program(make_hsa_double_launcher(), "hsa-pool").out,
             Contains("pool: 134217728 bytes"));
  CHECK_THAT(run_scenario_program(make_hsa_double_launcher({"DOUBLE_FAULT=apu"}), "hsa-pool").out,
             Contains("pool: 67108864 bytes"));
}

TEST_CASE("current runtimes: ROCm is found in /opt/rocm/core-X.Y") {
  write_sysroot_file("/opt/rocm-6.4.1/.info/version", "6.4.1\n");
  write_sysroot_file("/opt/rocm/core-7.14/.info/version", "7.14.1\n");
  for (const char* link : {"/opt/rocm/core", "/opt/rocm/core-7"}) create_sysroot_symlink(link, "core-7.14");
  const json result =
      run_test_campaign({"--sysroot", "root", "--try", "rocm-versions", "--runs", "1", "--", "true"});
  StringList versions;
  for (const json& configuration : result["configurations"])
    versions.push_back(configuration["values"]["rocm-versions"]);
  CHECK(versions == StringList{"rocm-6.4.1", "core-7.14"});
  CHECK(get_fact(result["machine"]["facts"], "ROCm in /opt/rocm/core-7.14") == "7.14.1");
  CHECK(analysis::is_system_directory("/opt/rocm/core-7.14/lib"));
}

TEST_CASE("current runtimes: a forked worker of an srun task allows any tracer") {
  const bool is_step = GENERATE(true, false);
  write_file("fork.py",
             "import os\nchild = os.fork()\nif child: os.wait(); open('child', 'w').write(str(child))\n");
  const json result =
      run_test_campaign({"env", "LD_PRELOAD=" + doubles_directory + "libyama_shim.so", hangtrap_program},
                        {"--runs", "1", "--", "env", is_step ? "SLURM_STEP_ID=0" : "--unset=SLURM_STEP_ID",
                         "python3", "fork.py"});
  REQUIRE(result["outcomes"]["pass"] == 1);
  CHECK(std::filesystem::exists("traceable-" + read_file_or_empty("child")) == is_step);
}

}  // namespace
}  // namespace hangtrap::test
