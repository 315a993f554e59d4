#include "tests/support/recording.hpp"

namespace hangtrap::test {
namespace {

/// Returns `command` wrapped in bubblewrap, with its own PID namespace, user namespace and /proc.
StringList wrap_in_container(const StringList& command) {
  const StringList prefix{"bwrap",         "--dev-bind",     "/",      "/",
                          "--unshare-pid", "--unshare-user", "--proc", "/proc"};
  if (!std::filesystem::exists("/usr/bin/bwrap") || run_process(prefix + StringList{"true"}).exit_status != 0)
    skip_test("bubblewrap cannot run here");
  return prefix + command;
}

TEST_CASE("containers: a hang in bubblewrap has its stacks, its heartbeat and its calls") {
  const json result = run_recorded_campaign(
      wrap_in_container({"sh", "-c", "echo solving 7 >$HANGTRAP_HEARTBEAT; exec opencl_calls hang"}));
  CHECK_THAT(get_finding_details(result), Contains("has been in clFinish on device 0"));
  CHECK_THAT(result["findings"][0]["summary"],
             Contains("below clFinish") && Contains("phase solving, iteration 7"));
  CHECK(result["findings"][0]["calls"]["timeline"].back()["tid"] ==
        result["findings"][0]["culprits"][0]["tid"]);
  CHECK_FALSE(is_alive(result["findings"][0]["culprits"][0]["pid"]));
}

TEST_CASE("containers: attach works from the host") {
  const ChildProcess container(wrap_in_container({"--die-with-parent", "two_locks"}));
  wait_until([&] {
    std::filesystem::remove_all("seen");
    return run_hangtrap({"attach", container.get_pid_string(), "--json", "--out", "seen"})
               .parse_json()["diagnosis"]["kind"] == "deadlock";
  });
  CHECK_THAT(run_hangtrap({"report", "seen"}).out, Contains("two_locks.c"));
}

TEST_CASE("containers: files are not modified if hangtrap's paths resolve to another process's descriptors") {
  write_file("precious", "kept");
  const std::string script =
      "exec 7>>precious; p=/proc/$$/fd/7; HANGTRAP_CRASH_SOCKET=gone HANGTRAP_LIBRARY_LOG=$p "
      "HANGTRAP_HEARTBEAT=$p "
      "sh -c 'echo beat >$HANGTRAP_HEARTBEAT; exit 1'; true";
  CHECK(run_test_campaign({"--runs", "1", "--", "sh", "-c", script})["outcomes"]["pass"] == 1);
  CHECK(read_file_or_empty("precious") == "kept");
}

TEST_CASE("containers: a container client is rejected, with advice to run hangtrap in the container") {
  for (const StringList& command :
       {StringList{"docker", "run", "image"}, StringList{"/usr/bin/kubectl", "exec", "pod"},
        StringList{"sudo", "podman", "run", "image"},
        StringList{"sh", "-c", "cd /; docker --context x run image"}}) {
    const ProcessResult rejected = run_hangtrap(StringList{"run", "--out", "night", "--"} + command);
    CHECK(rejected.exit_status == 2);
    CHECK_THAT(rejected.err, Contains("wrong process") && Contains("Run hangtrap inside"));
  }
  CHECK_FALSE(std::filesystem::exists("night"));
  CHECK(run_hangtrap({"run", "--runs", "1", "--", "echo", "docker", "run"}).exit_status == 0);
  run_shell("cp /bin/sleep docker");
  const ChildProcess client({"./docker", "1000"});
  CHECK_THAT(run_hangtrap({"attach", client.get_pid_string()}).err, Contains("docker top"));
}

}  // namespace
}  // namespace hangtrap::test
