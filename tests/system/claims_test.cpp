// Checks that hangtrap reports only conclusions that its evidence supports.
#include "tests/support/bundles.hpp"
#include "tests/support/recording.hpp"

namespace hangtrap::test {
namespace {

TEST_CASE("claims: compare does not report fixed if some runs are unreadable") {
  run_hangtrap({"run", "--runs", "20", "--out", "before", "--", "false"});
  run_hangtrap({"run", "--runs", "20", "--out", "after", "--", "sh", "-c", "[ $((HANGTRAP_RUN % 2)) = 0 ]"});
  run_shell(GENERATE(R"(sed -i 's/"outcome":"fail"/"outcome":"f?il"/' after/journal/1.jsonl)",
                     R"(sed -i '/"outcome":"fail"/d' after/journal/1.jsonl)"));
  create_bundle("after");
  for (const char* after : {"after", "sent.zip"}) {
    const json result = run_hangtrap({"compare", "before", after, "--json"}).parse_json();
    CHECK(result["verdict"] == "not-known");
    CHECK_THAT(result["cautions"].dump(), Contains("journal/1.jsonl"));
  }
  run_shell("rm -r before after");
}

TEST_CASE("claims: compare names the options that differ") {
  run_hangtrap({"run", "--runs", "3", "--out", "before", "--fail-on", "boom", "--", "true"});
  run_hangtrap({"run", "--runs", "3", "--out", "after", "--jobs", "3", "--timeout", "1m", "--", "true"});
  const std::string output = run_hangtrap({"compare", "before", "after"}).out;
  CHECK_THAT(output,
             !Contains("Nothing differs") && Contains("jobs") && Contains("timeout") && Contains("fail_on"));
  CHECK_THAT(run_hangtrap({"compare", "before", "before"}).out, Contains("Nothing differs"));
}

TEST_CASE("claims: an application deadlock gets a vendor issue draft only on request") {
  create_amd_sysroot();
  const json result =
      run_test_campaign({"--runs", "1", "--sysroot", "root", "--set", "env.LD_PRELOAD=libOpenCL.so.1", "--",
                         "env", "HANGTRAP_RUN=2", "two_locks"});
  CHECK(result["findings"].at(0)["attribution"] == "application");
  const json bundle_result = run_hangtrap({"bundle", "night", "--json"}).parse_json();
  CHECK(bundle_result["form"] == "issue.md");
  CHECK_FALSE(bundle_result.contains("vendor"));
  CHECK(run_hangtrap({"bundle", "night", "--json", "--vendor", "amd"}).parse_json()["form"] ==
        "issue-amd.md");
}

TEST_CASE("claims: a deadlock in the program's callback is attributed to the application") {
  write_file("app.c", R"(#include <CL/cl.h>
#include <pthread.h>
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void on_built(cl_program program, void* data) { pthread_mutex_lock(&mutex); }
int main(void) {
  const char* source = "kernel void k(void) {}";
  cl_platform_id platform;
  cl_device_id device;
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  pthread_mutex_lock(&mutex);
  return clBuildProgram(clCreateProgramWithSource(context, 1, &source, NULL, NULL), 0, NULL, "", on_built, NULL);
})");
  run_shell("cc -g app.c -o app -lOpenCL -pthread");
  const json finding = run_test_campaign({"--runs", "1", "--stall", "10s", "--", "./app"})["findings"].at(0);
  CHECK(finding["kind"] == "deadlock");
  CHECK(finding["attribution"] == "application");
}

TEST_CASE("claims: a wait for the GPU is attributed only when there is evidence") {
  const json unrecorded = run_test_campaign({"--runs", "1", "--stall", "5s", "--", "opencl_calls", "hang"});
  CHECK(unrecorded["findings"].at(0)["attribution"] == "unknown");
  CHECK(run_recorded_campaign({"zanzibar_builds"}, make_build_fault_launcher())["findings"].at(
            0)["attribution"] == "runtime");
}

TEST_CASE(
    "claims: a user event that is never set is an application bug, and its reproducer is not verified") {
  const json result = run_recorded_campaign({"opencl_calls", "hang"});
  CHECK(result["findings"].at(0)["attribution"] == "application");
  CHECK_THAT(get_finding_details(result), Contains("a user event that the program never set"));
  const json reproducer_result =
      run_hangtrap({"reproducer", "night", "--json", "--verify", "--runs", "1"}).parse_json();
  CHECK(reproducer_result["same"] == 1);
  CHECK(reproducer_result["verified"] == false);
  CHECK(find_leaks("verified: the same", create_bundle("night")) == no_leaks);
  CHECK_THAT(read_bundle_file("issue.md"), Contains("the application, which waits for a user event"));
}

TEST_CASE("claims: --real-kernels includes the kernels that pyopencl loads from its cache") {
  write_file("app.py", R"(import numpy, pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
program = cl.Program(context, 'kernel void zanzibar(global int* out) { out[0] = 1; }').build(cache_dir='cache')
program.zanzibar(queue, (1,), None, cl.Buffer(context, cl.mem_flags.READ_WRITE, 4))
queue.finish()
)");
  run_shell("/usr/bin/python3 app.py");
  REQUIRE(run_test_campaign(
              {"--record", "--runs", "1", "--", "/usr/bin/python3", "app.py"})["outcomes"]["pass"] == 1);
  const json reproducer_result =
      run_hangtrap({"reproducer", "night", "--json", "--real-kernels", "--verify", "--runs", "1"})
          .parse_json();
  INFO(reproducer_result.dump(1));
  CHECK(reproducer_result["real_kernels"] == true);
  CHECK(reproducer_result["verified"] == true);
  CHECK_THAT(read_file_or_empty("night/reproducer/reproducer.cpp"),
             Contains("clCreateProgramWithBinary") && Contains("clEnqueueNDRangeKernel"));
  CHECK_THAT(read_file_or_empty("night/reproducer/kernels/1"), Contains("zanzibar"));
}

TEST_CASE("claims: --real-kernels reports a recording without kernel code") {
  run_test_campaign({"--record", "--runs", "1", "--", "/usr/bin/python3", "-c",
                     "import pyopencl; pyopencl.Context(pyopencl.get_platforms()[0].get_devices())"});
  CHECK_THAT(run_hangtrap({"reproducer", "night", "--real-kernels"}).out,
             Contains("no kernel code") && !Contains("your real kernels"));
}

TEST_CASE("claims: a number in a plan keeps its original spelling") {
  write_file("plan.toml",
             "\xef\xbb\xbf"
             "command = ['echo', 'größe', 1e3, '{version}', 0x10]\r\nruns = 1\r\nin_order = true\r\n"
             "[vary]\r\nversion = [3.9, 3.10,\t3.1 # the oldest\r\n]\r\n");
  run_test_campaign({"plan.toml"});
  CHECK(run_shell("cat night/runs/*.log") == "größe 1e3 3.9 0x10\ngröße 1e3 3.10 0x10\ngröße 1e3 3.1 0x10\n");
}

TEST_CASE("claims: a bundle's README lists only the files that it contains") {
  run_test_campaign({"--runs", "1", "--", "false"});
  create_bundle("night");
  CHECK_THAT(read_bundle_file("README.txt"), Contains("machine.txt") && !Contains("stacks.txt") &&
                                                 !Contains("calls.txt") && !Contains("ranks.txt"));
  run_test_campaign({"--runs", "1", "--", "crashes", "fault"});
  create_bundle("night");
  CHECK_THAT(read_bundle_file("README.txt"), Contains("stacks.txt") && !Contains("calls.txt"));
}

}  // namespace
}  // namespace hangtrap::test
