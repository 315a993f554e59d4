#include "tests/support/current_runtimes.hpp"
#include "tests/support/recording.hpp"

namespace hangtrap::test {
namespace {

const std::string opencl_loader_double = doubles_directory + "opencl/libOpenCL.so.1";

/// Returns the details of the finding of `env VARIABLES COMMAND`.
std::string record_with_variables(const StringList& variables, const StringList& command,
                                  const StringList& launcher = {hangtrap_program}) {
  return get_finding_details(run_recorded_campaign(StringList{"env"} + variables + command, launcher));
}

/// `statements` can use the library at `path` as `library`.
StringList make_ctypes_command(const std::string& path, const std::string& statements) {
  return {"python3", "-c", "import ctypes, _ctypes, sys; library = ctypes.CDLL(sys.argv[1]); " + statements,
          path};
}

StringList make_hsa_dispatch_variables(const StringList& variables) {
  return StringList{"LD_LIBRARY_PATH=" + doubles_directory + "hsa-dispatch"} + variables;
}

TEST_CASE(
    "recorder loading: a loader that has only clInitLayerWithProperties is recorded, also after a reload") {
  const char* statements =
      "library.clFlush(None); _ctypes.dlclose(library._handle); ctypes.CDLL(sys.argv[1]).clFinish(None)";
  CHECK_THAT(record_with_variables({}, make_ctypes_command(opencl_loader_double, statements)),
             Contains("has been in clFinish") && !Contains("Not recorded"));
}

TEST_CASE("recorder loading: an OpenCL layer that is not in use is a gap with its cause") {
  const auto [variables, cause] = GENERATE(table<StringList, std::string>(
      {{{"DOUBLE_FAULT=no-layers"}, "the OpenCL loader loaded no layer: it does not support layers"},
       {{"DOUBLE_FAULT=unknown-entry"}, "the OpenCL loader rejected the recorder's layer"},
       {{"-u", "OPENCL_LAYERS"}, "OPENCL_LAYERS was removed"},
       {{"-u", "HANGTRAP_RECORD"}, "the recorder cannot open its shared memory"}}));
  CHECK_THAT(
      record_with_variables(variables, make_ctypes_command(opencl_loader_double, "library.clFinish(None)")),
      Contains("Not recorded: OpenCL calls: " + cause) && !Contains("none was recorded"));
}

TEST_CASE("recorder loading: a run that exits with a failure reports the layer that did not load") {
  CHECK_THAT(record_with_variables({"-u", "OPENCL_LAYERS"}, {"opencl_calls", "fail"}),
             Contains("Not recorded: OpenCL calls: the OpenCL loader loaded no layer"));
}

TEST_CASE("recorder loading: an OpenCL extension without a wrapper, and a second loader, are gaps") {
  std::filesystem::copy_file(opencl_loader_double, "libOpenCL-copy.so");
  const char* statements =
      "library.clGetExtensionFunctionAddress(b'clEnqueueUnknownEXT'); "
      "ctypes.CDLL('./libOpenCL-copy.so').clFlush(None); sys.exit(1)";
  CHECK_THAT(record_with_variables({}, make_ctypes_command(opencl_loader_double, statements)),
             Contains("an extension function that enqueues commands") && Contains("two OpenCL loaders"));
}

TEST_CASE("recorder loading: HSA is recorded beside a rocprofiler-sdk tool, unless the user disables it") {
  const StringList command{"sh", "-c", R"(LD_PRELOAD="$LD_PRELOAD:$0" exec hsa_calls)",
                           doubles_directory + "librocprofiler-sdk.so"};
  CHECK_THAT(record_with_variables(make_hsa_dispatch_variables({}), command),
             Contains("has been in hsa_signal_wait_scacquire") && !Contains("Not recorded"));
  CHECK_THAT(record_with_variables(make_hsa_dispatch_variables({}), command,
                                   {"env", "HSA_TOOLS_ROCPROFILER_V1_TOOLS=0", hangtrap_program}),
             Contains("Not recorded: HSA calls: beside rocprofiler-sdk"));
}

TEST_CASE("recorder loading: an HSA table that is wrapped only in part is a gap") {
  const auto [variable, cause] =
      GENERATE(table<std::string, std::string>({{"DOUBLE_SLOT_COUNT=84", "newer than ROCm 7.2"},
                                                {"DOUBLE_MAJOR_VERSION=3", "an unknown major version"}}));
  CHECK_THAT(record_with_variables(make_hsa_dispatch_variables({variable}), {"hsa_calls"}),
             Contains("has been in hsa_signal_wait_scacquire") && Contains("Not recorded: some HSA calls") &&
                 Contains(cause));
}

TEST_CASE("recorder loading: the real HSA runtime without its tool is a gap") {
  CHECK_THAT(record_with_variables({"-u", "HSA_TOOLS_LIB"}, {"hsa_calls"}, make_rocr_launcher()),
             Contains("Not recorded: HSA calls: HSA_TOOLS_LIB was removed"));
}

TEST_CASE("recorder loading: a Level Zero loader without its tracing layer is a gap") {
  const bool is_current = GENERATE(false, true);
  const StringList launcher =
      make_level_zero_launcher(is_current ? get_current_runtime_variables() : StringList{});
  CHECK_THAT(record_with_variables({"-u", "ZE_ENABLE_TRACING_LAYER"}, {"level_zero_queues", "unset-event"},
                                   launcher),
             Contains("Not recorded: Level Zero calls: ZE_ENABLE_TRACING_LAYER was removed"));
}

TEST_CASE("recorder loading: a Level Zero driver that fails to initialize is not a gap") {
  const StringList variables = GENERATE(false, true) ? get_current_runtime_variables() : StringList{};
  CHECK_THAT(record_with_variables({"DOUBLE_FAULT=start"}, {"level_zero_calls"},
                                   make_level_zero_launcher(variables)),
             Contains("zeInit returned ZE_RESULT_ERROR_UNINITIALIZED") && !Contains("Not recorded"));
}

TEST_CASE("recorder loading: a process without LD_PRELOAD is a gap") {
  const auto [program, api] =
      GENERATE(table<std::string, std::string>({{"cuda_streams", "CUDA"}, {"hip_streams", "HIP"}}));
  CHECK_THAT(record_with_variables({"-u", "LD_PRELOAD"}, {program, "stuck"}),
             Contains("Not recorded: " + api + " calls: the recorder is not loaded"));
}

TEST_CASE("recorder loading: CUDA calls that cannot be recorded are a gap") {
  CHECK_THAT(record_with_variables({"-u", "HANGTRAP_RECORD"}, {"cuda_streams", "stuck"}),
             Contains("Not recorded: CUDA calls") && Contains("cannot open its shared memory"));
}

TEST_CASE("recorder loading: HIP calls with structures on the stack or with a C++ name are recorded") {
  const json result = run_recorded_campaign({"hip_library_calls"});
  REQUIRE(result["outcomes"]["hang"] == 1);
  CHECK_THAT(read_file_or_empty("night/report.html"),
             Contains("hipMemset3DAsync") && Contains("width=3, height=2, depth=2"));
  const json snapshot = json::parse(read_file_or_empty("night/runs/1-000001.json"));
  const json& queue = snapshot.at("queues").at(0);
  INFO(snapshot.at("queues").dump());
  CHECK(queue.at("completed") == 2);
  CHECK(queue.at("kernel") == "endless");
  CHECK(queue.at("commands").back().at("grid") == json{8, 2, 1});
}

}  // namespace
}  // namespace hangtrap::test
