#include "tests/support/bundles.hpp"

#include <regex>

// Markers are planted in every source of text, and every byte of the zip is searched.
namespace hangtrap::test {
namespace {

/// Returns the command prefix for a user whose private values all contain the marker "quokka".
StringList set_up_private_user() {
  const std::string home = std::filesystem::current_path() / "quokka-home";
  run_shell("mkdir quokka-home; for file in shapes crashes libvendor.so; do cp " + program_directory +
            "$file quokka-home; done");
  return {"env",
          "HOME=" + home,
          "USER=quokka1",
          "HOSTNAME=quokka2.example.org",
          "API_TOKEN=quokka3",
          "CUDA_API_KEY=quokka4",
          "QUOKKA=1",
          "CUDNN_VERSION=9.1.0.70",
          "HSA_ENABLE_SDMA=0",
          "LD_LIBRARY_PATH=" + home + ":/scratch/quokka1/lib",
          "ROCM_PATH=/opt/quokka2/rocm-6.1.2.3",
          "NCCL_TOPO_FILE=/home/quokka5/t.xml"};
}

TEST_CASE("privacy: a campaign's bundle contains no identity, secret or free text") {
  create_amd_sysroot();
  write_sysroot_file("/proc/cmdline", "root=UUID=quokka10 ip=quokka11 amdgpu.noretry=1\n");
  write_sysroot_file("/sys/class/dmi/id/product_name", "built for quokka1\n");
  write_file(
      "job.sh",
      R"sh(echo quokka12; echo "build for quokka1" >$HANGTRAP_HEARTBEAT; echo '6,2,200,-;quokka13 logged in' >>root/dev/kmsg; cd
case $HANGTRAP_RUN in
  1) echo "error: quokka14 got HSA_STATUS_ERROR_OUT_OF_RESOURCES"; exit 1;;
  2) exec ./crashes exception --password quokka15;;
  3) echo "BAD at 198.51.100.7 0a:1b:2c:3d:4e:5f GPU-12345678-abcd token=quokka16 on quokka2";;
  *) exec ./shapes vendor 1 https://me:quokka17@example.org "$@";;
esac)sh");
  run_process(set_up_private_user() + StringList{hangtrap_program,
                                                 "run",
                                                 "--runs",
                                                 "2",
                                                 "--stall",
                                                 "1s",
                                                 "--sysroot",
                                                 "root",
                                                 "--out",
                                                 "quokka18",
                                                 "--fail-on",
                                                 "^BAD",
                                                 "--vary",
                                                 "env.QUOKKA19=quokka20,unset",
                                                 "--set",
                                                 "env.MODE=quokka21",
                                                 "--set",
                                                 "k=quokka22",
                                                 "--",
                                                 "sh",
                                                 "job.sh",
                                                 "--api-key",
                                                 "{k}",
                                                 "--size=7"});
  CHECK_THAT(read_file_or_empty("quokka18/report.html"), Contains("quokka14"));
  const std::string bundle_text = create_bundle("quokka18");
  for (const char* marker : {"quokka", "198.51.100", "0a:1b:2c", "12345678-abcd"})
    CHECK(find_leaks(marker, bundle_text) == no_leaks);
  for (const char* preserved_text : {"HSA_ENABLE_SDMA=0", "CUDNN_VERSION=9.1.0.70", ">/libvendor.so",
                                     "rocm-6.1.2.3", "vendor_internal", "HSA_STATUS_ERROR_OUT_OF_RESOURCES",
                                     "intercept mode", "BAD at <ip1> <mac1> <id1> token=<secret> on <host",
                                     "--size=7", "0000:63:00.0", "amdgpu.noretry=1"}) {
    CAPTURE(preserved_text);
    CHECK(bundle_text.find(preserved_text) != std::string::npos);
  }
  CHECK_THAT(read_file_or_empty("quokka18/sent.map.txt"),
             Contains("198.51.100.7") && Contains("quokka1") && !Contains("quokka22"));
  CHECK(run_shell("find quokka18 sent.zip -perm /077").empty());
}

