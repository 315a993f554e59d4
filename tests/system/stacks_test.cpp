#include <regex>

#include "os/process/procfs.hpp"
#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

const StringList expected_shape_frames{"park", "inlined_step", "inner", "with_alloca", "outer", "main"};

json get_first_thread(const json& stacks) {
  return stacks.at("processes").at(0).at("threads").at(0);
}

json get_frame_by_function(const json& thread, const std::string& function) {
  for (const json& frame : thread["frames"]) {
    if (frame.value("function", "") == function) return frame;
  }
  FAIL("no frame " << function << " in " << thread.dump(1));
  return {};
}

StringList find_regex_matches(const std::string& text, const std::string& pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), {}};
}

TEST_CASE("stacks: every address agrees with eu-stack") {
  const std::string program = GENERATE("shapes", "shapes-O0", "shapes-frame-pointers", "shapes-static");
  const std::string shape = GENERATE("threads", "signal", "vendor", "recursion");
  CAPTURE(program, shape);
  ChildProcess target({program, shape, "3"});
  const json stacks = capture_stacks_json(target.wait_until_blocked().get_pid(), {"--names-only"});
  StringList actual;
  for (const json& thread : stacks["processes"][0]["threads"]) {
    for (const json& frame : thread["frames"]) actual.push_back(frame["pc"].get<std::string>().substr(2));
  }
  CHECK(actual ==
        find_regex_matches(run_shell("eu-stack -q -p " + target.get_pid_string()), "#\\d+ +0x0*([0-9a-f]+)"));
  CHECK(actual.size() > 5);
}

TEST_CASE("stacks: functions, inlined calls and lines agree with gdb") {
  ChildProcess target({GENERATE("shapes", "shapes-O0", "shapes-frame-pointers"), "plain"});
  const json thread = get_first_thread(capture_stacks_json(target.wait_until_blocked().get_pid()));
  StringList actual;
  for (const json& frame : thread["frames"]) {
    if (frame.value("file", "").ends_with("shapes.c"))
      actual.push_back(frame.value("function", "") + ':' + frame["line"].dump());
  }
  const std::string gdb_output =
      std::regex_replace(run_shell("gdb -nx -batch -ex bt -p " + target.get_pid_string()),
                         std::regex(R"(#\d+ +(?:\w+ in )?(\w+) \(.*shapes\.c(:\d+))"), "<$1$2>");
  CHECK(actual == find_regex_matches(gdb_output, R"(<(\w+:\d+)>)"));
  CHECK(has_subsequence(get_function_names(thread), expected_shape_frames));
  CHECK(get_frame_by_function(thread, "inlined_step")["inlined"] == true);
  CHECK(thread["waiting_in"] == "pause");
}

TEST_CASE("stacks: a running thread is unwound, also through the vDSO") {
  ChildProcess target({"shapes", "clock"});
  target.wait_for_output("ready");
  wait_until([&] {
    const json thread = get_first_thread(capture_stacks_json(target.get_pid()));
    if (thread["frames"].at(0).value("module", "") != "[vdso]") return false;
    CHECK(has_subsequence(get_function_names(thread), {"read_the_clock", "main"}));
    return true;
  });
}

TEST_CASE("stacks: a stripped library gives module, offset and build id, and no adjacent symbol's name") {
  copy_shapes_program();
  run_shell("strip libvendor.so");
  ChildProcess target({"./shapes", "vendor"});
  const json thread = get_first_thread(capture_stacks_json(target.wait_until_blocked().get_pid()));
  CHECK(has_subsequence(get_function_names(thread), {"inner", "?", "vendor_wait", "main"}));
  const json unnamed_frame =
      *std::ranges::find_if(thread["frames"], [](const json& frame) { return !frame.contains("function"); });
  CHECK_THAT(unnamed_frame["module"], Contains("libvendor.so"));
  CHECK_THAT(run_shell("readelf -n libvendor.so"), Contains(unnamed_frame["build_id"].get<std::string>()));
  CHECK_THAT(run_shell("addr2line -fe " + program_directory + "libvendor.so " +
                       unnamed_frame["offset"].get<std::string>()),
             Contains("vendor_internal"));
}

TEST_CASE("stacks: symbols come from a separate debug file if its build id matches") {
  copy_shapes_program();
  run_shell(
      "objcopy --only-keep-debug --compress-debug-sections shapes shapes.debug; strip shapes; "
      "objcopy --add-gnu-debuglink=shapes.debug shapes");
  ChildProcess target({"./shapes", "plain"});
  CHECK(has_subsequence(
      get_function_names(get_first_thread(capture_stacks_json(target.wait_until_blocked().get_pid()))),
      expected_shape_frames));
  run_shell("objcopy --only-keep-debug " + program_directory + "shapes-O0 shapes.debug");
  CHECK_FALSE(
      has_subsequence(get_function_names(get_first_thread(capture_stacks_json(target.get_pid()))), {"main"}));
}

