#include "evidence/output_directory.hpp"
#include "os/files/file_io.hpp"
#include "os/process/helper_process.hpp"
#include "os/process/process_tree.hpp"
#include "os/process/procfs.hpp"
#include "tests/support/doubles.hpp"
#include "tests/support/unresponsive_driver.hpp"

// Tests with processes that are blocked in the kernel, on an unresponsive file system.
namespace hangtrap::test {
namespace {

pid_t wait_for_second_thread_state(const ChildProcess& target, char state) {
  pid_t second_thread = 0;
  wait_until([&] {
    for (const pid_t thread : os::list_numeric_entries(os::make_proc_path(target.get_pid(), "task")))
      second_thread = thread != target.get_pid() ? thread : second_thread;
    return second_thread != 0 && get_task_state(second_thread) == state;
  });
  return second_thread;
}

void check_stuck_thread(const json& stacks, const std::string& state) {
  const json thread = stacks.at("processes").at(0).at("threads").back();
  CHECK(thread["state"] == state);
  CHECK(has_subsequence(get_function_names(thread), {"ioctl", "submit_work"}));
  CHECK_THAT(thread["waiting_in"], Contains("ioctl 0x4b0c on ") && Contains("mount/device"));
  CHECK_THAT(thread["kernel_frames"].dump(), Contains("fuse"));
}

TEST_CASE("stuck: a driver wait is captured and not disturbed") {
  const UnresponsiveDriver driver;
  ChildProcess target({"stuck_client", "wait", driver.device});
  wait_until([&] { return driver.server->read_stdout().find("holding") != std::string::npos; });
  const pid_t thread = wait_for_second_thread_state(target, 'S');
  const json snapshot = run_hangtrap({"attach", "--json", target.get_pid_string()}).parse_json();
  check_stuck_thread(snapshot, "S");
  CHECK(snapshot["diagnosis"]["kind"] == "driver-wait");
  CHECK(snapshot["diagnosis"]["threads"][0] == thread);
  // Any signal or stop would have turned the wait into state D.
  CHECK(get_task_state(thread) == 'S');
}

TEST_CASE("stuck: state D is captured before and after kill -9") {
  const UnresponsiveDriver driver;
  ChildProcess target({"stuck_client", "uninterruptible", driver.device});
  wait_for_second_thread_state(target, 'D');
  check_stuck_thread(capture_stacks_json(target.get_pid()), "D");

  ::kill(target.get_pid(), SIGKILL);
  wait_until([&] { return get_task_state(target.get_pid()) == 'Z'; });
  const json snapshot = run_hangtrap({"attach", "--json", target.get_pid_string()}).parse_json();
  check_stuck_thread(snapshot, "D");
  CHECK(snapshot["diagnosis"]["kind"] == "uninterruptible");
  CHECK(snapshot["diagnosis"]["tags"] == json::array({"unkillable"}));
}

TEST_CASE("stuck: a thread that recovers later is not left stopped") {
  UnresponsiveDriver driver;
  ChildProcess target({"stuck_client", "wait", driver.device});
  driver.server->wait_for_output("holding");
  CHECK(run_hangtrap({"attach", target.get_pid_string()}).exit_status == 0);
  driver.server.reset();
  CHECK_THAT(target.wait_for_exit().out, Contains("recovered"));
}

TEST_CASE("stuck: an unkillable run stops the campaign, unless the plan has a recover command") {
  const UnresponsiveDriver driver;
  write_file("plan.toml",
             "runs = 2\nstall = '1s'\nrecover = 'kill -9 " + driver.server->get_pid_string() + "'");
  const bool recovers = GENERATE(false, true);
  const json result =
      run_test_campaign((recovers ? StringList{"plan.toml"} : StringList{"--runs", "2", "--stall", "1s"}) +
                        StringList{"--", "stuck_client", "wait", driver.device});
  CHECK(result["runs"] == (recovers ? 2 : 1));
  CHECK(result["stop"] == (recovers ? "done" : "wedged"));
  CHECK(result["findings"].at(0)["tags"] == json::array({"unkillable"}));
}

TEST_CASE("stuck: an unreadable interpreter skips one run, and the campaign continues") {
  UnresponsiveDriver driver;
  write_file("stuck", "#!" + driver.device + '\n');
  write_file("healthy", "#!/bin/sh\n");
  write_file("program", "#!/bin/sh\nmv stuck program\n");
  run_shell("chmod +x stuck healthy program");
  ChildProcess campaign_process(
      {hangtrap_program, "run", "--json", "--runs", "3", "--out", "night", "--", "./program"});
  driver.server->wait_for_output("holding");
  const std::vector<pid_t> processes = os::list_descendants(campaign_process.get_pid());
  std::filesystem::rename("healthy", "program");
  const json result = campaign_process.wait_for_exit().parse_json();
  CHECK(result["outcomes"]["pass"] == 2);
  CHECK(result["outcomes"]["skip"] == 1);
  CHECK_THAT(result.dump(), Contains("cannot run ./program: a file system is not responding"));
  // The process that is blocked in exec exits only when its file system responds.
  CHECK(std::ranges::count_if(processes, is_alive) == 1);
}

TEST_CASE("stuck: a killable exec does not restart the supervisor, whose executable could also block") {
  const UnresponsiveDriver driver;
  // Until the FUSE server has read a request, the caller can be killed, as on NFS.
  ::kill(driver.server->get_pid(), SIGSTOP);
  write_file("stuck", "#!" + driver.device + '\n');
  write_file("program", "#!/bin/sh\necho $PPID >>keepers\n");
  write_file("plan.toml", "runs = 3\nafter_each = 'mv program spare; mv stuck program; mv spare stuck'");
  run_shell("chmod +x stuck program");
  const json result = run_test_campaign({"plan.toml", "--", "./program"});
  CHECK(result["outcomes"]["pass"] == 2);
  CHECK(result["outcomes"]["skip"] == 1);
  CHECK(run_shell("uniq keepers | wc -l") == "1\n");
}

TEST_CASE("stuck: a helper that blocks in exec times out, blocks no other helper, and is reaped later") {
  UnresponsiveDriver driver;
  write_file("stuck", "#!" + driver.device + '\n');
  run_shell("chmod +x stuck");
  const os::HelperOutput blocked_helper =
      os::run_helper({"./stuck", {"stuck"}}, make_deadline(1s), os::KiB).value();
  CHECK(blocked_helper.timed_out);
  CHECK(os::run_helper({"/bin/echo", {"echo", "next"}}, make_deadline(60s), os::KiB).value().text ==
        "next\n");
  CHECK_FALSE(blocked_helper.abandonment_token.expired());
  driver.server.reset();
  wait_until([&] { return blocked_helper.abandonment_token.expired(); });
  CHECK(os::list_children(::getpid()).empty());
}

TEST_CASE("stuck: stacks are captured even if the debuginfod client blocks in exec") {
  const UnresponsiveDriver driver;
  write_file("debuginfod-find", "#!" + driver.device + '\n');
  copy_shapes_program();
  run_shell("chmod +x debuginfod-find; strip shapes");
  ChildProcess target({"./shapes", "plain"});
  const ProcessResult result =
      run_process({"env", "PATH=.", "DEBUGINFOD_URLS=file:///nowhere", hangtrap_program, "stacks",
                   "--debuginfod", target.wait_until_blocked().get_pid_string()});
  CHECK(result.exit_status == 0);
  CHECK_THAT(result.out, Contains("__libc_start_main") && Contains("debuginfod did not respond"));
}

TEST_CASE("stuck: unkillable collectors do not accumulate") {
  const UnresponsiveDriver driver;
  create_amd_sysroot();
  create_sysroot_symlink(amd_device_path + "/pp_dpm_sclk", driver.device);
  const json result = run_hangtrap({"run", "--json", "--sysroot", "root", "--runs", "3", "--stall", "200ms",
                                    "--", "sleep", "100"})
                          .parse_json();
  CHECK(result["outcomes"]["hang"] == 3);
  CHECK(result["findings"].at(0)["devices"].at(0)["memory_used"] == 10485760);
  CHECK_THAT(result["findings"][0]["gaps"].dump(), Contains("still stuck"));
  CHECK(driver.server->read_stdout() == "ready\nholding\n");
}

TEST_CASE("stuck: with the mmap lock held, the result is partial and reports the missing evidence") {
  const UnresponsiveDriver driver;
  ChildProcess target({"stuck_client", "mmap-lock", driver.device});
  wait_until([&] {
    return driver.server->read_stdout().find("holding") != std::string::npos &&
           get_task_state(target.get_pid()) == 'D';
  });
  const json stacks = capture_stacks_json(target.get_pid());
  CHECK(stacks["processes"][0]["threads"][0]["waiting_in"].get<std::string>().ends_with("map"));
  CHECK_THAT(stacks["gaps"].dump(), Contains("mmap lock"));
}

TEST_CASE("stuck: with the mmap lock held, cached process data is used") {
  const UnresponsiveDriver driver;
  run_hangtrap(StringList{"run", "--runs", "1", "--stall", "2s", "--out", "night"} +
               get_quick_rules_options() + StringList{"--", "stuck_client", "mmap-lock", driver.device});
  const Snapshot snapshot = load_snapshot("night/runs/1-000001.json");
  const Process& process = snapshot.get_processes().at(0);
  CHECK(process.arguments.at(1) == "mmap-lock");
  CHECK_THAT(process.frames.at(process.threads.at(0).stack.at(0)).function, Contains("map"));
  CHECK(snapshot.diagnosis->kind == HangKind::uninterruptible);
}

}  // namespace
}  // namespace hangtrap::test
