#include "tests/support/doubles.hpp"

namespace hangtrap::test {
namespace {

/// Returns the result of one run that appends `records` to the kernel log, and then executes `script`.
json run_with_kernel_records(const std::string& records, const std::string& script) {
  write_sysroot_file("/dev/kmsg", "");
  write_file("records", records);
  return run_test_campaign({"--sysroot", "root", "--runs", "1", "--stall", "1s", "--", "sh", "-c",
                            "cat records >>root/dev/kmsg; " + script});
}

std::string unzip_campaign_bundle() {
  return run_shell(hangtrap_program + " bundle night >/dev/null; unzip -p night/bundle.zip");
}

TEST_CASE("kernel log: a flood of one event does not displace another, and the dropped lines are counted") {
  std::string records;
  for (int index = 0; index < 400; ++index)
    records += "6,1,9,-;xe 0000:18:00.0: [drm] GT0: Fault response: Unsuccessful -ENOENT\n";
  records += "5,2,9,-;xe 0000:18:00.0: [drm] GT0: Timedout job: seqno=4, guc_id=2 in zanzibar [77]\n";
  for (int index = 0; index < 500; ++index) records += "6,3,9,-;usb 1-1: reset high-speed USB device\n";
  const json finding = run_with_kernel_records(records, "exit 1")["findings"].at(0);
  CHECK_THAT(finding["summary"], Contains("GPU page fault on 0000:18:00.0, job timeout on 0000:18:00.0"));
  CHECK(finding["kernel_log"].size() == 30 + 1 + 20);
  CHECK_THAT(unzip_campaign_bundle(), Contains("[370 lines of GPU page fault dropped]") &&
                                          Contains("Timedout job: seqno=4, guc_id=2") &&
                                          Contains("500 other lines omitted") && !Contains("zanzibar"));
}

TEST_CASE("kernel log: an unrecognized driver error is shown to the user, and only counted in a bundle") {
  const std::string error = "amdgpu 0000:63:00.0: amdgpu: <b>doorbell</b> of zanzibar is invalid";
  std::string records = "3,1,9,-;" + error + "\n6,2,9,-;amdgpu 0000:63:00.0: amdgpu: SMU is resuming...\n";
  for (int index = 0; index < 300; ++index) records += "3,3,9,-;usb 1-1: device descriptor read error\n";
  // The log of a hang is in its snapshot, and that of a plain failure in its run.
  const json finding = run_with_kernel_records(records, GENERATE("exit 1", "sleep 100"))["findings"].at(0);
  CHECK_THAT(finding["details"].dump(),
             Contains("Unrecognized GPU driver error: " + error) && !Contains("SMU") && !Contains("usb"));
  CHECK(finding["attribution"] != "application");
  CHECK_THAT(run_hangtrap({"report", "night"}).out, Contains(error));
  CHECK_THAT(read_file_or_empty("night/report.html"),
             Contains("&lt;b&gt;doorbell&lt;/b&gt; of zanzibar") && !Contains("<b>doorbell"));
  CHECK_THAT(unzip_campaign_bundle(), Contains("They include 1 unrecognized GPU driver error") &&
                                          !Contains("zanzibar") && !Contains("doorbell"));
}

TEST_CASE("kernel log: an unrecognized driver error does not affect a passing run") {
  const json result =
      run_with_kernel_records("3,1,9,-;amdgpu 0000:63:00.0: amdgpu: invalid doorbell\n", "true");
  CHECK(result["outcomes"]["pass"] == 1);
  CHECK_THAT(result.dump(), !Contains("doorbell") && !Contains("errors in the kernel log"));
}

TEST_CASE("kernel log: a log that cannot be read to its end is a gap") {
  create_sysroot_symlink("/dev/kmsg", "/dev/urandom");
  json result = run_test_campaign({"--sysroot", "root", "--runs", "1", "--", "false"});
  CHECK_THAT(result["gaps"].dump(), Contains("reading timed out before the end of the log"));
}

}  // namespace
}  // namespace hangtrap::test
