#include "tests/support/fake_sysroot.hpp"

namespace hangtrap::test {
namespace {

json run_with_sysroot(const StringList& options, const StringList& command) {
  return run_hangtrap(StringList{"run", "--json", "--sysroot", "root", "--out", "night"} + options +
                      StringList{"--"} + command)
      .parse_json();
}

TEST_CASE("kernel log: a run gets the lines of its own interval, including those after the kill") {
  create_amd_sysroot();
  const json result = run_with_sysroot({"--runs", "2", "--stall", "1s"}, {"sh", "-c", R"(
      log() { echo "3,2,200,-;$1" >>root/dev/kmsg; }
      [ $HANGTRAP_RUN = 1 ] && { log "INFO: task zanzibar:12 blocked for more than 122 seconds."; exit; }
      log "amdgpu 0000:63:00.0: amdgpu: ring comp_1.3.0 timeout, signaled seq=70, emitted seq=71"
      log "audit: comm=zanzibar"
      echo 97 >root/sys/class/drm/card0/device/gpu_busy_percent
      trap 'log "NVRM: Xid (PCI:0000:07:00): 109, pid=42, name=zanzibar, channel 7"; exit' TERM
      sleep 100 & wait)"});
  const json finding = result["findings"].at(0);
  CHECK_THAT(finding["summary"],
             Contains("the kernel logged: ring timeout on 0000:63:00.0, Xid 109 on 0000:07:00.0") &&
                 !Contains("hung task"));
  REQUIRE(finding["kernel_log"].size() == 3);
  CHECK(finding["kernel_log"][2]["after_the_end"] == true);
  CHECK_THAT(result["remarks"].dump(), Contains("in run 1: hung task"));
  const std::string bundle = run_shell(hangtrap_program + " bundle night; unzip -p night/bundle.zip");
  CHECK_THAT(bundle, Contains("signaled seq=70") && Contains("load, %: 0 -> 97") && !Contains("zanzibar"));
}

TEST_CASE("kernel log: the lines of real hangs are recognised") {
  const auto [line, event] = GENERATE(table<std::string, std::string>(
      {{"amdgpu 0000:c5:00.0: amdgpu: MES failed to respond to msg=REMOVE_QUEUE", "queue scheduler timeout"},
       {"amdgpu 0000:c5:00.0: amdgpu: GPU reset begin!. Source:  3", "GPU reset"},
       {"amdgpu 0000:66:00.0: amdgpu: [gfxhub] page fault (src_id:0 ring:153 vmid:8 pasid:32773)",
        "GPU page fault"},
       {"i915 0000:03:00.0: [drm] GPU HANG: ecode 12:10:85defffa, in app [4242]", "GPU hang"},
       {"xe 0000:09:00.0: [drm] GT0: Engine reset: engine_class=ccs, logical_mask: 0x1, guc_id=2",
        "GPU reset"},
       {"xe 0000:3d:00.0: [drm] Tile0: GT0: Timedout job: seqno=15, lrc_seqno=15, guc_id=9, flags=0x20 in "
        "app [4242]",
        "job timeout"},
       {"NVRM: Xid (PCI:0000:02:00): 79, GPU has fallen off the bus.", "GPU lost (Xid 79)"}}));
  run_shell("rm -rf night");
  write_sysroot_file("/dev/kmsg", "");
  const json finding =
      run_with_sysroot({"--runs", "1"},
                       {"sh", "-c", "echo '" + line + "' >>root/dev/kmsg; exit 1"})["findings"]
          .at(0);
  CHECK(finding["kernel_log"].at(0)["event"] == event);
}

TEST_CASE("GPU memory leak: memory that stays allocated is a finding, unless another process holds it") {
  create_amd_sysroot();
  const bool is_held_by_other_process = GENERATE(false, true);
  run_shell("rm -rf night; mkdir -p root" + kfd_path + "/proc/77");
  const json result = run_with_sysroot(
      {"--runs", "1"},
      {"sh", "-c",
       "echo 8600420352 >root" + amd_device_path + "/mem_info_vram_used" +
           (is_held_by_other_process ? "; echo 8589934592 >root" + kfd_path + "/proc/77/vram_13261" : "")});
  REQUIRE(result["findings"].size() == (is_held_by_other_process ? 0 : 1));
  if (!is_held_by_other_process)
    CHECK_THAT(result["findings"][0]["summary"], Contains("8.0 GiB of GPU memory on 0000:63:00.0"));
}

TEST_CASE("GPU memory leak: memory that the driver still accounts to an exited run is a finding") {
  create_amd_sysroot();
  const json result = run_with_sysroot(
      {"--runs", "1"},
      {"sh", "-c",
       "cd root" + kfd_path + "; mkdir -p proc/$$; echo 8589934592 | tee proc/$$/vram_13261 >$OLDPWD/root" +
           amd_device_path + "/mem_info_vram_used"});
  CHECK(result["findings"].at(0)["outcome"] == "leftover");
}

TEST_CASE(
    "libraries: they are recorded for a run that fails immediately, and mixed installations are reported") {
  create_amd_sysroot();
  const StringList libraries{"./rocm-4.0/lib/libhsa-runtime64.so.1.2.40000",
                             "./rocm-4.3/lib/librocprofiler64.so.1.0.40300"};
  for (const std::filesystem::path path : libraries) {
    std::filesystem::create_directories(path.parent_path());
    std::filesystem::copy_file(program_directory + "libvendor.so", path);
  }
  const json result = run_with_sysroot({"--runs", "2"}, StringList{"loads_and_fails"} + libraries);
  CHECK_THAT(result["libraries"].dump(),
             Contains(R"("version":"1.2.40000")") && Contains("build_id") && Contains("libc.so"));
  CHECK_THAT(result["findings"].at(0)["hints"].at(0)["summary"],
             Contains("mix") && Contains("rocm-4.0") && Contains("rocm-4.3"));
}

TEST_CASE("libraries: missing code for this GPU is a hint only for a failed run") {
  create_amd_sysroot();
  const json result = run_with_sysroot(
      {"--runs", "2"},
      {"sh", "-c", "[ $HANGTRAP_RUN = 1 ] || LD_PRELOAD=$LD_PRELOAD:librocrand.so.1 /bin/false"});
  INFO(result.dump(1));
  CHECK_THAT(result["findings"].at(0)["hints"].at(0)["summary"],
             Contains("has code for gfx1030 but not for this gfx1031; to test that, vary "
                      "HSA_OVERRIDE_GFX_VERSION=10.3.0"));
  run_shell("rm -r night");
  CHECK_THAT(run_with_sysroot({"--runs", "1"}, {"sh", "-c", "! loads_and_fails librocrand.so.1"}).dump(),
             !Contains("HSA_OVERRIDE"));
}

TEST_CASE("environment: a variable that the program has set itself is in the snapshot") {
  ChildProcess target(
      {"/usr/bin/python3", "-c",
       "import os, time; os.environ['CUDA_VISIBLE_DEVICES'] = '3'; print('ready', flush=True); "
       "time.sleep(100)"});
  CHECK(get_fact(run_hangtrap({"attach", "--json", target.wait_until_blocked().get_pid_string()})
                     .parse_json()["processes"][0]["environment"],
                 "CUDA_VISIBLE_DEVICES") == "3");
}

}  // namespace
}  // namespace hangtrap::test
