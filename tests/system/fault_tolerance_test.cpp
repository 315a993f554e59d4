#include <random>

#include "os/files/temporary_files.hpp"
#include "os/process/process_tree.hpp"
#include "tests/support/doubles.hpp"
#include "tests/support/unresponsive_driver.hpp"

// Faults during a long campaign: kills, reboots, full disks and unresponsive file systems.
namespace hangtrap::test {
namespace {

/// A command whose third run waits until the file "go" exists.
const StringList pausing_command{
    "--", "sh", "-c",
    "if [ $HANGTRAP_RUN = 3 ]; then echo $$ >waiting; until [ -e go ]; do sleep 0.02; echo "
    ".$((i+=1)); done; fi; echo $HANGTRAP_RUN $PWD $KEPT $API_TOKEN >>ran"};
const StringList five_run_command{hangtrap_program, "run", "--runs", "5", "--out", "night"};

void wait_for_third_run() {
  wait_until([] { return read_file_or_empty("waiting").ends_with('\n'); });
}

json load_report_json() {
  return run_hangtrap({"report", "night", "--json"}).parse_json();
}

void kill_and_wait(ChildProcess& child) {
  ::kill(child.get_pid(), SIGKILL);
  child.wait_for_exit();
  wait_until([] { return load_report_json()["running"] == false; });
}

TEST_CASE("fault tolerance: resume uses the same working directory and environment, and stores no secret") {
  ChildProcess first_session(
      StringList{"env", "KEPT=kept", "API_TOKEN=zanzibar", "DATABASE=pg://me:zanzibar@db"} +
      five_run_command + pausing_command);
  wait_for_third_run();
  CHECK(load_report_json()["runs"] == 2);
  CHECK_THAT(run_hangtrap({"resume", "night"}).err, Contains("still being written"));
  CHECK(run_process(five_run_command + pausing_command).exit_status == 2);
  kill_and_wait(first_session);
  wait_until([] { return !is_alive(std::stoi(read_file_or_empty("waiting"))); });
  CHECK(load_report_json()["outcomes"]["lost"] == 1);
  CHECK(load_report_json()["findings"].empty());
  CHECK(run_process({"grep", "-r", "zanzibar", "night"}).exit_status == 1);

  run_shell("printf '{\"writer\":1,\"num' >>night/journal/1.jsonl; mkdir elsewhere");
  const ProcessResult resumed = run_process({"env", "-C", "elsewhere", "KEPT=changed", "API_TOKEN=new",
                                             hangtrap_program, "resume", "../night", "--json"});
  CHECK(resumed.exit_status == 0);
  CHECK(resumed.parse_json()["outcomes"]["pass"] == 5);
  CHECK(resumed.parse_json()["runs"] == 6);
  CHECK_THAT(read_file_or_empty("ran"),
             Contains("6 " + std::filesystem::current_path().string() + " kept new\n"));
  CHECK(run_hangtrap({"resume", "night", "--json"}).parse_json()["runs"] == 6);
}

TEST_CASE("fault tolerance: each run is counted once when hangtrap is killed at random times") {
  std::mt19937 random(7);
  const StringList campaign_command{hangtrap_program,
                                    "run",
                                    "--runs",
                                    "150",
                                    "--jobs",
                                    "2",
                                    "--vary",
                                    "n=1,2",
                                    "--out",
                                    "night",
                                    "--",
                                    "sh",
                                    "-c",
                                    "echo {n}; echo $HANGTRAP_RUN >>ran; sleep 0.005"};
  for (int iteration = 0; iteration < 5; ++iteration) {
    const size_t target_size = read_file_or_empty("ran").size() + 1 + random() % 60;
    ChildProcess session_process(iteration == 0 ? campaign_command
                                                : StringList{hangtrap_program, "resume", "night"});
    wait_until([&] {
      return read_file_or_empty("ran").size() >= target_size || !is_alive(session_process.get_pid());
    });
    kill_and_wait(session_process);
  }
  const json result = run_hangtrap({"resume", "night", "--json"}).parse_json();
  for (const json& configuration : result["configurations"]) CHECK(configuration["runs"] == 150);
  CHECK(result["runs"] == 300 + result["outcomes"]["lost"].get<int>());
  CHECK(run_shell("sort ran | uniq -d").empty());
}

TEST_CASE("fault tolerance: resume rejects a program that has changed") {
  run_shell("echo true >job.sh");
  run_test_campaign({"--runs", "1", "--", "sh", "job.sh"});
  run_shell("echo 'true # edited' >job.sh");
  const ProcessResult result = run_hangtrap({"resume", "night", "--runs", "2"});
  CHECK(result.exit_status == 2);
  CHECK_THAT(result.err, Contains("job.sh has changed"));
  CHECK(load_report_json()["runs"] == 1);
}

TEST_CASE("fault tolerance: resume rejects a program whose own library has changed") {
  run_shell(
      "echo 'int answer(void) { return 0; }' >own.c; cc -shared -fPIC -Wl,--build-id own.c -o libown.so");
  run_test_campaign({"--runs", "1", "--set", "env.LD_PRELOAD=./libown.so", "--", "/bin/true"});
  run_shell("sed -i s/0/1/ own.c; cc -shared -fPIC -Wl,--build-id own.c -o libown.so");
  CHECK_THAT(run_hangtrap({"resume", "night", "--runs", "2"}).err, Contains("libown.so has changed"));
}

TEST_CASE("fault tolerance: a secret that is passed under another name is not stored") {
  const StringList secret_launcher{"env", "HF_TOKEN=zanzibar", "ARGS=x zanzibar", hangtrap_program};
  write_file("plan.toml", "[set]\nenv.PASSED = '${HF_TOKEN}'");
  run_test_campaign(secret_launcher,
                    {"plan.toml", "--runs", "1", "--stall", "1s", "--", "sh", "-c",
                     "echo $1 $PASSED $ARGS >>seen; exec shapes plain 1 $1", "sh", "zanzibar"});
  CHECK(run_process({"grep", "-r", "zanzibar", "night"}).exit_status == 1);
  CHECK_THAT(run_hangtrap({"resume", "night", "--runs", "2"}).err, Contains("HF_TOKEN looks like a secret"));
  run_process(secret_launcher + StringList{"resume", "night", "--runs", "2"});
  CHECK(read_file_or_empty("seen") == "zanzibar zanzibar x zanzibar\nzanzibar zanzibar x zanzibar\n");
}

TEST_CASE(
    "fault tolerance: a varied number is shown and resumed, and a secret's placeholder is not redacted "
    "again") {
  const StringList launcher{"env", "DB_PASSWORD=secret", hangtrap_program};
  const json result =
      run_test_campaign(launcher, {"--runs", "1", "--vary", "env.MAX_TOKEN=128,131072", "--", "sh", "-c",
                                   "echo $MAX_TOKEN $0 | tee -a seen; exit 1", "secret"});
  CHECK(result["configurations"][1]["values"]["env.MAX_TOKEN"] == "131072");
  CHECK_THAT(result["findings"].at(0)["summary"], Catch::EndsWith("128 <secret DB_PASSWORD>"));
  run_process(launcher + StringList{"resume", "night", "--runs", "2"});
  CHECK(run_shell("sort seen") == "128 secret\n128 secret\n131072 secret\n131072 secret\n");
}

TEST_CASE("fault tolerance: a run that was lost to a reboot is a finding, with that boot's kernel log") {
  write_sysroot_file("/proc/sys/kernel/random/boot_id", "11111111-1111-1111-1111-111111111111\n");
  ChildProcess first_session(five_run_command + StringList{"--sysroot", "root"} + pausing_command);
  wait_for_third_run();
  const std::vector<pid_t> descendants = os::list_descendants(first_session.get_pid());
  ::kill(first_session.get_pid(), SIGKILL);
  first_session.wait_for_exit();
  wait_until([&] { return std::ranges::none_of(descendants, is_alive); });
  write_sysroot_file("/proc/sys/kernel/random/boot_id", "22222222-2222-2222-2222-222222222222\n");
  write_sysroot_file("/sys/fs/pstore/dmesg-efi-1",
                     "<3>[ 9.1] NVRM: Xid (PCI:0000:02:00): 79, GPU has fallen off the bus.\n");
  write_sysroot_file("/sys/fs/pstore/dmesg-efi-0",
                     "<3>[ 7.7] amdgpu 0000:c5:00.0: amdgpu: GPU reset begin!\n");
  run_shell("touch -d '3 years ago' root/sys/fs/pstore/dmesg-efi-0");
  run_shell("head -c 300 /dev/zero >>night/journal/1.jsonl");
  CHECK_THAT(load_report_json()["findings"].at(0)["summary"],
             Contains("the machine went down") && Contains("GPU lost (Xid 79)") && !Contains("GPU reset"));
  const ProcessResult resumed = run_hangtrap({"resume", "night", "--json"});
  CHECK(resumed.exit_status == 1);
  CHECK(resumed.parse_json()["runs"] == 5);
}

TEST_CASE("fault tolerance: a journal that another node has just written is not taken over") {
  run_test_campaign({"--runs", "1", "--", "true"});
  run_shell(R"(echo '{"host":"another-node","boot_id":"1"}' >night/journal/2.jsonl)");
  CHECK_THAT(run_hangtrap({"resume", "night", "--runs", "2"}).err,
             Contains("still being written, on another-node"));
  run_shell("touch -d '2 minutes ago' night/journal/2.jsonl");
  CHECK(run_hangtrap({"resume", "night", "--runs", "2", "--json"}).parse_json()["outcomes"]["pass"] == 2);
}

TEST_CASE("fault tolerance: SIGHUP does not terminate the campaign") {
  ChildProcess campaign_process(five_run_command + pausing_command);
  wait_for_third_run();
  ::kill(-campaign_process.get_pid(), SIGHUP);
  write_file("go", "");
  CHECK(campaign_process.wait_for_exit().exit_status == 0);
  CHECK(load_report_json()["outcomes"]["pass"] == 5);
}

TEST_CASE("fault tolerance: SIGTERM to every process, as from a batch system, stops the campaign cleanly") {
  ChildProcess campaign_process(five_run_command + pausing_command);
  wait_for_third_run();
  std::vector<pid_t> descendants = os::list_descendants(campaign_process.get_pid());
  std::ranges::reverse(descendants);
  for (const pid_t descendant : descendants) ::kill(descendant, SIGTERM);
  const ProcessResult result = campaign_process.wait_for_exit();
  CHECK(result.exit_status == 0);
  CHECK_THAT(result.out, Contains("2 pass, 1 interrupted") && Contains("hangtrap resume night"));
}

TEST_CASE("fault tolerance: a failing health probe stops the campaign") {
  write_file("brief.toml", "[limits]\nhealth = '3s'\n");
  write_file(
      "plan.toml",
      "command = 'empty_pipe'\nruns = 5\nstall = '1s'\nhealth = 'false'\nrecover = 'echo tried >recovery'");
  const json result = run_test_campaign({"plan.toml", "--rules", "brief.toml"});
  CHECK(result["runs"] == 2);
  CHECK_THAT(result["stopped"], Contains("remained unresponsive after run 2"));
  CHECK(read_file_or_empty("recovery") == "tried\n");
}

TEST_CASE("fault tolerance: later runs of a finding are only counted") {
  const json result =
      run_test_campaign({"--runs", "40", "--", "sh", "-c", "yes | head -c 2000000; exec crashes fault"});
  CHECK(result["findings"].at(0)["count"] == 40);
  CHECK(run_shell("ls night/runs/*.json | wc -l") == "5\n");
  CHECK(std::stoi(run_shell("du -sm night")) < 32);
}

TEST_CASE("fault tolerance: a full disk stops the campaign and corrupts nothing") {
  if (run_process({"unshare", "-m", "true"}).exit_status != 0) skip_test("mounting needs root");
  const std::string size = GENERATE("300k", "6m");
  std::filesystem::remove_all("disk");
  const ProcessResult result =
      run_process({"unshare", "-m", "sh", "-c", "mkdir disk; mount -t tmpfs -o size=" + size + R"( none disk
      $0 run --runs 1500 --out disk/night -- sh -c 'head -c 5000 /dev/zero' >first.txt 2>&1; echo $? >>first.txt
      mount -o remount,size=100m disk; $0 resume disk/night --json)",
                   hangtrap_program});
  CHECK_THAT(read_file_or_empty("first.txt"),
             Contains("the disk is full") && Contains(" pass") && Catch::EndsWith("\n2\n"));
  CHECK(result.parse_json()["outcomes"]["pass"] == 1500);
  CHECK_THAT(result.parse_json()["gaps"].dump(), !Contains("damaged"));
}

TEST_CASE("fault tolerance: a killed supervisor leaves no process, and its run is counted") {
  write_file("plan.toml", "setup = 'echo $PPID >stage'\ncleanup = 'echo done >cleaned'");
  ChildProcess campaign_process({hangtrap_program, "run", "plan.toml", "--out", "night", "--", "sh", "-c",
                                 "setsid sleep 100 & echo $! >daemon; echo $PPID >keeper; wait"});
  wait_until([] { return read_file_or_empty("keeper").ends_with('\n'); });
  const pid_t hook_supervisor = std::stoi(read_file_or_empty("stage"));
  ::kill(hook_supervisor, SIGKILL);
  wait_until([&] { return !is_alive(hook_supervisor); });
  ::kill(std::stoi(read_file_or_empty("keeper")), SIGKILL);
  CHECK_THAT(campaign_process.wait_for_exit().err, Contains("keeper was killed"));
  CHECK_FALSE(is_alive(std::stoi(read_file_or_empty("daemon"))));
  CHECK(read_file_or_empty("cleaned") == "done\n");
  CHECK(load_report_json()["outcomes"]["lost"] == 1);
}

TEST_CASE("fault tolerance: a supervisor that is killed between runs is replaced") {
  write_file("plan.toml", "runs = 2\nafter_each = 'touch waits; until test -e killed; do sleep 0.01; done'");
  ChildProcess campaign_process(
      {hangtrap_program, "run", "plan.toml", "--out", "night", "--", "sh", "-c", "echo $PPID >keeper"});
  wait_until([] { return std::filesystem::exists("waits"); });
  const pid_t supervisor = std::stoi(read_file_or_empty("keeper"));
  ::kill(supervisor, SIGKILL);
  wait_until([&] { return get_task_state(supervisor) == '-'; });
  write_file("killed", "");
  CHECK(campaign_process.wait_for_exit().exit_status == 0);
  CHECK(load_report_json()["outcomes"]["pass"] == 2);
}

TEST_CASE("fault tolerance: a supervisor exits if its client has closed the socket") {
  ChildProcess starter({"python3", "-c", R"(import socket, subprocess
ours, theirs = socket.socketpair()
ours.close()
subprocess.run([')" BUILD_DIRECTORY R"(/hangtrap-keeper'], stdin=theirs, check=True))"});
  CHECK(starter.wait_for_exit(30s).exit_status == 0);
}

/// Mounts a tmpfs at "disk" with `mount_options` and runs `script` with hangtrap as $0. Returns the JSON
/// report.
json run_with_small_disk(const std::string& mount_options, const std::string& script) {
  if (run_process({"unshare", "-m", "true"}).exit_status != 0) skip_test("mounting needs root");
  return run_process({"unshare", "-m", "sh", "-c",
                      "mkdir disk; mount -t tmpfs -o " + mount_options + " none disk; (" + script +
                          ") >said.txt 2>&1; rm -f disk/filler*; cp -r disk/night .; $0 report night --json",
                      hangtrap_program})
      .parse_json();
}

TEST_CASE("fault tolerance: the start and the end of each run are journalled on a full disk") {
  const json result = run_with_small_disk("size=1m", R"(
      $0 run --runs 200 --jobs 2 --out disk/night -- sh -c 'echo >>ran; cat /dev/zero >>disk/filler 2>/dev/null; true')");
  CHECK_THAT(read_file_or_empty("said.txt"), Contains("the disk is full"));
  CHECK(result["runs"] >= read_file_or_empty("ran").size());
  CHECK(result["outcomes"]["lost"] == 0);
}

TEST_CASE("fault tolerance: reserved space preserves the current run when blocks or inodes run out") {
  run_shell("rm -rf disk night");
  write_file("fill.sh",
             GENERATE("cat /dev/zero >disk/filler", "while touch disk/filler$((i+=1)); do :; done"));
  const json result = run_with_small_disk("size=8m,nr_inodes=60", R"(
      $0 run --out disk/night -- sh -c 'sh fill.sh 2>/dev/null; echo last words; exec crashes fault')");
  CHECK(result["stop"] == "disk-full");
  CHECK_THAT(read_file_or_empty("said.txt"), Contains("Report: "));
  CHECK(result["findings"].at(0).contains("snapshot"));
  CHECK_THAT(read_file_or_empty("night/runs/1-000001.log"), Contains("last words"));
}

TEST_CASE("fault tolerance: a finding shows a later snapshot if the disk was full for the first") {
  write_file("job.sh", "[ $HANGTRAP_RUN = 2 ] || cat /dev/zero >disk/filler 2>/dev/null; exec crashes fault");
  const json result = run_with_small_disk(
      "size=1m", "$0 run --runs 2 --out disk/night -- sh job.sh; rm disk/filler; $0 resume disk/night");
  CHECK(result["findings"].at(0)["count"] == 2);
  CHECK(result["findings"].at(0).value("snapshot", "") == "runs/2-000002.json");
}

TEST_CASE("fault tolerance: a stall snapshot is used if the disk is full for the final snapshot") {
  write_file("job.sh", R"sh(until [ -e disk/night/runs/1-000001.stall-1.json ]; do sleep 0.1; done
      while :; do cat /dev/zero >>disk/filler; done)sh");
  const json result = run_with_small_disk(
      "size=1m", "sh job.sh 2>/dev/null & $0 run --runs 1 --stall 6s --out disk/night -- sleep 100; kill $!");
  CHECK(result["findings"].at(0).value("snapshot", "") == "runs/1-000001.json");
}

TEST_CASE("fault tolerance: a file size limit that is too low for --record is reported") {
  const ProcessResult result = run_process(
      {"prlimit", "--fsize=100000000", hangtrap_program, "run", "--record", "--out", "night", "--", "true"});
  CHECK_THAT(result.err, Contains("ulimit"));
  CHECK_FALSE(std::filesystem::exists("night"));
}

TEST_CASE("fault tolerance: a temporary file left by a kill is removed, unless its writer is alive") {
  run_test_campaign({"--runs", "1", "--", "true"});
  run_shell(
      "for file in runs/1-000001.json report.html; do touch night/$file.hangtrap-draft-$(uname "
      "-n)-$$-aBc123; done");
  const std::string in_use = os::make_temporary_file_template("night/report.html");
  write_file(in_use, "");
  CHECK(run_hangtrap({"resume", "night"}).exit_status == 0);
  CHECK(run_shell("find night -name '*draft*'") == in_use + '\n');
}

TEST_CASE("fault tolerance: resume waits for a journal writer that is exiting") {
  run_test_campaign({"--runs", "1", "--", "true"});
  ChildProcess exiting_writer({"flock", "night/journal/1.jsonl", "sh", "-c", "echo locked; sleep 1"});
  exiting_writer.wait_for_output("locked");
  CHECK(run_hangtrap({"resume", "night", "--runs", "2"}).exit_status == 0);
}

TEST_CASE("fault tolerance: another job's endless run does not block the recover command") {
  write_file("brief.toml", "[limits]\nhealth = '6s'\ncommand = '3s'\n");
  write_file("plan.toml",
             "runs = 2\njobs = 2\nstall = '3s'\nhealth = 'test -e well'\nrecover = 'touch well'");
  const json result =
      run_test_campaign({"plan.toml", "--rules", "brief.toml", "--", "sh", "-c", R"(case $HANGTRAP_RUN in
      1) exec sleep 100;; 2) while sleep 0.1; do echo step $((i+=1)); done;; esac)"});
  CHECK(result["stop"] == "done");
  for (const char* outcome : {"hang", "interrupted", "pass"}) CHECK(result["outcomes"][outcome] == 1);
}

TEST_CASE("fault tolerance: an unresponsive input file skips runs, and the campaign continues") {
  const UnresponsiveDriver driver;
  write_file("input", "");
  const json result = run_test_campaign(
      {"--runs", "3", "--input", "input", "--", "sh", "-c",
       "ln -sf " + driver.device + " input; kill -STOP " + driver.server->get_pid_string()});
  CHECK(result["outcomes"]["pass"] == 1);
  CHECK(result["outcomes"]["skip"] == 2);
}

TEST_CASE("fault tolerance: a --junit FIFO without a reader does not block hangtrap") {
  run_shell("mkfifo results.xml");
  const ProcessResult result = run_hangtrap({"run", "--runs", "1", "--junit", "results.xml", "--", "true"});
  CHECK(result.exit_status == 2);
  CHECK_THAT(result.out, Contains("1 pass"));
  CHECK_THAT(result.err, Contains("cannot write results.xml"));
}

}  // namespace
}  // namespace hangtrap::test