TEST_CASE("privacy: a snapshot's bundle contains no private value of the target's user") {
  ChildProcess target(set_up_private_user() +
                      StringList{"quokka-home/shapes", "plain", "1", "--secret=quokka5"});
  REQUIRE(
      run_hangtrap({"attach", "--out", "seen", target.wait_until_blocked().get_pid_string()}).exit_status ==
      0);
  const std::string bundle_text = create_bundle("seen");
  CHECK(find_leaks("quokka", bundle_text) == no_leaks);
  CHECK(!find_leaks("with_alloca", bundle_text).empty());
}

TEST_CASE("privacy: a name that occurs only in a crash of a passing run is redacted") {
  run_shell("cp " + program_directory + "crashes quokka");
  const ProcessResult campaign_result = run_hangtrap({"run", "--runs", "1", "--out", "night", "--", "sh",
                                                      "-c", "n=$(echo quok*); USER=$n ./$n fault; true"});
  CHECK_THAT(campaign_result.out, Contains("in process quokka"));
  CHECK(find_leaks("quokka", create_bundle("night")) == no_leaks);
}

TEST_CASE("privacy: a user name that matches a system call does not corrupt symbols") {
  run_test_campaign({"env", "USER=wait", "HOSTNAME=finish", hangtrap_program},
                    {"drill", "--runs", "1", "--set", "every=1"});
  create_bundle("night");
  CHECK_THAT(read_bundle_file("finding-1/stacks.txt"),
             Contains("pthread_cond_wait") && Contains(" in clFinish ") && !Contains("_<user"));
}

TEST_CASE("privacy: --private hides the whole program, and the finding is still clear") {
  run_shell("mkdir zanzibar-dir; cp " + program_directory + "zanzibar zanzibar-dir; cp " + program_directory +
            "libvendor.so zanzibar-dir/libcuda_zanzibar.so");
  write_file("zanzibar.py",
             "import os, subprocess, sys\ndef zanzibar_step(): print('BAD zanzibar', flush=True); "
             "sys.exit(subprocess.call(['zanzibar-dir/zanzibar'] + sys.argv[1:]) != 0)\nzanzibar_step()\n");
  write_file("own.toml",
             "[[known]]\nname = 'zanzibar'\nknown = 'zanzibar-rule'\nfunction = 'solve'\n[[idle]]\nrole = "
             "'zanzibar-role'\ncall = '^read'\n");
  const json result = run_test_campaign({"--rules",     "own.toml",
                                         "--runs",      "1",
                                         "--fail-on",   "BAD",
                                         "--vary",      "zanzibar_mode=throw-zanzibar,hang-zanzibar",
                                         "--set",       "env.OCL_BUILD_OPTIONS=-DZANZIBAR=1",
                                         "--set",       "env.OCL_OPTS=ZANZIBAR=1",
                                         "--set",       "env.NCCL_ALGO=Ring",
                                         "--set",       "env.LD_PRELOAD=zanzibar-dir/libcuda_zanzibar.so",
                                         "--",          "/usr/bin/python3",
                                         "zanzibar.py", "{zanzibar_mode}"});
  REQUIRE(result["findings"].size() == 2);
  const std::string standard_bundle_text = create_bundle("night");
  for (const char* source : {"zanzibar_solve", "zanzibar-rule", "zanzibar-role", "zanzibar.cpp",
                             "zanzibar-thread", "zanzibar_lock", "zanzibar-phase", "zanzibar-what",
                             "zanzibarerror", "zanzibar.data", "zanzibar_step", "-dzanzibar"}) {
    CAPTURE(source);
    CHECK(!find_leaks(source, standard_bundle_text).empty());
  }
  CHECK(find_leaks("zanzibar", create_bundle("night", {"--private"})) == no_leaks);
  CHECK_THAT(read_bundle_file("README.txt"),
             Contains("libpocl") && Contains("below clWaitForEvents, called from <name"));
  CHECK_THAT(read_bundle_file("summary.json"), Contains("CL_OUT_OF_RESOURCES"));
  CHECK_THAT(read_bundle_file("finding-2/libraries.txt"),
             Contains("NCCL_ALGO=Ring") && Contains("libexpat.so"));
  CHECK(run_hangtrap({"compare", "sent.zip", "night", "--json"}).parse_json()["differences"] ==
        json::array());
  CHECK(run_hangtrap({"bundle", "night", "--private", "--with-output"}).exit_status == 2);
}

