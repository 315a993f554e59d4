#include "scenarios/hsa/compiler.hpp"
#include "tests/support/bundles.hpp"

namespace hangtrap::test {
namespace {

const std::string stuck_kernel_headline = "kernel zanzibar_endless<<<8,128>>> has run for at least ";

/// Compiles a real code object, and returns the command that runs its kernels on the HSA double.
StringList make_hsa_queues_command(const std::string& mode, const std::string& origin = "file",
                                   const std::string& fault = "") {
  if (hsa::find_compiler().empty()) skip_test("needs clang and ld.lld");
  const auto code = hsa::compile_kernel(
      "kernel void prepare(global int* out) { *out = 0; }\n"
      "kernel void slow_step(global int* out) { *out += 1; }\n"
      "kernel void _Z16zanzibar_endlessPi(volatile global int* flag) { while (*flag == 0) continue; }\n",
      "gfx1031", "-nogpulib");
  write_file("code #1.co", code.value());
  return {"env",
          "LD_LIBRARY_PATH=" + doubles_directory + "hsa",
          "DOUBLE_FAULT=" + fault,
          "hsa_queues",
          "code #1.co",
          origin,
          mode};
}

json attach_to_queues(const ChildProcess& target) {
  return run_hangtrap({"attach", "--json", "--out", "seen", target.get_pid_string()}).parse_json();
}

TEST_CASE("AQL queues: attach names the stuck kernel") {
  const std::string origin = GENERATE("file", "memory");
  const std::string fault = GENERATE("", "early-read-index");
  CAPTURE(origin, fault);
  std::filesystem::remove_all("seen");
  ChildProcess target(make_hsa_queues_command("stuck", origin, fault));
  const json result = attach_to_queues(target.wait_until_blocked());
  CHECK_THAT(result["diagnosis"]["summary"], Catch::StartsWith(stuck_kernel_headline) &&
                                                 Contains("; 126 of 129 commands completed; host: ") &&
                                                 Contains("hsa_signal_wait_scacquire"));
  CHECK(result["queues"].size() == 2);
  REQUIRE(result["diagnosis"]["queues"].size() == 1);
  const json& queue = result["diagnosis"]["queues"][0];
  CHECK(queue["kernel"] == "zanzibar_endless(int*)");
  CHECK(queue["is_advancing"] == false);
  CHECK(queue["source"] == "memory");
  CHECK_THAT(result["gaps"].dump(), !Contains("AQL") && !Contains("kernels"));
  CHECK_THAT(run_hangtrap({"report", "seen"}).out,
             Catch::StartsWith(stuck_kernel_headline) &&
                 Contains("    125  completed  kernel prepare<<<8,128>>>\n"
                          "    126  running    kernel zanzibar_endless<<<8,128>>>\n"
                          "    127  queued     barrier, completion signal 1\n"
                          "    128  queued     kernel prepare<<<8,128>>>\n"));
}

TEST_CASE("AQL queues: a missing code object loses only the kernel's name") {
  ChildProcess target(make_hsa_queues_command("stuck"));
  target.wait_until_blocked();
  std::filesystem::remove("code #1.co");
  const json result = attach_to_queues(target);
  CHECK_THAT(result["diagnosis"]["summary"], Catch::StartsWith("kernel <<<8,128>>> has run for"));
  CHECK_THAT(result["gaps"].dump(), Contains("the names of some kernels"));
}

TEST_CASE("AQL queues: a queue that completes commands is advancing") {
  ChildProcess target(make_hsa_queues_command("advancing"));
  const json result = attach_to_queues(target.wait_for_output("ready"));
  CHECK(result["queues"].at(1)["is_advancing"] == true);
  CHECK_FALSE(result["queues"].at(0).contains("is_advancing"));
  CHECK_THAT(result["diagnosis"]["summary"], !Contains("has run"));
}

TEST_CASE("AQL queues: watch names the stuck kernel") {
  ChildProcess target(make_hsa_queues_command("stuck"));
  const json result = run_hangtrap({"watch", "--json", "--stall", "1500ms", "--out", "seen",
                                    target.wait_until_blocked().get_pid_string()})
                          .parse_json();
  CHECK_THAT(result["diagnosis"]["summary"], Catch::StartsWith(stuck_kernel_headline));
}

TEST_CASE("AQL queues: run follows a barrier to the kernel in another queue") {
  const json result = run_test_campaign(StringList{"--runs", "1", "--stall", "2s", "--"} +
                                        make_hsa_queues_command("dependent"));
  const json& finding = result["findings"].at(0);
  CHECK_THAT(finding["summary"], Catch::StartsWith(stuck_kernel_headline));
  CHECK_THAT(finding["details"].dump(),
             Contains("barrier waits for command 127 of queue 1; 0 of 1 command completed"));
  REQUIRE(finding["queues"].size() == 2);
  CHECK(finding["queues"][1]["commands"][0]["awaited_events"][0]["value"] == 1);
  create_bundle("night");
  CHECK_THAT(read_bundle_file("finding-1/queues.txt"), Contains("zanzibar_endless"));
  std::filesystem::remove("sent.zip");
  CHECK(find_leaks("zanzibar", create_bundle("night", {"--private"})) == no_leaks);
}

TEST_CASE("AQL queues: a crash shows the kernel that was running") {
  const json result = run_test_campaign(StringList{"--runs", "1", "--"} + make_hsa_queues_command("abort"));
  CHECK_THAT(result["findings"].at(0)["summary"], Catch::StartsWith("SIGABRT"));
  CHECK_THAT(result["findings"].at(0)["details"].dump(), Contains("zanzibar_endless<<<8,128>>> is running"));
}

TEST_CASE("AQL queues: the spin in a load shows ROCr's internal queue") {
  const json result = run_test_campaign(
      make_hsa_double_launcher({"DOUBLE_FAULT=spin"}),
      {"hsa-load", "--runs", "1", "--stall", "5s", "--set", "devices=2", "--set", "threads=1"});
  CHECK_THAT(result["findings"].at(0)["summary"],
             Catch::StartsWith("PM4 packet has run for at least ") &&
                 Contains("; 0 of 1 command completed; host: spinning in rocr::AMD::AqlQueue::ExecutePM4"));
}

TEST_CASE("AQL queues: the real ROCr without a GPU has none") {
  const json result =
      run_test_campaign(make_rocr_launcher(), {"--runs", "1", "--stall", "2s", "--", "hsa_calls"});
  CHECK_THAT(result["findings"].at(0)["summary"], Contains("libhsa-runtime64"));
  CHECK(result["findings"].at(0)["queues"] == json::array());
  CHECK_THAT(result["findings"].at(0)["gaps"].dump(), !Contains("AQL"));
}

}  // namespace
}  // namespace hangtrap::test
