#include <catch2/catch.hpp>

#include "analysis/diagnosis/failure_message.hpp"
#include "capture/device/ioctl_names.hpp"
#include "evidence/campaign.hpp"
#include "evidence/json.hpp"
#include "evidence/quoting.hpp"
#include "os/process/procfs.hpp"
#include "tests/fuzz/mutation.hpp"
#include "tests/fuzz/parser_properties.hpp"
#include "watchdog/progress/heartbeat.hpp"

namespace hangtrap {
namespace {

void check_properties(const std::vector<fuzz::FuzzTarget>& parsers) {
  for (const fuzz::FuzzTarget& parser : parsers) {
    DYNAMIC_SECTION(parser.name) {
      const fuzz::SeedInputs seeds = parser.make_seeds();
      for (const std::string& seed : seeds) REQUIRE(parser.check(seed));
      std::mt19937 random(1);
      int accepted_count = 0;
      for (int iteration = 0; iteration < parser.iteration_count; ++iteration) {
        const std::string input = fuzz::mutate_input(seeds[random() % seeds.size()], random);
        try {
          accepted_count += parser.check(input) ? 1 : 0;
        } catch (const std::exception& error) {
          FAIL(error.what() << ", for " << escape_unprintable(input));
        }
      }
      // With too few accepted inputs, only the rejection paths would be tested.
      CHECK(accepted_count > parser.iteration_count / 20);
    }
  }
}

TEST_CASE("parsers: properties hold for /proc, sysfs, the kernel log, Slurm and program output") {
  check_properties(fuzz::get_system_parsers());
}

TEST_CASE("parsers: properties hold for modules, Python frames and the trace buffer") {
  check_properties(fuzz::get_binary_parsers());
}

TEST_CASE("parsers: properties hold for RAS reports and flight records") {
  check_properties(fuzz::get_collective_parsers());
}

TEST_CASE("parsers: properties hold for host lists, launch commands and node messages") {
  check_properties(fuzz::get_cluster_parsers());
}

TEST_CASE("parsers: properties hold for core files") {
  check_properties(fuzz::get_core_parsers());
}

TEST_CASE("parsers: properties hold for GPU cores") {
  check_properties(fuzz::get_gpu_core_parsers());
}

TEST_CASE("parsers: properties hold for output directories and bundles") {
  check_properties(fuzz::get_stored_parsers());
}

TEST_CASE("parsers: properties hold for options, plans, rules and the scrubber") {
  check_properties(fuzz::get_user_text_parsers());
}

TEST_CASE("parsers: the line in /proc/PID/syscall is parsed") {
  const auto blocked = os::parse_syscall("16 0x29 0xc0184b0c 0x7f0 0x0 0x0 0x0 0x7ffa88 0x7f0807\n");
  REQUIRE((blocked && blocked->call));
  CHECK(blocked->call->arguments[1] == 0xc0184b0c);
  CHECK(blocked->program_counter == 0x7f0807);
  CHECK_FALSE(os::parse_syscall("running\n"));
  CHECK_FALSE(os::parse_syscall("-1 0x10 0x20\n")->call);
}

TEST_CASE("parsers: durations are accepted in common notations") {
  CHECK(parse_duration("8 h") == 8h);
  CHECK(parse_duration("1h30m") == 90min);
  CHECK(parse_duration("1.5s") == 1500ms);
  CHECK(parse_duration("90") == 90s);
  for (const char* invalid_text : {"", "0", "-1s", "s", "1x", "nan", "1e99h"})
    CHECK_FALSE(parse_duration(invalid_text));
}

TEST_CASE("parsers: all fields of a heartbeat are optional") {
  const watchdog::Heartbeat full = watchdog::parse_heartbeat("all reduce 17 within=2s\r");
  CHECK((full.phase.name == "all reduce" && full.phase.iteration == 17U && full.timeout == 2s));
  CHECK(watchdog::parse_heartbeat("solve").phase.name == "solve");
  CHECK(watchdog::parse_heartbeat("3").phase.iteration == 3U);
}

TEST_CASE("parsers: an ioctl name depends on the device and not on the structure size") {
  using capture::get_ioctl_name;
  CHECK(capture::get_ioctl_name(0xffffffffc0184b0c, "/dev/kfd", "") == "AMDKFD_IOC_WAIT_EVENTS");
  CHECK(capture::get_ioctl_name(0xc0184b26, "/dev/kfd", "") == "AMDKFD_IOC_DBG_TRAP");
  CHECK(capture::get_ioctl_name(0xc0184b0c, "/dev/tty1", "") == "0xc0184b0c");
  CHECK(capture::get_ioctl_name(0xc02064c3, "/dev/dri/renderD128", "xe") ==
        capture::get_ioctl_name(0xc02864c3, "/dev/dri/card0", "i915"));
  CHECK(capture::get_ioctl_name(0xc02064c3, "/dev/dri/renderD128", "") == "DRM_IOCTL_SYNCOBJ_WAIT");
  CHECK(capture::get_ioctl_name(0xc0206449, "/dev/dri/renderD128", "amdgpu") == "DRM_IOCTL_AMDGPU_WAIT_CS");
  CHECK(capture::get_ioctl_name(0x40386449, "/dev/dri/renderD128", "xe") == "DRM_IOCTL_XE_EXEC");
  CHECK(capture::get_ioctl_name(0xc010646c, "/dev/dri/renderD128", "i915") == "DRM_IOCTL_I915_GEM_WAIT");
  CHECK(capture::get_ioctl_name(0xc020462a, "/dev/nvidiactl", "") == "NV_ESC_RM_CONTROL");
  CHECK(capture::get_ioctl_name(51, "/dev/nvidia-uvm", "") == "UVM_MIGRATE");
}

TEST_CASE("parsers: the most informative line is chosen as the failure message") {
  CHECK(analysis::extract_failure_message("step 1\nError: no device\ncleaning up\n").text ==
        "Error: no device");
  CHECK(analysis::extract_failure_message("step 1\nstep 2\n\n").text == "step 2");
  CHECK(analysis::extract_failure_message("an uncaught exception of type Oops in record Jane Roe\n")
            .exception_type.empty());
  const auto thrown = analysis::extract_failure_message(
      "libc++abi: terminating due to uncaught exception of type std::logic_error: a: b\n");
  CHECK((thrown.exception_type == "std::logic_error" && thrown.text == "a: b"));
}

TEST_CASE("parsers: a newer format version is rejected") {
  CHECK_THROWS_WITH(from_json_text<Campaign>(R"({"format": 2})"), Catch::Contains("newer hangtrap"));
}

}  // namespace
}  // namespace hangtrap