TEST_CASE("privacy: --private hides a scenario's kernel and options, also in the reproducer") {
  write_file("zanzibar.cl", "kernel void zanzibar( {");
  run_test_campaign(
      {"opencl-build", "--runs", "1", "--set", "kernel=zanzibar.cl", "--set", "options=-DZANZIBAR=1"});
  CHECK(find_leaks("void zanzibar", create_bundle("night")) == no_leaks);
  CHECK(find_leaks("zanzibar", create_bundle("night", {"--private"})) == no_leaks);
  CHECK_THAT(read_bundle_file("README.txt"),
             Contains("CL_BUILD_PROGRAM_FAILURE") && Contains("opencl-build"));
}

TEST_CASE("privacy: a password that is a small number is removed, and other numbers stay") {
  run_test_campaign({"--runs", "1", "--", "/bin/false", "--password", "7391", "--threads", "8"});
  CHECK(find_leaks("password 7391", create_bundle("night")) == no_leaks);
  CHECK_THAT(read_bundle_file("README.txt"), Contains("--password '<secret>' --threads 8"));
}

TEST_CASE("privacy: only option names, numbers and sizes are preserved without --with-arguments") {
  run_test_campaign({"--runs",
                     "1",
                     "--stall",
                     "500ms",
                     "--vary",
                     "size=4096,quokka1",
                     "--",
                     "sh",
                     "-c",
                     "exec shapes plain 1 \"$@\" # quokka2",
                     "sh",
                     "-pquokka3",
                     "-hquokka4",
                     "--host",
                     "quokka5",
                     R"({"pwd":"quokka6"})",
                     "Server=db;Pwd=quokka7;",
                     "/data/quokka8/input.h5",
                     "me@quokka9:22",
                     "10.7.7.1",
                     "--pin",
                     "7391",
                     "-lat",
                     "8",
                     "-poolsize",
                     "24g",
                     "--size={size}",
                     "--mirror",
                     "quokka5"});
  const std::string bundle_text = create_bundle("night");
  for (const char* marker : {"quokka", "10.7.7.1", "pin 7391"})
    CHECK(find_leaks(marker, bundle_text) == no_leaks);
  CHECK_THAT(read_bundle_file("README.txt"),
             Contains("-lat 8 -poolsize 24g") && Contains("--pin '<secret>'"));
  CHECK_THAT(read_bundle_file("summary.json"), Contains(R"("size":"4096")"));
  CHECK(
      std::regex_search(read_bundle_file("README.txt"), std::regex("--host ('<value\\d+>').* --mirror \\1")));

  create_bundle("night", {"--with-arguments"});
  CHECK_THAT(read_bundle_file("README.txt"), Contains("/input.h5") && Contains("--mirror quokka5") &&
                                                 !Contains("quokka8") && !Contains("7391") &&
                                                 !Contains("quokka3") && !Contains("10.7.7.1"));
  CHECK(run_hangtrap({"bundle", "night", "--private", "--with-arguments"}).exit_status == 2);
}