TEST_CASE("stacks: names come from MiniDebugInfo") {
  copy_shapes_program();
  run_shell(
      "objcopy --only-keep-debug shapes mini; strip --strip-debug mini; xz mini; strip shapes; "
      "objcopy --add-section .gnu_debugdata=mini.xz shapes");
  ChildProcess target({"./shapes", "plain"});
  CHECK(has_subsequence(
      get_function_names(get_first_thread(capture_stacks_json(target.wait_until_blocked().get_pid()))),
      {"park", "inner", "outer", "main"}));
}

TEST_CASE("stacks: debuginfod is queried only on request") {
  copy_shapes_program();
  run_shell(
      "id=$(readelf -n shapes | sed -n 's/.*Build ID: //p'); mkdir -p server/buildid/$id; "
      "cp shapes server/buildid/$id/debuginfo; strip shapes");
  ChildProcess target({"./shapes", "plain"});
  const std::string current_directory = std::filesystem::current_path();
  const StringList command{"env",
                           "DEBUGINFOD_URLS=file://" + current_directory + "/server",
                           "DEBUGINFOD_CACHE_PATH=" + current_directory + "/cache",
                           hangtrap_program,
                           "stacks",
                           target.wait_until_blocked().get_pid_string()};
  CHECK_THAT(run_process(command).out, !Contains("with_alloca"));
  CHECK_FALSE(std::filesystem::exists("cache"));
  CHECK_THAT(run_process(command + StringList{"--debuginfod"}).out, Contains("with_alloca"));
}

TEST_CASE("stacks: a library that was replaced is unwound as it was loaded") {
  copy_shapes_program();
  ChildProcess target({"./shapes", "vendor"});
  target.wait_until_blocked();
  run_shell("rm libvendor.so; cp " + program_directory + "libstuck_plugin.so libvendor.so");
  // Without these capabilities the deleted file cannot be opened, and has to be rebuilt from memory.
  const StringList unprivileged = ::geteuid() == 0
                                      ? StringList{"setpriv", "--bounding-set=-sys_admin,-checkpoint_restore"}
                                      : StringList();
  for (const StringList& prefix : {StringList(), unprivileged}) {
    const json thread = get_first_thread(
        run_process(prefix + StringList{hangtrap_program, "stacks", "--json", target.get_pid_string()})
            .parse_json());
    CHECK(has_subsequence(get_function_names(thread), {"inner", "vendor_wait", "main"}));
  }
}

TEST_CASE("stacks: a process in another mount and PID namespace is symbolized") {
  if (run_process({"unshare", "-rmpf", "true"}).exit_status != 0) skip_test("namespaces are not available");
  ChildProcess launcher({"unshare", "-rmpf", "sh", "-c",
                         "mkdir box; mount -t tmpfs box box; cp " + program_directory + "shapes " +
                             program_directory + "libvendor.so box; exec box/shapes vendor"});
  launcher.wait_for_output("ready");
  const pid_t namespaced_pid = std::stoi(read_file_or_empty(
      os::make_proc_path(launcher.get_pid(), "task/" + launcher.get_pid_string() + "/children")));
  wait_until([&] { return get_task_state(namespaced_pid) == 'S'; });
  CHECK(has_subsequence(get_function_names(get_first_thread(capture_stacks_json(namespaced_pid))),
                        {"inlined_step", "vendor_internal", "main"}));
}

TEST_CASE("stacks: a deep recursion is complete in JSON and folded in text") {
  ChildProcess target({GENERATE("shapes", "shapes-O0"), "recursion", "10000"});
  const StringList functions =
      get_function_names(get_first_thread(capture_stacks_json(target.wait_until_blocked().get_pid())));
  CHECK(std::ranges::count(functions, "recurse") == 10000);
  const std::string text = run_hangtrap({"stacks", target.get_pid_string()}).out;
  CHECK_THAT(text, Contains("recursion") && Contains("in main"));
  CHECK(std::ranges::count(text, '\n') < 40);
}

TEST_CASE("stacks: unwinding continues past generated code, and frames found by stack scanning are marked") {
  ChildProcess target({"shapes", "generated"});
  const json thread = get_first_thread(capture_stacks_json(target.wait_until_blocked().get_pid()));
  CHECK(has_subsequence(get_function_names(thread), {"inner", "?", "through_generated_code", "main"}));
  CHECK(get_frame_by_function(thread, "through_generated_code")["origin"] == "searched");
}

TEST_CASE("stacks: threads with identical stacks are printed once") {
  ChildProcess target({"shapes", "threads", "300"});
  const std::string text = run_hangtrap({"stacks", target.wait_until_blocked().get_pid_string()}).out;
  CHECK(find_regex_matches(text, "(run_outer)").size() == 1);
  CHECK_THAT(text, Contains("300 threads"));
}

TEST_CASE("stacks: control characters in a process name are escaped") {
  ChildProcess target(
      {"sh", "-c",
       R"(printf 'a\033[2J\n) R\377' >/proc/$$/comm; echo ready; mkfifo never; read word <never)"});
  const std::string text = run_hangtrap({"stacks", target.wait_until_blocked().get_pid_string()}).out;
  CHECK_THAT(text, Contains(R"(a\x1b[2J\n) R\xff)") && !Contains("\x1b"));
  CHECK(get_first_thread(capture_stacks_json(target.get_pid()))["state"] == "S");
}

}  // namespace
}  // namespace hangtrap::test
