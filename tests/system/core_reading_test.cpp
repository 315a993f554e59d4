#include "scenarios/hsa/compiler.hpp"
#include "tests/support/bundles.hpp"
#include "tests/support/cores.hpp"
#include "tests/support/gpu_cores.hpp"

// stacks --core and attach --core.
namespace hangtrap::test {
namespace {

const std::string core_memory_script = SOURCE_DIRECTORY "/tests/programs/core_memory.py";

StringList get_main_thread_functions(const json& stacks) {
  return get_function_names(stacks.at("processes").at(0).at("threads").at(0));
}

TEST_CASE("cores: frames agree with gdb's") {
  const std::string writer = GENERATE("gcore", "hangtrap", "kernel");
  const StringList command =
      GENERATE(StringList{program_directory + "shapes", "threads", "3"},
               StringList{program_directory + "shapes-static", "signal"},
               StringList{"/usr/bin/python3", SOURCE_DIRECTORY "/tests/programs/nested.py"},
               StringList{"/usr/bin/perl", "-e", R"($| = 1; print "ready\n"; sleep)"});
  CAPTURE(writer, command);
  ChildProcess target(allow_cores(command));
  const std::string core = dump_core(target.wait_until_blocked(), writer);
  const auto addresses = list_frame_addresses(read_core_stacks({core, "--names-only"}));
  CHECK(json(addresses) == json(list_gdb_frame_addresses(command.front(), core)));
  CHECK(addresses.at(target.get_pid()).size() > 5);
}

TEST_CASE("cores: a deadlock has the evidence and the signature of the live process") {
  const std::string writer = GENERATE("gcore", "hangtrap", "kernel");
  const std::string program =
      GENERATE(program_directory + "two_locks", SOURCE_DIRECTORY "/tests/corpus/hangs/python_lock_order.py");
  const std::string corpus_path = SOURCE_DIRECTORY "/tests/corpus";
  CAPTURE(writer, program);
  ChildProcess target(allow_cores({"env", "CUDA_LAUNCH_BLOCKING=1", "PYTHONPATH=" + corpus_path,
                                   "PYTHONDONTWRITEBYTECODE=1", program, "two words", ""}));
  wait_for_futex_waits(target, 2);
  json live;
  wait_until([&] {
    std::filesystem::remove_all("live");
    live = run_hangtrap({"attach", "--json", "--out", "live", target.get_pid_string()}).parse_json();
    return live["diagnosis"]["kind"] == "deadlock";
  });
  const json dumped = diagnose_core_files({dump_core(target, writer)});
  for (const char* key : {"kind", "signature", "summary", "wait_for", "attribution"})
    CHECK(dumped["diagnosis"].at(key) == live["diagnosis"].at(key));
  for (const char* key : {"pid", "executable", "arguments", "environment", "modules"})
    CHECK(dumped["processes"][0].at(key) == live["processes"][0].at(key));
  for (const char* key : {"frames", "python_frames", "python_name", "lock", "waiting_in"})
    CHECK(dumped["processes"][0]["threads"][0].value(key, json()) ==
          live["processes"][0]["threads"][0].value(key, json()));
  CHECK(dumped["source_cores"] == json::array({"dump"}));
}

TEST_CASE("cores: a running thread is called neither spinning nor healthy") {
  ChildProcess target(allow_cores({"sh", "-c", "echo ready; while :; do :; done"}));
  const json result = diagnose_core_files({dump_core(target.wait_for_output("ready"), "gcore")});
  CHECK_THAT(result["diagnosis"]["summary"],
             Catch::StartsWith("running") && Contains("cannot show whether it spins"));
  CHECK(result["diagnosis"]["kind"] == "unknown");
  CHECK_THAT(result["gaps"].dump(), Contains("a core is one sample"));
}

TEST_CASE("cores: a fault or an abort is a crash, and a signal from outside is not") {
  require_kernel_cores();
  ChildProcess faulting(allow_cores({"/usr/bin/python3", "-c", "import ctypes; ctypes.string_at(8, 2)"}));
  const json fault = diagnose_core_files({collect_kernel_core(faulting, "fault")});
  CHECK_THAT(fault["diagnosis"]["summary"], Catch::StartsWith("SIGSEGV at address 0x8 "));
  CHECK_THAT(run_hangtrap({"stacks", "--core", "fault"}).out,
             Contains("received SIGSEGV") && Contains("string_at"));
  ChildProcess aborting(allow_cores({"/usr/bin/python3", "-c", "import os; os.abort()"}));
  CHECK(diagnose_core_files({collect_kernel_core(aborting, "abort")})["crash"]["signal"] == "SIGABRT");
  ChildProcess blocked(allow_cores({"shapes", "plain"}));
  CHECK_FALSE(diagnose_core_files({dump_core(blocked.wait_until_blocked(), "kernel")}).contains("crash"));
}

TEST_CASE("cores: a compressed core gives the same stacks, and leaves no temporary file") {
  ChildProcess target(allow_cores({"shapes", "threads", "2"}));
  const json expected = read_core_stacks({dump_core(target.wait_until_blocked(), "gcore")})["processes"];
  std::filesystem::create_directory("temporary");
  for (const std::string compressor : {"zstd", "lz4", "lz4 -BD -B4", "xz -0", "gzip"}) {
    CAPTURE(compressor);
    run_shell(compressor + " <dump >compressed");
    const ProcessResult result = run_process(
        {"env", "TMPDIR=temporary", hangtrap_program, "stacks", "--json", "--core", "compressed"});
    CHECK(result.parse_json()["processes"] == expected);
  }
  CHECK(std::filesystem::is_empty("temporary"));
}

TEST_CASE("cores: a file that is no core gets a clear error") {
  run_shell("touch empty; echo text >text; zstd -q text; mkfifo fifo; head -c 20 /bin/sh >short");
  const auto [path, expected] =
      GENERATE(table<std::string, std::string>({{"empty", "it is empty"},
                                                {"text", "it is not a core file"},
                                                {"text.zst", "it is not a core file"},
                                                {"fifo", "not a regular file"},
                                                {".", "not a regular file"},
                                                {"absent", "No such file"},
                                                {"short", "truncated"},
                                                {"/bin/sh", "it is an executable"}}));
  const ProcessResult result = run_hangtrap({"attach", "--out", "diagnosed", "--core", path});
  run_shell("rm fifo text.zst");
  CHECK(result.exit_status == 2);
  CHECK_THAT(result.err, Contains("cannot read the core " + path) && Contains(expected));
  CHECK_FALSE(std::filesystem::exists("diagnosed"));
}

TEST_CASE("cores: a truncated core gives what it holds") {
  ChildProcess target(allow_cores({"shapes", "threads", "2"}));
  dump_core(target.wait_until_blocked(), "kernel");
  // The main thread's stack is last.
  run_shell(
      "head -c -65536 dump >without-stack; head -c 300 dump >without-notes; "
      "head -c $(($(stat -c %s dump) / 2)) dump >half; zstd <dump | head -c -100 >compressed");
  const json stacks = diagnose_core_files({"without-stack"});
  CHECK_THAT(stacks["gaps"].dump(),
             Contains("the core file is truncated") && Contains("the arguments, variables and rank"));
  CHECK(has_subsequence(get_function_names(stacks["processes"][0]["threads"].at(2)),
                        {"park", "inner", "outer"}));
  for (const char* name : {"half", "compressed"}) {
    const json partial = read_core_stacks({name, "--sysroot", "/"});
    CHECK(partial["processes"][0]["threads"].size() == 3);
    CHECK_THAT(get_main_thread_functions(partial).at(0), Contains("pause"));
  }
  CHECK_THAT(diagnose_core_files({"compressed"})["gaps"].dump(), Contains("the compressed file is damaged"));
  CHECK_THAT(run_hangtrap({"stacks", "--core", "without-notes"}).err,
             Contains("truncated before the registers"));
}

TEST_CASE("cores: a changed library is not used, and the original is found by --sysroot or --debug-dir") {
  const std::string writer = GENERATE("gcore", "kernel");
  const bool has_build_id = GENERATE(true, false);
  CAPTURE(writer, has_build_id);
  run_shell("rm -rf root debug libvendor.so shapes");
  copy_shapes_program();
  if (!has_build_id) run_shell("objcopy --remove-section .note.gnu.build-id libvendor.so");
  {
    ChildProcess target(allow_cores({"./shapes", "vendor"}));
    dump_core(target.wait_until_blocked(), writer);
  }
  const StringList expected{"inner", "vendor_internal", "vendor_wait", "main"};
  CHECK(has_subsequence(get_main_thread_functions(read_core_stacks({"dump"})), expected));
  run_shell(
      "mkdir -p root$PWD debug; cp libvendor.so root$PWD; cp libvendor.so debug/renamed; "
      "cc -shared -fPIC -O2 -g -Dvendor_internal=vendor_replaced -o libvendor.so " SOURCE_DIRECTORY
      "/tests/programs/vendor.c");
  const json changed = read_core_stacks({"dump"});
  CHECK_THAT(changed["processes"].dump(), !Contains("vendor_replaced") && !Contains("vendor_internal"));
  CHECK(has_subsequence(get_main_thread_functions(changed), {"inner", "?", "main"}));
  CHECK_THAT(changed["gaps"].dump(), Contains("has changed since") && Contains("libvendor.so"));
  CHECK(
      has_subsequence(get_main_thread_functions(read_core_stacks({"dump", "--sysroot", "root"})), expected));
  if (!has_build_id) return;
  CHECK(has_subsequence(get_main_thread_functions(read_core_stacks({"dump", "--debug-dir", "debug"})),
                        expected));
  run_shell("objcopy --only-keep-debug debug/renamed; strip root$PWD/libvendor.so");
  CHECK(has_subsequence(
      get_main_thread_functions(read_core_stacks({"dump", "--sysroot", "root", "--debug-dir", "debug"})),
      expected));
}

TEST_CASE("cores: a library that the core does not identify gives frames, but names only with --sysroot") {
  ChildProcess target(allow_cores({"shapes", "vendor"}));
  const json live = capture_stacks_json(target.wait_until_blocked().get_pid());
  run_shell("echo 0x3 >" + os::make_proc_path(target.get_pid(), "coredump_filter"));
  const json stacks = read_core_stacks({dump_core(target, GENERATE("gcore", "kernel"))});
  CHECK(list_frame_addresses(stacks) == list_frame_addresses(live));
  CHECK_THAT(stacks["processes"].dump(), !Contains("vendor_internal") && !Contains("vendor_wait"));
  CHECK_THAT(stacks["gaps"].dump(), Contains("used only to unwind"));
  CHECK(get_main_thread_functions(read_core_stacks({"dump", "--sysroot", "/"})) ==
        get_main_thread_functions(live));
}

TEST_CASE("cores: the cores of a job merge as ranks, also if their ids collide") {
  const auto start_rank = [](int rank, const char* shape) {
    return allow_cores({"env", "PMI_RANK=" + std::to_string(rank), "PMI_SIZE=5", "shapes", shape});
  };
  ChildProcess first(start_rank(0, "plain"));
  ChildProcess second(start_rank(2, "signal"));
  dump_core(first.wait_until_blocked(), "gcore", "rank0");
  dump_core(second.wait_until_blocked(), "gcore", "rank2");
  run_shell("for rank in 1 3; do sed s/PMI_RANK=0/PMI_RANK=$rank/ rank0 >rank$rank; done");
  const json result = diagnose_core_files({"rank0", "rank1", "rank2", "rank3"});
  const json& groups = result["diagnosis"]["ranks"];
  REQUIRE(groups.size() == 2);
  CHECK(groups[0]["ranks"] == json::array({2}));
  CHECK(groups[1]["ranks"] == json::array({0, 1, 3}));
  CHECK(result["processes"][1]["pid"] != result["processes"][0]["pid"]);
  CHECK_THAT(result["gaps"].dump(), Contains("another core has the same ids"));
}

TEST_CASE("cores: the AQL queue in a core names its kernel") {
  if (hsa::find_compiler().empty()) skip_test("needs clang and ld.lld");
  write_file("code.co",
             hsa::compile_kernel("kernel void prepare(global int* out) { *out = 0; }\n"
                                 "kernel void slow_step(global int* out) { *out += 1; }\n"
                                 "kernel void _Z16zanzibar_endlessPi(global int* out) { *out = 2; }\n",
                                 "gfx1031", "-nogpulib")
                 .value());
  const auto [writer, origin] =
      GENERATE(table<std::string, std::string>({{"hangtrap", "memory"}, {"kernel", "file"}}));
  ChildProcess target(allow_cores(
      {"env", "LD_LIBRARY_PATH=" + doubles_directory + "hsa", "hsa_queues", "code.co", origin, "stuck"}));
  const json result = diagnose_core_files({dump_core(target.wait_until_blocked(), writer)});
  CHECK_THAT(result["diagnosis"]["summary"],
             Catch::StartsWith("kernel zanzibar_endless<<<8,128>>> is running") &&
                 Contains("126 of 129 commands completed"));
  CHECK_FALSE(result["diagnosis"]["queues"].at(0).contains("is_advancing"));
}

TEST_CASE("cores: an NVIDIA GPU core is read alone, or with the core of its process") {
  const std::string gpu_core = SOURCE_DIRECTORY "/tests/samples/gpu-cores/assert.core.gz";
  CHECK_THAT(run_hangtrap({"stacks", "--core", gpu_core}).out,
             Contains("failed assertion") && Contains("core_kernels.cu:"));
  CHECK_THAT(diagnose_core_files({unpack_sample_core("stuck")})["diagnosis"]["summary"],
             Catch::StartsWith("kernel "));
  CHECK_THAT(create_bundle("diagnosed"), Contains("core_kernels.cu"));
  ChildProcess target(allow_cores({"shapes", "plain"}));
  const json result = diagnose_core_files({gpu_core, dump_core(target.wait_until_blocked(), "gcore")});
  CHECK_THAT(result["diagnosis"]["summary"], Contains("failed assertion") && Contains("; host: "));
  CHECK(result["queues"].at(0)["pid"] == target.get_pid());
}

TEST_CASE("cores: a bundle has nothing private of a core from another user and host") {
  run_shell("mkdir -p scratch/quillfeather; cp " SOURCE_DIRECTORY
            "/tests/programs/nested.py scratch/quillfeather/job.py");
  {
    ChildProcess target(
        allow_cores({"env", "USER=quillfeather", "HOSTNAME=marblehost7", "API_TOKEN=tangerine-8842-key",
                     "PROJECT=velvetproject", "NCCL_DEBUG_FILE=marblehost7-quillfeather-velvetproject",
                     "/usr/bin/python3", std::filesystem::absolute("scratch/quillfeather/job.py"), "--data",
                     "obsidian.csv", "tangerine-8842-key"}));
    dump_core(target.wait_until_blocked(), "gcore", "dump.basaltnode.17");
  }
  CHECK_THAT(diagnose_core_files({"dump.basaltnode.17"}).dump(),
             Contains("quillfeather") && !Contains("tangerine"));
  const std::string bundle = create_bundle("diagnosed");
  CHECK_THAT(bundle, Contains("job.py") && Contains("NCCL_DEBUG_FILE"));
  for (const char* marker :
       {"quillfeather", "marblehost", "tangerine", "velvetproject", "obsidian", "basaltnode"})
    CHECK(find_leaks(marker, bundle) == no_leaks);
  CHECK(run_hangtrap({"report", "sent.zip"}).exit_status == 0);
}

TEST_CASE("cores: a bundle has nothing private of a core that lacks its environment") {
  write_file("job.py", R"(
import os, signal, threading
threading.Thread(target=signal.pause, name=os.environ["USER"]).start()
print("ready", flush=True)
signal.pause()
)");
  ChildProcess target(allow_cores({"env", "USER=quillfeather", "/usr/bin/python3", "job.py"}));
  dump_core(target.wait_until_blocked(), "kernel");
  run_shell("head -c -65536 dump >truncated");
  CHECK_THAT(diagnose_core_files({"truncated"}).dump(), Contains("quillfeather"));
  CHECK(find_leaks("quillfeather", create_bundle("diagnosed")) == no_leaks);
}

TEST_CASE("cores: memory use does not grow with the size of the core") {
  const auto measure_peak_kibibytes = [](const std::string& core) {
    return std::stol(
        run_shell("python3 -c 'import resource, subprocess, sys; "
                  "assert b\"wait_for_signal\" in subprocess.check_output(sys.argv[1:]); "
                  "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)' " +
                  hangtrap_program + " stacks --core " + core));
  };
  for (const std::string size : {"1", "128"}) {
    ChildProcess target({"/usr/bin/python3", core_memory_script, size});
    dump_core(target.wait_until_blocked(), "hangtrap", "dump" + size);
  }
  run_shell("zstd -q dump128");
  REQUIRE(std::filesystem::file_size("dump128") > 128 << 20);
  const long limit = measure_peak_kibibytes("dump1") + 32L * 1024;
  CHECK(measure_peak_kibibytes("dump128") < limit);
  CHECK(measure_peak_kibibytes("dump128.zst") < limit);
}

}  // namespace
}  // namespace hangtrap::test
