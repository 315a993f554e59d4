#include "evidence/json.hpp"
#include "evidence/system_state.hpp"
#include "tests/support/doubles.hpp"
#include "tests/support/unresponsive_driver.hpp"

// Runs the five cases of docs/cases.md with their shipped plans, and checks the user-visible text.
namespace hangtrap::test {
namespace {

std::string get_report_text() {
  return run_hangtrap({"report", "night"}).out;
}

TEST_CASE("cases: three installed versions work, fail and abort") {
  run_shell("for version in 4.0 4.1 4.3; do mkdir -p root/opt/rocm-$version/lib; cp " + doubles_directory +
            "hsa/libhsa-runtime64.so.1 root/opt/rocm-$version/lib; done");
  const json result = run_test_campaign({plan_directory + "versions.toml", "--sysroot", "root"});
  INFO(get_report_text());
  std::map<std::string, std::string> table;
  for (const json& configuration : result["configurations"])
    table[configuration["values"].value("rocm-versions", "") + ' ' +
          configuration["values"].value("env.ROCP_HSA_INTERCEPT", "")] = configuration["summary"];
  CHECK(table.at("rocm-4.0 unset") == "passes");
  CHECK_THAT(table.at("rocm-4.1 1"), Contains("hsa_init returned HSA_STATUS_ERROR (0x1000)"));
  CHECK_THAT(table.at("rocm-4.3 unset"),
             Contains("SIGABRT") && Contains("handleException") && Contains("needs intercept mode"));
  CHECK(table.at("rocm-4.3 1") == "passes");
  CHECK_THAT(result["findings"].at(1)["differences"].dump(), Contains("rocm-4.3/lib/libhsa"));
  CHECK(load_json<PostRunState>("night/aftermath.json").get_libraries(3).size() > 3);
  CHECK_THAT(get_report_text(),
             Contains("fails only with rocm-versions=rocm-4.1: 10 of 10 against 0 of 20") &&
                 Contains("crashes only with rocm-versions=rocm-4.3") &&
                 Contains("library libhsa-runtime64: ") &&
                 Contains("rocm-4.1/lib/libhsa-runtime64.so.1 (build id") && !Contains("mix of runtime"));
}

TEST_CASE("cases: a load spins only with two GPUs") {
  const json result = run_test_campaign(
      make_hsa_double_launcher({"DOUBLE_FAULT=spin", "DOUBLE_SPARE=1000"}),
      {"hsa-load", "--runs", "6", "--stall", "5s", "--vary", "devices=1,2", "--set", "threads=1"});
  INFO(get_report_text());
  REQUIRE(result["findings"].size() == 1);
  CHECK(result["findings"][0]["kind"] == "spin");
  CHECK_THAT(get_report_text(), Contains("hangs only with devices=2: 6 of 6 against 0 of 6") &&
                                    Contains("ExecutePM4") && Contains("phase load") &&
                                    Contains("Known: ROCr waits for the GPU to invalidate"));
  CHECK_THAT(read_file_or_empty("night/commands.log"), Contains("health probe"));
  CHECK(result["stop"] == "done");
}

TEST_CASE("cases: the plan for two GPUs runs on OpenCL") {
  const json result = run_test_campaign({"plans/two-gpus.toml", "--runs", "1", "--set", "iterations=1"});
  CHECK(result["outcomes"]["pass"] == 4);
}

TEST_CASE("cases: the third large pool makes the GPU unresponsive, and the campaign stops") {
  const UnresponsiveDriver driver;
  const json result = run_test_campaign(
      make_level_zero_launcher(
          {"DOUBLE_FAULT=wedge", "DOUBLE_UNIT=1048576", "DOUBLE_DRIVER=" + driver.device}),
      {plan_directory + "large-pool.toml", "--vary", "size=3.9m,75%", "--runs", "4", "--stall", "3s"});
  INFO(get_report_text());
  CHECK(result["runs"] == 7);
  CHECK(result["stop"] == "wedged");
  CHECK_THAT(result["findings"].at(0)["tags"].dump(), Contains("unkillable"));
  CHECK_THAT(get_report_text(), Contains("a process of run 7 could not be killed") &&
                                    Contains("below zeMemAllocDevice") &&
                                    Contains("4 pass (size=3.9m), 5 pass (size=75%), 6 pass (size=75%)"));
  const ProcessResult rejected = run_hangtrap({"shrink", "night"});
  CHECK(rejected.exit_status == 2);
  CHECK_THAT(rejected.err, Contains("--yes"));
}

TEST_CASE("cases: with a recover command, the order pattern and the size threshold are found") {
  write_file("plan.toml", "recover = 'rm large-allocations'\nsetup = 'rm -f large-allocations'\n" +
                              read_file_or_empty(plan_directory + "large-pool.toml"));
  write_file("brief.toml", "[limits]\nhealth = '1500ms'\n");
  const json result = run_test_campaign(
      make_level_zero_launcher({"DOUBLE_FAULT=wedge", "DOUBLE_UNIT=4096"}),
      {"plan.toml", "--vary", "size=15k,20k", "--stall", "1500ms", "--rules", "brief.toml"});
  INFO(get_report_text());
  CHECK(result["outcomes"]["hang"] == 4);
  CHECK_THAT(get_report_text(),
             Contains("always the third run with size=20k") && Contains("restored it 4 times"));
  const json shrunk = run_hangtrap({"shrink", "night", "--yes", "--json"}).parse_json();
  INFO(shrunk.dump(1));
  CHECK(shrunk["values"]["size"] == "17k");
  CHECK(shrunk["steps"][0]["passes_at"] == "16k");
}

TEST_CASE("cases: a library has no code for the real architecture") {
  const json result = run_test_campaign(
      make_hsa_double_launcher(),
      {"hsa-isa", "--runs", "1", "--set", "library=/usr/lib/x86_64-linux-gnu/librocrand.so.1", "--vary",
       "env.HSA_OVERRIDE_GFX_VERSION=unset,10.3.0"})["configurations"];
  CHECK_THAT(result[0]["summary"],
             Contains("is gfx1031, reported as gfx1031; the library has code for gfx1030, ") &&
                 Contains("INCOMPATIBLE_ARGUMENTS"));
  CHECK_THAT(
      result[1]["summary"],
      Contains("passes: GPU 0 is gfx1031, reported as gfx1030, and loads the library's code for gfx1030"));
}

TEST_CASE("cases: an error that a passing test prints is found, with its test") {
  const std::string suite =
      R"(printf '\033[0;32m[ RUN      ] \033[mcsrmv/float.3\n'; [ "$HSA_OVERRIDE_GFX_VERSION" ] || echo "x.cpp:7: HIPSPARSE_STATUS_INTERNAL_ERROR"
      echo '[       OK ] csrmv/float.3 (2 ms)'; [ "$HSA_OVERRIDE_GFX_VERSION" ] || printf 'at exit HIPSPARSE_STATUS_INTERNAL_ERROR')";
  const json result = run_test_campaign({plan_directory + "architecture.toml", "--", "sh", "-c", suite});
  const json matches = result["findings"].at(0)["matches"];
  CHECK(matches.at(0) == json{{"line", "at exit HIPSPARSE_STATUS_INTERNAL_ERROR"}, {"count", 5}});
  CHECK(matches.at(1)["test"] == "csrmv/float.3");
  CHECK_THAT(get_report_text(),
             Contains("fails only with HSA_OVERRIDE_GFX_VERSION unset: 5 of 5 against 0 of 5"));
}

TEST_CASE("cases: metric groups show which layer is at fault") {
  const json healthy = run_test_campaign(make_level_zero_launcher(),
                                         {plan_directory + "metric-groups.toml"})["configurations"];
  CHECK_THAT(healthy[0]["summary"],
             Contains("correctly rejects") && Contains("the fault lies above the driver"));
  CHECK_THAT(healthy[1]["summary"], Contains("work alone, in turn and together"));
  const json faulty = run_test_campaign(make_level_zero_launcher({"DOUBLE_FAULT=domains"}),
                                        {plan_directory + "metric-groups.toml"})["configurations"];
  CHECK(faulty[0]["failures"] == 0);
  CHECK_THAT(faulty[1]["summary"],
             Contains("(domain 100) together returned ZE_RESULT_ERROR_UNSUPPORTED_FEATURE"));
}

}  // namespace
}  // namespace hangtrap::test