TEST_CASE("privacy: environment values and directories are redacted from free text") {
  write_file("job.sh", R"(export CUSTOMER=$(echo akkouq | rev)-industries-of-somewhere
export NCCL_DEBUG_FILE=/tmp/$CUSTOMER.log
exec sh -c 'echo "load $CUSTOMER" >$HANGTRAP_HEARTBEAT; printf %s $CUSTOMER >/proc/$$/comm
  echo "BAD: $CUSTOMER in /data/wombat files/wombat/mesh.h5 and ../wombat/b/c.txt of /scratch/wombat"; sleep 0.2; kill -ABRT $$')");
  run_test_campaign({"--runs", "1", "--fail-on", "BAD", "--", "sh", "job.sh"});
  CHECK_THAT(read_file_or_empty("night/report.html"), Contains("load quokka-industries"));
  const std::string bundle_text = create_bundle("night");
  for (const char* marker : {"quokka", "wombat"}) CHECK(find_leaks(marker, bundle_text) == no_leaks);
  for (const char* preserved_text : {"load <value", ">/mesh.h5", "nccl_debug_file"})
    CHECK_FALSE(find_leaks(preserved_text, bundle_text).empty());
}

TEST_CASE("privacy: --private keeps only known variables and statuses, and the frames of public code") {
  // Only the installation path identifies a package as PyTorch.
  run_shell(
      "mkdir -p quokka/site-packages/torch; echo 'import time\ndef all_reduce(): time.sleep(100)' "
      ">quokka/site-packages/torch/__init__.py");
  write_file("app.py",
             "import torch\nprint('CUDA_ERROR_QUOKKA cudaErrorQuokka hipErrorIllegalAddress', "
             "flush=True)\ndef quokka(): torch.all_reduce()\nquokka()\n");
  run_test_campaign(
      {"env", "PYTHONPATH=quokka/site-packages", "GPU_QUOKKA=1", "TORCH_DISTRIBUTED_DEBUG=DETAIL",
       "HSA_USERPTR_FOR_PAGED_MEM=0", hangtrap_program},
      {"--runs", "1", "--stall", "1s", "--vary", "env.HIP_QUOKKA=1", "--", "/usr/bin/python3", "app.py"});
  const std::string bundle_text = create_bundle("night", {"--private"});
  CHECK(find_leaks("quokka", bundle_text) == no_leaks);
  for (const char* preserved_text : {"all_reduce", "__init__.py:2", "torch_distributed_debug=detail",
                                     "hsa_userptr_for_paged_mem=0", "hiperrorillegaladdress"}) {
    CAPTURE(preserved_text);
    CHECK_FALSE(find_leaks(preserved_text, bundle_text).empty());
  }
}

TEST_CASE("privacy: output and dumps are included on request, and the command mentions them") {
  create_amd_sysroot();
  write_sysroot_file("/sys/class/devcoredump/devcd1/data",
                     "**** AMDGPU Device Coredump ****\nring data zanzibar\n");
  write_file("said", "wombat");
  run_test_campaign(
      {"env", "USER=quokka", "MY_TOKEN=plumtree", hangtrap_program},
      {"--runs", "1", "--sysroot", "root", "--", "sh", "-c", "echo $(cat said) $USER $MY_TOKEN; exit 1"});
  CHECK_THAT(run_hangtrap({"bundle", "night"}).out, Contains("--with-output") && Contains("--with-dumps"));
  for (const char* marker : {"wombat", "zanzibar"})
    CHECK(find_leaks(marker, create_bundle("night")) == no_leaks);
  create_bundle("night", {"--with-output", "--with-dumps"});
  CHECK(read_bundle_file("finding-1/output.txt") == "wombat <user1> <secret>\n");
  CHECK_THAT(read_bundle_file("dumps/*"), Contains("zanzibar"));
  CHECK_THAT(read_bundle_file("README.txt"), Contains("NOT REDACTED: dumps/"));
}

TEST_CASE("privacy: a user path is not mistaken for a path in the output directory") {
  run_test_campaign({"--runs", "1", "--set", "env.CUDA_CACHE_PATH=runs/quokka-v2", "--set",
                     "env.OCL_CACHE=journal/quokka", "--", "false"});
  CHECK(find_leaks("quokka", create_bundle("night", {"--private"})) == no_leaks);
}

}  // namespace
}  // namespace hangtrap::test
