#include <unistd.h>

#include "os/files/executable_lookup.hpp"
#include "os/process/environment.hpp"
#include "os/process/process_tree.hpp"
#include "os/process/spawn.hpp"
#include "tests/support/bundles.hpp"
#include "tests/support/doubles.hpp"

namespace hangtrap::test {
namespace {

/// The page's DOM once Chromium has loaded it and run its script.
std::string render_in_browser(const std::string& page, const std::string& query = "") {
  if (!os::find_executable("chromium", os::get_current_environment())) skip_test("Chromium is not on PATH");
  StringList command{"chromium",
                     "--headless",
                     "--disable-gpu",
                     "--disable-quic",
                     "--no-first-run",
                     "--disable-background-networking",
                     "--disable-component-update",
                     "--disable-sync",
                     "--host-resolver-rules=MAP * ~NOTFOUND",
                     "--user-data-dir=profile",
                     "--enable-logging=stderr",
                     "--dump-dom",
                     "file://" + std::filesystem::absolute(page).string() + query};
  if (::geteuid() == 0) command.emplace_back("--no-sandbox");
  const ProcessResult result = run_process(command);
  CHECK_THAT(result.err, !Contains(":CONSOLE"));
  REQUIRE_THAT(result.out, Contains("</footer>"));
  return result.out;
}

std::string extract_between(const std::string& text, const std::string& start, const std::string& end) {
  const size_t from = text.find(start);
  return from == std::string::npos ? "" : text.substr(from, text.find(end, from) - from);
}

TEST_CASE("report: the header shows the finding, its rate, the responsible setting and the next step") {
  run_test_campaign(make_level_zero_launcher({"DOUBLE_FAULT=spin"}),
                    {"ze-build", "--runs", "3", "--stall", "1s", "--jobs", "2", "--vary", "devices=1,2",
                     "--vary", "threads=1,2"});
  const std::string page = render_in_browser("night/report.html");
  CHECK_THAT(extract_between(page, "<header>", "</header>"), Contains("spinning in") && Contains("6 of 12") &&
                                                                 Contains("hangs only with devices=2") &&
                                                                 Contains("Look for GPU HANG"));
  const std::string findings = extract_between(page, "<section id=\"findings\"", "</section>");
  CHECK(findings.find("stuck</em>") < findings.find("All stacks, merged"));
  CHECK_THAT(extract_between(findings, "<li class=\"rt\"", "</ol>"),
             Contains("zeModuleCreate") && Contains("<li class=\"own\""));
  CHECK_THAT(extract_between(page, "<section id=\"matrix\"", "</section>"),
             Contains("<td class=\"hang\"><b>3 of 3</b>") && Contains("<td class=\"pass\"><b>3 passed</b>"));
  CHECK_THAT(extract_between(page, "<section id=\"rates\"", "</section>"),
             Contains("<line x1=\"29.24%\" x2=\"100.00%\""));
  CHECK_THAT(extract_between(page, "<section id=\"timeline\"", "</section>"),
             Contains("<rect class=\"hang\""));
}

TEST_CASE("report: a search shows only what matches, also among 2000 threads") {
  ChildProcess target({"shapes", "plain", "2000"});
  run_hangtrap({"attach", "--out", "seen", target.wait_until_blocked().get_pid_string()});
  CHECK(std::filesystem::file_size("seen/report.html") < 500'000);
  const std::string page = render_in_browser("seen/report.html", "?q=WITH_ALLOCA");
  CHECK_THAT(extract_between(page, "<output", "</output>"), Contains(" found") && !Contains(">0 found"));
  CHECK_THAT(page, Contains("<section id=\"machine\" hidden") && Contains("<section id=\"findings\">"));
}

TEST_CASE("report: program output is escaped in HTML and on the terminal") {
  const std::string text = R"(<script>document.title=1</script><img src=x>'"{{x}})";
  write_file("said", "error " + text + "\x1b]0;\xff\n");
  const ProcessResult result =
      run_hangtrap({"run", "--runs", "1", "--out", "night", "--vary", "n=[" + text + "],\x1b[2J]",
                    "--fail-on", "error", "--", "sh", "-c", "cat said", "{n}"});
  CHECK_THAT(result.out + result.err, Contains("\\x1b") && !Contains("\x1b") && !Contains("\xff"));
  const std::string page = render_in_browser("night/report.html");
  CHECK_THAT(extract_between(page, "<nav>", "</footer>"), Contains("&lt;script&gt;document.title=1") &&
                                                              Contains("{{x}}") && !Contains("<script") &&
                                                              !Contains("<img"));
  CHECK_THAT(page, Contains("<title>hangtrap: "));
}

TEST_CASE("report: a terminal gets colour, unless NO_COLOR is set") {
  run_test_campaign({"--runs", "1", "--", "false"});
  const auto run_on_terminal = [](const std::string& no_colour) {
    return run_process({"env", "TERM=xterm", "NO_COLOR=" + no_colour, "script", "-qc",
                        hangtrap_program + " report night", "/dev/null"})
        .out;
  };
  CHECK_THAT(run_on_terminal(""), Contains("\x1b[1;31m1 failure"));
  CHECK_THAT(run_on_terminal("1"), Contains("1 failure") && !Contains("\x1b"));
}

TEST_CASE("report: it shows the command as it ran") {
  run_test_campaign({"--runs", "1", "--set", "n=4", "--", "false", "${n}", "{n}"});
  create_bundle("night", {"--vendor", "nvidia", "--with-arguments"});
  CHECK_THAT(read_bundle_file("issue-nvidia.md"), Contains("false '${n}' 4"));
}

TEST_CASE("report: an empty argument or variable is distinguished from an unknown one") {
  ChildProcess target({"env", "CUDA_VISIBLE_DEVICES=", "shapes", "plain", "1", ""});
  const json process = capture_stacks_json(target.wait_until_blocked().get_pid())["processes"].at(0);
  CHECK(process["arguments"].back().get<std::string>().empty());
  CHECK(std::ranges::count(process["environment"], json{{"name", "CUDA_VISIBLE_DEVICES"}, {"value", ""}}) ==
        1);
}

TEST_CASE("shrink: it requires --yes to repeat a run that crashed the machine, even before any report") {
  write_sysroot_file("/proc/sys/kernel/random/boot_id", "11111111-1111-1111-1111-111111111111\n");
  ChildProcess campaign_process({hangtrap_program, "run", "--out", "night", "--sysroot", "root", "--", "sh",
                                 "-c", "[ $HANGTRAP_RUN -lt 3 ] && exit 1; touch third; exec sleep 1000"});
  wait_until([] { return std::filesystem::exists("third"); });
  const std::vector<pid_t> descendants = os::list_descendants(campaign_process.get_pid());
  ::kill(campaign_process.get_pid(), SIGKILL);
  campaign_process.wait_for_exit();
  wait_until([&] { return std::ranges::none_of(descendants, is_alive); });
  write_sysroot_file("/proc/sys/kernel/random/boot_id", "22222222-2222-2222-2222-222222222222\n");
  CHECK_THAT(run_hangtrap({"shrink", "night"}).err, Contains("pass --yes"));
}

}  // namespace
}  // namespace hangtrap::test
