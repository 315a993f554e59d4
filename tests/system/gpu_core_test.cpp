#include "harness/gpu_cores/core_files.hpp"
#include "os/files/file_io.hpp"
#include "tests/support/bundles.hpp"
#include "tests/support/gpu_cores.hpp"

namespace hangtrap::test {
namespace {

const std::string dumps_from_first_run = "CUDA_ENABLE_USER_TRIGGERED_COREDUMP=1";

/// `kernel` is "stuck" or "fault", and selects the sample core that the double writes.
StringList make_dump_launcher(const std::string& kernel, const StringList& variables = {}) {
  return StringList{"env", "DOUBLE_KERNEL=" + kernel,
                    "DOUBLE_CORE=" + unpack_sample_core(kernel == "stuck" ? kernel : "assert")} +
         variables + StringList{hangtrap_program};
}

json run_dump_campaign(const StringList& launcher, const std::string& run_count,
                       const std::string& script = "exec cuda_dump_client") {
  return run_test_campaign(launcher, {"--runs", run_count, "--stall", "1s", "--", "sh", "-c", script});
}

json load_run_snapshot(int run_number) {
  return json::parse(read_file_or_empty(fmt::format("night/runs/1-{:06}.json", run_number)));
}

TEST_CASE("gpu dumps: the runs after the first hang name the kernel and line") {
  const json result = run_dump_campaign(make_dump_launcher("stuck"), "3",
                                        "echo \"$CUDA_COREDUMP_PIPE\" >> pipes; exec cuda_dump_client");
  INFO(result.dump(1));
  CHECK(result["outcomes"]["hang"] == 3);
  REQUIRE(result["findings"].size() == 1);
  CHECK(result["findings"][0]["snapshot"] == "runs/1-000002.json");
  CHECK_THAT(result["gaps"].dump(), Contains(dumps_from_first_run));
  CHECK_THAT(result.dump(), !Contains("SIGABRT"));
  CHECK_FALSE(load_run_snapshot(1).contains("queues"));
  const json queue = load_run_snapshot(3)["queues"].at(0);
  CHECK(queue["source"] == "core");
  CHECK(queue["pid"] == load_run_snapshot(3)["samples"][0]["processes"][0]["pid"]);
  CHECK(queue["warps"].at(0)["line"] == 21);

  const StringList stored_cores = os::list_directory("night/dumps");
  REQUIRE(stored_cores.size() == 1);
  const std::string pipes = read_file_or_empty("pipes");
  REQUIRE(pipes.starts_with("\n/dev/shm/"));
  CHECK_THAT(run_shell("ls /dev/shm"), !Contains(pipes.substr(10, pipes.find("-%") - 10)));

  CHECK_THAT(create_bundle("night"), Contains("gather_rows") && !Contains("_Z11gather_rows"));
  create_bundle("night", {"--with-dumps"});
  CHECK(read_bundle_file("dumps/" + stored_cores[0]) == read_file_or_empty("stuck.sample"));
  const std::string private_bundle = create_bundle("night", {"--private"});
  for (const char* name : {"gather_rows", "poll_mailbox", "core_kernels"})
    CHECK(find_leaks(name, private_bundle) == no_leaks);
}

TEST_CASE("gpu dumps: a resumed campaign enables them, and says so") {
  const StringList launcher = make_dump_launcher("stuck");
  run_dump_campaign(launcher, "1");
  const ProcessResult resumed = run_process(launcher + StringList{"resume", "night", "--runs", "2"});
  CHECK_THAT(resumed.out + resumed.err,
             Contains("GPU core dumps are now enabled") && Contains(dumps_from_first_run));
  CHECK(os::list_directory("night/dumps").size() == 1);
}

TEST_CASE("gpu dumps: a fault is named in one run, and is not a crash") {
  const std::string script = GENERATE("exec cuda_dump_client", "cuda_dump_client || exit 3",
                                      "exec env -u LD_PRELOAD cuda_dump_client");
  const json result = run_dump_campaign(make_dump_launcher("fault"), "4", script);
  INFO(result.dump(1));
  CHECK(result["outcomes"]["fail"] == 4);
  REQUIRE(result["findings"].size() == 2);
  CHECK(result["findings"][0]["count"] == 3);
  CHECK(result["findings"][1]["summary"] ==
        "GPU fault: failed assertion in kernel validate_rows(int*, unsigned int) at core_kernels.cu:40");
  CHECK_THAT(result.dump(), !Contains("crashed"));
  CHECK(find_leaks("validate_rows", create_bundle("night", {"--private"})) == no_leaks);
}

TEST_CASE("gpu dumps: runs without a GPU finding keep their environment") {
  run_dump_campaign(make_dump_launcher("pass"), "3",
                    "env >> environments; cuda_dump_client; [ $HANGTRAP_RUN != 1 ] || sleep 100");
  CHECK_THAT(read_file_or_empty("environments"), Contains("HANGTRAP_RUN=3") && !Contains("COREDUMP"));
}

TEST_CASE("gpu dumps: they are disabled if CUDA does not initialize with them") {
  const json result = run_dump_campaign(
      make_dump_launcher("stuck"), "3",
      "[ -z \"$CUDA_COREDUMP_PIPE\" ] || CUDA_COREDUMP_PIPE=absent/pipe; exec cuda_dump_client");
  CHECK(result["outcomes"]["fail"] == 1);
  CHECK(result["outcomes"]["hang"] == 2);
}

TEST_CASE("gpu dumps: each process of a run is dumped, and leaves no CPU core") {
  const json result =
      run_dump_campaign(make_dump_launcher("stuck", {dumps_from_first_run}), "1",
                        "ulimit -c $(ulimit -Hc); cuda_dump_client & cuda_dump_client & wait");
  CHECK(result["outcomes"]["hang"] == 1);
  CHECK(load_run_snapshot(1)["queues"].size() == 2);
  CHECK(run_shell("find . -maxdepth 1 -name 'core*'").empty());
}

TEST_CASE("gpu dumps: the user's own paths are used, and their files stay") {
  run_dump_campaign(make_dump_launcher("stuck", {dumps_from_first_run, "CUDA_COREDUMP_FILE=own.%t.%p",
                                                 "CUDA_COREDUMP_PIPE=trigger"}),
                    "1");
  const json queue = load_run_snapshot(1)["queues"].at(0);
  CHECK(std::filesystem::exists("own.node." + queue["pid"].dump()));
  CHECK(std::filesystem::is_fifo("trigger"));
  CHECK_FALSE(std::filesystem::exists("night/dumps"));
}

TEST_CASE("gpu dumps: the reason is given when there is no core") {
  run_shell("mkdir -p mps && touch mps/control");
  write_file("short.toml", "[limits]\nhealth = \"1s\"\n");
  const auto [variables, reason] = GENERATE(table<StringList, std::string>({
      {{"CUDA_MPS_PIPE_DIRECTORY=mps"}, "MPS is in use"},
      {{"CUDA_MPS_PIPE_DIRECTORY=mps", dumps_from_first_run}, "MPS is in use"},
      {{"CUDA_ENABLE_USER_TRIGGERED_COREDUMP=0"}, "own CUDA core dump settings"},
      {{"CUDA_ENABLE_COREDUMP_ON_EXCEPTION=0", dumps_from_first_run}, "no pipe"},
      {{"DOUBLE_CORE="}, "did not write it within"},
  }));
  const json result =
      run_test_campaign(make_dump_launcher("stuck", variables),
                        {"--rules", "short.toml", "--runs", "2", "--stall", "1s", "--", "cuda_dump_client"});
  CHECK(result["outcomes"]["hang"] == 2);
  CHECK_THAT(result["gaps"].dump(), Contains(reason));
  CHECK(os::list_directory("night/dumps").empty());
}

TEST_CASE("gpu dumps: a run that may continue is not dumped") {
  const StringList launcher = make_dump_launcher(
      "stuck", {dumps_from_first_run, "CUDA_COREDUMP_PIPE=trigger.%p", "CUDA_COREDUMP_FILE=dumped"});
  SECTION("--keep") {
    const json result = run_test_campaign(launcher, {"--keep", "--stall", "1s", "--", "cuda_dump_client"});
    const pid_t kept_process = load_run_snapshot(1)["samples"][0]["processes"][0]["pid"];
    CHECK(is_alive(kept_process));
    ::kill(kept_process, SIGKILL);
    CHECK_THAT(result["gaps"].dump(), Contains("--keep"));
  }
  SECTION("a stall, and then SIGTERM") {
    ChildProcess campaign(launcher + StringList{"run", "--out", "night"} + get_quick_rules_options() +
                          StringList{"--stall", "1h", "--", "cuda_dump_client"});
    wait_until([] {
      return std::ranges::any_of(os::list_directory("night/runs"),
                                 [](const std::string& name) { return name.ends_with(".json"); });
    });
    ::kill(campaign.get_pid(), SIGTERM);
    campaign.wait_for_exit();
  }
  SECTION("attach") {
    ChildProcess target(StringList(launcher.begin(), launcher.end() - 1) + StringList{"cuda_dump_client"});
    target.wait_until_blocked();
    CHECK_THAT(run_hangtrap({"attach", target.get_pid_string()}).out,
               Contains("a dump destroys the CUDA context"));
    CHECK(is_alive(target.get_pid()));
  }
  CHECK_FALSE(std::filesystem::exists("dumped"));
}

TEST_CASE("gpu dumps: warps join the recorded queue that runs their kernel") {
  const std::string name =
      GENERATE("gather_rows", "_Z11gather_rowsPiy", "gather_rows(int*, unsigned long long)");
  const harness::ProcessGpuCore core{.pid = 5,
                                     .content = symbolizer::read_gpu_core(unpack_sample_core("stuck"))};
  Snapshot snapshot;
  snapshot.queues = {{.api = "CUDA", .pid = 4, .kernel = name},
                     {.api = "CUDA", .pid = 5, .kernel = "gather"},
                     {.api = "CUDA", .pid = 5, .id = 1, .kernel = name}};
  harness::add_core_queues(snapshot, core);
  REQUIRE(snapshot.queues.size() == 3);
  CHECK(snapshot.queues[2].warps.size() == 2);
  harness::add_core_queues(snapshot, core);
  CHECK(snapshot.queues.at(3).id == 2);
}

}  // namespace
}  // namespace hangtrap::test
