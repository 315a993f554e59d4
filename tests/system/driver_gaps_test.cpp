#include <fmt/format.h>

#include "os/files/file_io.hpp"
#include "os/process/procfs.hpp"
#include "tests/support/bundles.hpp"

namespace hangtrap::test {
namespace {

/// Serves the files of the program driver_fs in the sysroot.
class DriverFileServer {
 public:
  DriverFileServer() {
    std::filesystem::create_directory("mount");
    if (server_.emplace(StringList{"driver_fs", "mount"})
            .wait_for_output("ready")
            .read_stdout()
            .find("cannot") != std::string::npos)
      skip_test("FUSE needs root and /dev/fuse");
  }

  void link_file(const std::string& path, const std::string& behavior) const {
    std::filesystem::remove("root" + path);
    create_sysroot_symlink(path, os::make_proc_path(server_->get_pid(), "root") +
                                     std::filesystem::absolute("mount/" + behavior).string());
  }
  std::string read_log() const { return server_->read_stdout(); }

 private:
  std::optional<ChildProcess> server_;
};

const std::string devcoredump_path = "/sys/class/devcoredump/devcd1/data";

json attach_with_sysroot(ChildProcess& target, const StringList& variables = {}) {
  std::filesystem::remove_all("seen");
  return run_process(StringList{"env"} + variables +
                     StringList{hangtrap_program, "attach", "--json", "--sysroot", "root", "--out", "seen",
                                target.wait_until_blocked().get_pid_string()})
      .parse_json();
}

/// Returns the reasons of the gaps whose item is `item`.
std::string get_gap_reasons(const json& result, const std::string& item) {
  std::string reasons;
  for (const json& gap : result["gaps"]) {
    if (gap["what"] == item) reasons += gap["why"].get<std::string>();
  }
  return reasons;
}

std::string make_dump_pages(int page_count) {
  std::string content;
  for (int index = 0; index < page_count; ++index) content.append(4096, static_cast<char>('a' + index % 26));
  return content;
}

TEST_CASE("driver dumps: a slow dump is copied after the snapshot, and is partial until then") {
  create_amd_sysroot();
  const DriverFileServer server;
  server.link_file(devcoredump_path, "slow");
  ChildProcess target({"shapes", "plain"});
  const json snapshot = attach_with_sysroot(target);
  CHECK(get_fact(snapshot["devices"].at(0)["facts"], "load, %") == "0");
  CHECK(snapshot["dumps"].at(0)["what"] == "partial devcoredump");
  CHECK_THAT(get_gap_reasons(snapshot, "the end of the devcoredump"), Contains("still in progress"));
  create_bundle("seen", {"--with-dumps"});
  CHECK_THAT(read_bundle_file("README.txt"), Contains("partial devcoredump"));
  CHECK_THAT(read_bundle_file("dumps/*"), Catch::StartsWith(make_dump_pages(1)));

  write_file("fast", "");
  const std::string path = "seen/" + snapshot["dumps"].at(0)["file"].get<std::string>();
  wait_until([&] { return !std::filesystem::exists(path + ".partial"); });
  CHECK((read_file_or_empty(path) == make_dump_pages(1000)));
  CHECK_THAT(run_hangtrap({"report", "seen", "--json"}).out,
             Contains("devcoredump") && !Contains("partial dev") && !Contains("the end of the"));
}

TEST_CASE("driver dumps: a campaign waits for a copy that grows") {
  create_amd_sysroot();
  const DriverFileServer server;
  server.link_file(devcoredump_path, "slow");
  ChildProcess campaign({hangtrap_program, "run", "--json", "--sysroot", "root", "--out", "night", "--runs",
                         "1", "--", "false"});
  wait_until([&] { return campaign.read_stderr().find("waiting for the copy") != std::string::npos; });
  write_file("fast", "");
  const json dumps = campaign.wait_for_exit().parse_json()["dumps"];
  REQUIRE(dumps.size() == 1);
  CHECK(dumps[0]["what"] == "devcoredump");
  CHECK(os::list_directory("night/dumps").size() == 1);
  CHECK((read_file_or_empty("night/" + dumps[0]["file"].get<std::string>()) == make_dump_pages(1000)));
}

TEST_CASE("driver dumps: the start of a dump that expires or blocks is kept") {
  const auto [behavior, reason] = GENERATE(table<std::string, std::string>(
      {{"expiring", "the driver discarded it"}, {"blocking", "still in progress"}}));
  std::filesystem::remove_all("root");
  create_amd_sysroot();
  const DriverFileServer server;
  server.link_file(devcoredump_path, behavior);
  const json result = run_test_campaign({"--sysroot", "root", "--runs", "1", "--", "false"});
  REQUIRE(result["dumps"].size() == 1);
  CHECK(result["dumps"][0]["what"] == "partial devcoredump");
  CHECK_THAT(get_gap_reasons(result, "the end of the devcoredump"), Contains(reason));
  CHECK((read_file_or_empty("night/" + result["dumps"][0]["file"].get<std::string>()) == make_dump_pages(3)));
  // The campaign collects three times, and must not leave a blocked reader each time.
  CHECK(server.read_log() == (behavior == "blocking" ? "ready\nholding\n" : "ready\n"));
}

TEST_CASE("driver dumps: an unreadable dump after a failed run is a gap") {
  create_amd_sysroot();
  const DriverFileServer server;
  server.link_file("/pending/data", std::to_string(EIO));
  const json result = run_test_campaign(
      {"--sysroot", "root", "--runs", "1", "--", "sh", "-c",
       "mkdir root/sys/class/devcoredump; mv root/pending root/sys/class/devcoredump/devcd1; false"});
  CHECK(get_gap_reasons(result, "devcoredump") == "Input/output error");
}

TEST_CASE("driver gaps: a failed read has its true cause") {
  create_amd_sysroot();
  const DriverFileServer server;
  server.link_file(amd_device_path + "/gpu_busy_percent", std::to_string(EBUSY));
  server.link_file(amd_device_path + "/pp_dpm_sclk", std::to_string(EPERM));
  server.link_file(amd_device_path + "/pp_dpm_mclk", std::to_string(EOPNOTSUPP));
  server.link_file("/var/lib/dpkg/status", std::to_string(EIO));
  create_sysroot_symlink("/sys/module/amdgpu/parameters", "parameters");
  write_sysroot_file("/sys/kernel/debug/dri/0/amdgpu_fence_info", std::string(70'000, '\n'));
  write_sysroot_file("/proc/cpuinfo", std::string(70'000, '\n'));
  ChildProcess target({"shapes", "plain"});
  const json snapshot = attach_with_sysroot(target);
  CHECK_THAT(get_gap_reasons(snapshot, "load, %"), Contains("GPU reset"));
  CHECK_THAT(get_gap_reasons(snapshot, "shader clock levels"), Contains("GPU reset"));
  CHECK_THAT(get_gap_reasons(snapshot, "some packages"), Contains("dpkg's database cannot be read"));
  CHECK_THAT(get_gap_reasons(snapshot, "module parameters"), Contains("symbolic links"));
  CHECK_THAT(get_gap_reasons(snapshot, "the end of fences"), Contains("64 KiB"));
  CHECK_THAT(snapshot["gaps"].dump(), !Contains("memory clock") && !Contains("cpuinfo"));
}

TEST_CASE("driver gaps: a GPU whose power state blocks is not called suspended") {
  create_amd_sysroot();
  run_shell("cd root" + amd_device_path + "/power; rm runtime_status; mkfifo runtime_status");
  ChildProcess target({"shapes", "plain"});
  const json snapshot = attach_with_sysroot(target);
  CHECK_THAT(get_gap_reasons(snapshot, "load, clocks and power"), Contains("power state timed out"));
  CHECK(get_fact(snapshot["devices"].at(0)["facts"], "load, %") == "absent");
}

TEST_CASE("driver gaps: KFD's directories are named by the host's process ids") {
  create_amd_sysroot();
  ChildProcess target({"shapes", "plain"});
  const std::string pid = target.get_pid_string();
  const std::string queue_fact = "process " + pid + ": KFD queue 0 type";
  write_sysroot_file(kfd_path + "/proc/" + pid + "/queues/0/type", "1");
  write_sysroot_file(kfd_path + "/proc/" + pid + "/pasid", "0\n");
  create_sysroot_symlink("/proc/self/ns/pid", "pid:[4026531836]");
  create_sysroot_symlink("/proc/" + pid + "/fd/3", "/dev/kfd");
  json snapshot = attach_with_sysroot(target);
  CHECK(get_fact(snapshot["drivers"], queue_fact) == "1");
  CHECK_THAT(snapshot["drivers"].dump(), !Contains("PASID"));
  CHECK_THAT(snapshot["gaps"].dump(), !Contains("KFD"));

  std::filesystem::remove("root/proc/self/ns/pid");
  create_sysroot_symlink("/proc/self/ns/pid", "pid:[4026532501]");
  snapshot = attach_with_sysroot(target);
  CHECK(get_fact(snapshot["drivers"], queue_fact) == "absent");
  CHECK_THAT(get_gap_reasons(snapshot, "KFD queues, evictions and faults"), Contains("--pid=host"));

  std::filesystem::remove_all("root/sys/class/kfd");
  CHECK_THAT(attach_with_sysroot(target)["gaps"].dump(), Contains("/sys/class/kfd is not visible"));
  std::filesystem::remove("root/proc/" + pid + "/fd/3");
  CHECK_THAT(attach_with_sysroot(target)["gaps"].dump(), !Contains("KFD"));
}

TEST_CASE("driver gaps: xe's blocking fdinfo files are read after all other files") {
  create_drm_card(0, "xe", "8086:56C0", "0000:09:00.0");
  write_sysroot_file("/sys/class/drm/card0/device/hwmon/hwmon3/energy2_input", "81\n");
  write_sysroot_file("/proc/driver/nvidia/gpus/0000:07:00.0/information", "Model: \t\t NVIDIA A100\n");
  ChildProcess target({"shapes", "plain"});
  run_shell(fmt::format(
      "mkdir -p root/proc/{0}/fd root/proc/{0}/fdinfo; cd root/proc/{0}; mkfifo $(seq -f fdinfo/%g 50); "
      "for n in $(seq 50); do ln -s /dev/dri/renderD128 fd/$n; done",
      target.get_pid()));
  const json snapshot = attach_with_sysroot(target);
  CHECK(snapshot["devices"].at(0)["name"] == "NVIDIA A100");
  CHECK(get_fact(snapshot["devices"].at(1)["facts"], "package energy, uJ") == "81");
  CHECK_THAT(get_gap_reasons(snapshot, "DRM client"), Contains("timed out"));
  CHECK_THAT(get_gap_reasons(snapshot, "some driver and machine files"), Contains("skipped"));
}

TEST_CASE("driver gaps: Sysman is read on xe and on i915, or its failure is reported") {
  const auto [fault, wedged, reason] = GENERATE(table<std::string, std::string, std::string>(
      {{"none", "yes", ""},
       {"legacy-i915", "yes", ""},
       {"legacy-xe", "absent", "zesDevicePciGetProperties returned 0x78000001"},
       {"device-lost", "yes", "zesMemoryGetState returned 0x70000001"}}));
  CAPTURE(fault);
  std::filesystem::remove_all("root");
  create_drm_card(0, fault == "legacy-i915" ? "i915" : "xe", "8086:E20B", "0000:09:00.0");
  ChildProcess target({"shapes", "plain"});
  const json snapshot = attach_with_sysroot(target, {"LD_LIBRARY_PATH=" + doubles_directory + "sysman",
                                                     "DOUBLE_FAULT=" + fault, "ZES_ENABLE_SYSMAN=1"});
  REQUIRE(snapshot["devices"].size() == 1);
  CHECK(get_fact(snapshot["devices"][0]["facts"], "wedged") == wedged);
  CHECK(snapshot["devices"][0].value("memory_used", 0) == (reason.empty() ? 3072 : 0));
  CHECK(get_gap_reasons(snapshot, "some device information from Sysman") == reason);
}

TEST_CASE("driver gaps: a failed NVML query is reported, and a missing function is not") {
  ChildProcess target({"shapes", "plain"});
  std::filesystem::create_directory("root");
  CHECK(get_gap_reasons(attach_with_sysroot(target, {"LD_LIBRARY_PATH=" + doubles_directory + "nvml",
                                                     "NVML_DOUBLE_IS_LOST=1"}),
                        "some device information from NVML") == "nvmlDeviceGetPowerUsage returned 15");
}

TEST_CASE("process gaps: descriptors beyond the limit are reported") {
  std::filesystem::create_directory("root");
  ChildProcess target({"python3", "-c",
                       "import os, resource\n"
                       "limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]\n"
                       "resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))\n"
                       "if limit < 4200: exit(print('ready, but the limit is low'))\n"
                       "for _ in range(4100): os.dup(1)\n"
                       "print('ready', flush=True)\n"
                       "os.read(os.pipe()[0], 1)\n"});
  if (target.wait_for_output("ready").read_stdout() != "ready\n") skip_test("RLIMIT_NOFILE is below 4,200");
  CHECK_THAT(attach_with_sysroot(target)["gaps"].dump(), Contains("first 4,096 descriptors"));
}

TEST_CASE("process gaps: an NCCL process group without a flight recorder pipe is reported") {
  const std::string thread_name = GENERATE("pt_nccl_watchdg", "pt_gloo_runloop");
  std::filesystem::create_directory("root");
  ChildProcess job({"env", "NCCL_JOB_THREAD_NAME=" + thread_name, "python3",
                    std::string(SOURCE_DIRECTORY) + "/tests/doubles/nccl_job.py",
                    doubles_directory + "nccl-2.28.9/libnccl.so.2", "late"});
  CHECK(get_gap_reasons(attach_with_sysroot(job), "PyTorch's flight recorder")
            .starts_with("it needs TORCH_NCCL") == (thread_name == "pt_nccl_watchdg"));
}

}  // namespace
}  // namespace hangtrap::test
