#include <random>

#include "analysis/regex.hpp"
#include "tests/support/bundles.hpp"

namespace hangtrap::test {
namespace {

namespace fs = std::filesystem;

void make_small_bundle() {
  run_test_campaign({"--runs", "6", "--vary", "n=0,1", "--", "sh", "-c", "exit {n}"});
  create_bundle("night");
}

/// Copies sent.zip to changed.zip, with a Python statement run on each `name` and `data`.
void modify_bundle(const std::string& statement) {
  write_file("change.py",
             "import zipfile\nold = zipfile.ZipFile('sent.zip')\nwith zipfile.ZipFile('changed.zip', 'w', "
             "zipfile.ZIP_DEFLATED) as new:\n"
             "  for name in old.namelist():\n    data = old.read(name)\n    " +
                 statement + "\n    new.writestr(name, data)\n");
  run_shell("/usr/bin/python3 change.py");
}

TEST_CASE("bundle: it contains everything a vendor needs, and its checksums match") {
  create_amd_sysroot();
  write_sysroot_file(
      "/sys/kernel/debug/dri/0/amdgpu_fence_info",
      "--- ring 1 (comp_1.0.0) ---\nLast signaled fence          0x0000002a\nLast emitted                 "
      "0x0000002c\n");
  run_test_campaign(make_level_zero_launcher({"DOUBLE_FAULT=spin"}),
                    {"ze-build", "--runs", "1", "--stall", "1s", "--sysroot", "root"});
  const ProcessResult bundle_result = run_hangtrap({"bundle", "night"});
  CHECK_THAT(bundle_result.out, Contains("Included files") && Contains("stacks.txt") &&
                                    Contains("Redactions") && Contains("issue-intel.md"));
  run_shell(
      "unzip -q night/bundle.zip; cd hangtrap-bundle; sha256sum --quiet -c SHA256SUMS; test -s report.html "
      "-a -s summary.json; reproducer/build.sh");
  CHECK(analysis::Regex(
            R"((?s)\nThread \d+ \(LWP \d+ "ze-build"\):.*\n#\d+ +0x0000\w{12} in zeModuleCreate \(\) from /)")
            .is_found_in(read_file_or_empty("hangtrap-bundle/finding-1/stacks.txt")));
  CHECK_THAT(read_file_or_empty("hangtrap-bundle/finding-1/driver/0000-63-00.0/fences.txt"),
             Contains("--- ring 1 (comp_1.0.0) ---\n"));
  CHECK(run_shell("wc -l <hangtrap-bundle/README.txt").size() <= 3);
}

TEST_CASE("bundle: each vendor gets its own completed issue draft") {
  create_amd_sysroot();
  run_test_campaign({"--runs", "4", "--sysroot", "root", "--fail-on", "boom", "--", "sh", "-c",
                     "[ $HANGTRAP_RUN = 1 ] || echo 'boom ``` <img src=x> @everyone'"});
  CHECK(run_hangtrap({"bundle", "night", "--json"}).parse_json()["vendor"] == "amd");
  const auto [vendor, file, expected_fragments] = GENERATE(table<std::string, std::string, StringList>(
      {{"amd",
        "issue-amd.md",
        {"ROCm/TheRock", "[Issue]: ", "### Operating System\n\n    Test Linux 1", "gfx1031",
         "rocminfo --support"}},
       {"Intel", "issue-intel.md", {"Frequently (75-99%); 3 of 4", "**TO ADD:** `ls -l /dev/dri"}},
       {"nvidia",
        "issue-nvidia.md",
        {"Sometimes; 3 of 4", "sudo nvidia-bug-report.sh", "stable release kernel"}},
       {"debian", "issue-debian.txt", {"Package: ", "\nVersion: ", "What outcome did you expect"}}}));
  create_bundle("night", {"--vendor", vendor});
  const std::string issue_draft = read_bundle_file(file);
  for (const std::string& fragment : expected_fragments) CHECK_THAT(issue_draft, Contains(fragment));
  std::istringstream lines(issue_draft);
  for (std::string line; std::getline(lines, line);) {
    if (line.find("<img") != std::string::npos) CHECK(line.starts_with("    "));
  }
  CHECK(run_hangtrap({"bundle", "night", "--vendor", "acme"}).exit_status == 2);
}

TEST_CASE("bundle: the Debian issue draft names the runtime's package") {
  if (!run_hangtrap({"doctor", "--json"}).parse_json()["devices"].empty())
    skip_test("this machine has a GPU");
  run_test_campaign({"drill", "--runs", "1", "--set", "every=1"});
  create_bundle("night");
  CHECK_THAT(read_bundle_file("issue-debian.txt"), Catch::StartsWith("Package: libpocl2\nVersion: 3."));
}

TEST_CASE("bundle: large files are split into parts under 25 MB") {
  make_small_bundle();
  run_shell("head -c 30000000 /dev/urandom >nvidia-bug-report.log.gz; head -c 20000000 /dev/urandom >core");
  const ProcessResult bundle_result = run_hangtrap({"bundle", "night", "-o", "sent.zip", "--vendor", "nvidia",
                                                    "--add", "nvidia-bug-report.log.gz", "--add", "core"});
  CHECK_THAT(bundle_result.out,
             Contains("Split into 3 parts") && Contains("added/core: added by the sender"));
  for (const char* part : {"sent.zip", "sent-part2.zip", "sent-part3.zip"})
    CHECK(fs::file_size(part) < 25'000'000);
  run_shell(
      "for part in sent*.zip; do unzip -q $part; done; cd hangtrap-bundle; sha256sum --quiet -c SHA256SUMS*; "
      "cat added/nvidia*.0* | cmp - ../nvidia-bug-report.log.gz");
  CHECK_THAT(read_bundle_file("README.txt"),
             Contains("NOT REDACTED: added/core") && Contains("In part 3 of 3"));
  CHECK_THAT(read_bundle_file("issue-nvidia.md"), Contains("It is in `added/`"));
  create_bundle("night");
  CHECK(!fs::exists("sent-part2.zip"));
}

TEST_CASE("bundle: it replaces an earlier bundle, and no other file") {
  make_small_bundle();
  create_bundle("night");
  write_file("thesis.zip", "years of work");
  CHECK(run_hangtrap({"bundle", "night", "-o", "thesis.zip"}).exit_status == 2);
  CHECK(read_file_or_empty("thesis.zip") == "years of work");
  run_shell("mkdir thesis; cp thesis.zip thesis/report.html");
  CHECK(run_hangtrap({"report", "sent.zip", "--out", "thesis"}).exit_status == 2);
}

TEST_CASE("bundle: report and compare read it") {
  make_small_bundle();
  const json original = run_hangtrap({"report", "night", "--json"}).parse_json();
  run_shell("mv night elsewhere; unzip -q sent.zip");
  for (const char* input : {"sent.zip", "hangtrap-bundle"}) {
    const json loaded = run_hangtrap({"report", input, "--json"}).parse_json();
    for (const char* key : {"outcomes", "configurations", "effects"}) CHECK(loaded[key] == original[key]);
    CHECK_THAT(read_file_or_empty(loaded["report"]), Contains("fails only with n=1"));
  }
  run_test_campaign({"--runs", "6", "--vary", "n=0,1", "--", "sh", "-c", "exit 0 {n}"});
  CHECK(run_hangtrap({"compare", "sent.zip", "night", "--json"}).parse_json()["verdict"] == "fixed");
}

TEST_CASE("bundle: --debug-dir symbolizes stripped frames by build id") {
  run_shell("mkdir -p app symbols/deep; cp " + program_directory + "shapes app; cp " + program_directory +
            "libvendor.so symbols/deep/any.debug; strip -o app/libvendor.so symbols/deep/any.debug");
  ChildProcess target({"app/shapes", "vendor", "1"});
  run_hangtrap({"attach", "--out", "seen", target.wait_until_blocked().get_pid_string()});
  CHECK(find_leaks("vendor_internal", create_bundle("seen")) == no_leaks);
  const ProcessResult symbolized =
      run_hangtrap({"report", "sent.zip", "--debug-dir", "symbols", "--out", "here"});
  CHECK_THAT(symbolized.out, Contains("vendor_internal") && Contains("vendor.c:"));
  CHECK_THAT(read_file_or_empty("here/report.html"), Contains("vendor_internal"));
}

TEST_CASE("bundle: a corrupt, oversized or newer bundle is rejected with the reason") {
  make_small_bundle();
  const auto [change, expected_error] = GENERATE(table<std::string, std::string>(
      {{R"(data = data.replace(b'"format":1', b'"format":99'))", "format 99 needs a newer hangtrap"},
       {"data = data.replace(b' failed: ', b' passed: ')", "does not match its checksum"},
       {"name = name.replace('machine.txt', '../../escaped')", "points outside the bundle"},
       {"if name.endswith('machine.txt'): data = bytes(300 << 20)", "too large"},
       {"if name.endswith('evidence.json'): data = b'[' * 100000", "nested more than 32 deep"},
       {R"(data = data.replace(b'"configuration":1', b'"configuration":7'))", "damaged"},
       {"if name.endswith('machine.txt'): continue", "machine.txt is missing"},
       {"if name.endswith('evidence.json'): continue", "not a hangtrap bundle"}}));
  modify_bundle(change);
  const ProcessResult result = run_hangtrap({"report", "changed.zip"});
  CHECK(result.exit_status == 2);
  CHECK_THAT(result.err, Contains(expected_error));
  CHECK(!fs::exists("changed-report"));
}

TEST_CASE("bundle: a randomly truncated or corrupted bundle is rejected or read correctly") {
  make_small_bundle();
  const std::string original_bytes = read_file_or_empty("sent.zip");
  std::mt19937 random(11);
  for (int iteration = 0; iteration < 30; ++iteration) {
    std::string bytes = original_bytes;
    iteration % 3 == 0 ? bytes.resize(random() % bytes.size()) : void(bytes[random() % bytes.size()] ^= 0x10);
    write_file("hit.zip", bytes);
    const ProcessResult result = run_hangtrap({"report", "hit.zip", "--json"});
    CHECK((result.exit_status == 2 || result.parse_json()["outcomes"]["fail"] == 6));
  }
}

}  // namespace
}  // namespace hangtrap::test
