#include "tests/support/bundles.hpp"
#include "tests/support/doubles.hpp"

namespace hangtrap::test {
namespace {

/// Runs a campaign as if on `node`, with one AMD GPU of architecture `gfx_version`.
void run_on_fake_node(const std::string& node, const std::string& gfx_version, const StringList& command) {
  std::filesystem::remove_all("root");
  write_sysroot_file(kfd_path + "/topology/nodes/1/properties",
                     "simd_count 80\ngfx_target_version " + gfx_version + '\n');
  run_process(StringList{"env", "SLURMD_NODENAME=" + node, "VERSION=" + gfx_version, hangtrap_program, "run",
                         "--sysroot", "root", "--out", node, "--runs", "6", "--vary", "size=1,2", "--"} +
              command);
}

TEST_CASE("merge: output directories from several machines show which architecture fails") {
  const StringList command{"sh", "-c", "echo {size}; [ $VERSION != 100301 ]"};
  run_on_fake_node("ash", "100300", command);
  run_on_fake_node("birch", "100301", command);
  run_on_fake_node("cedar", "100301", command);
  run_on_fake_node("deodar", "90000", command);
  const json result =
      run_hangtrap({"report", "ash", "birch", "cedar", "deodar", "./ash/", "--json"}).parse_json();
  CHECK(result["runs"] == 48);
  CHECK(result["answers"].at(0) == "fails only on gfx1031: 24 of 24 against 0 of 24");
  CHECK(result["effects"].at(0)["factor"] == "architecture");
  CHECK(result["findings"].at(0)["nodes"].size() == 2);
  CHECK(result["findings"][0]["output"] == "birch/runs/1-000001.log");
  CHECK(result["devices"].at(0)["isa"] == "gfx1031");
  CHECK_THAT(read_file_or_empty("merged-report/report.html"), Contains("node deodar"));

  run_on_fake_node("elm", "90000", {"sh", "-c", "echo {size}"});
  const ProcessResult rejected = run_hangtrap({"report", "ash", "elm"});
  CHECK(rejected.exit_status == 2);
  CHECK_THAT(rejected.err, Contains("ran different commands"));
}

}  // namespace
}  // namespace hangtrap::test
