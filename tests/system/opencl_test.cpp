#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

TEST_CASE("opencl: the drill's hang is caught in clFinish, from the run to the bundle") {
  const ProcessResult result = run_hangtrap({"run", "drill", "--runs", "3", "--json", "--out", "night"});
  CHECK(result.exit_status == 1);
  CHECK(result.parse_json()["outcomes"]["pass"] == 2);
  const json finding = result.parse_json()["findings"].at(0);
  CHECK(finding["tags"] == json::array({"drill"}));
  CHECK_THAT(finding["summary"], Contains("drill") && Contains("clFinish"));

  const json bundle = run_hangtrap({"bundle", "night", "--json"}).parse_json();
  run_shell("unzip -q " + bundle["bundle"].get<std::string>());
  const std::string line = run_shell("grep -n 'CL_CHECKED(clFinish' " SOURCE_DIRECTORY
                                     "/scenarios/opencl/drill.cpp | cut -d: -f1 | tr -d '\\n'");
  CHECK_THAT(read_file_or_empty("hangtrap-bundle/finding-1/stacks.txt"),
             Contains("in clFinish") && Contains("drill.cpp:" + line + '\n') &&
                 Contains("Idle by design: PoCL worker"));
  CHECK_THAT(read_file_or_empty("hangtrap-bundle/finding-1/libraries.txt"), Contains("libpocl.so"));
  CHECK_THAT(read_file_or_empty("hangtrap-bundle/README.txt"), Contains(run_shell("uname -r | tr -d '\\n'")));
}

TEST_CASE("opencl: opencl-build passes on two devices") {
  const std::string contexts = GENERATE("shared", "separate");
  const json result = run_hangtrap({"run", "opencl-build", "--runs", "1", "--json", "--set", "devices=2",
                                    "--set", "contexts=" + contexts})
                          .parse_json();
  INFO(result.dump(1));
  CHECK(result["outcomes"]["pass"] == 1);
  CHECK(result["configurations"][0]["values"]["contexts"] == contexts);
}

TEST_CASE("opencl: without a runtime or enough devices, a scenario is skipped with the reason") {
  run_shell("mkdir none");
  const ProcessResult no_runtime_result =
      run_hangtrap({"run", "drill", "--runs", "1", "--set", "env.OCL_ICD_VENDORS=none/"});
  CHECK(no_runtime_result.exit_status == 125);
  CHECK_THAT(no_runtime_result.out, Contains("no OpenCL platform"));
  CHECK_THAT(run_hangtrap({"run", "opencl-build", "--runs", "1", "--set", "devices=9"}).out,
             Contains("needs 9 devices"));
}

}  // namespace
}  // namespace hangtrap::test
