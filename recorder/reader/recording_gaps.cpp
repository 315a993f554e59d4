#include "recorder/reader/recording_gaps.hpp"

#include "os/process/probe_libraries.hpp"
#include "os/text_fields.hpp"
#include "recorder/layers/recorder_notice.hpp"

namespace hangtrap::recorder {
namespace {

using probes::RecorderNotice;
using NameList = std::initializer_list<std::string_view>;

struct ReportedGap {
  RecorderNotice notice;
  const char* item;
  const char* reason;
};

constexpr ReportedGap reported_gaps[] = {
    {RecorderNotice::second_opencl_loader, "some OpenCL calls",
     "a process has two OpenCL loaders, and only the first is recorded"},
    {RecorderNotice::unwrapped_opencl_extension, "some OpenCL calls",
     "the program looked up an extension function that enqueues commands and has no wrapper"},
    {RecorderNotice::level_zero_tracing_disabled, "Level Zero calls",
     "ZE_ENABLE_TRACING_LAYER was removed or changed"},
    {RecorderNotice::second_level_zero_loader, "some Level Zero calls",
     "a process has two Level Zero loaders, and only the first is recorded"},
    {RecorderNotice::newer_level_zero_api, "some Level Zero calls",
     "the loader has functions that are newer than API version 1.22"},
    {RecorderNotice::reordered_level_zero_table, "some Level Zero calls",
     "the loaders 1.18.0 to 1.18.3 have an incompatible table of experimental command list functions"},
    {RecorderNotice::unwrapped_level_zero_extension, "some Level Zero calls",
     "the program looked up a function of the driver that submits or waits, which bypasses the loader"},
    {RecorderNotice::unknown_hsa_table, "some HSA calls",
     "one of the runtime's function tables has an unknown major version"},
    {RecorderNotice::newer_hsa_table, "some HSA calls",
     "the runtime has functions that are newer than ROCm 7.2"},
    {RecorderNotice::newer_cuda_function, "some CUDA calls",
     "the program looked up a version of a function that is newer than CUDA 13.2"},
    {RecorderNotice::markers_unavailable, "the completion of some CUDA or HIP commands",
     "the runtime cannot write markers to the recorder's memory"}};

constexpr const char* not_preloaded_reason =
    "the recorder is not loaded in a process that uses the API: LD_PRELOAD was removed or ignored";
constexpr const char* not_built_reason = "this installation of hangtrap was built without the API's headers";
constexpr const char* initializing_reason = "the runtime has not finished initializing";
constexpr const char* no_trace_buffer_reason =
    "the recorder cannot open its shared memory: HANGTRAP_RECORD was removed, or the process runs as another "
    "user or in a container";
constexpr const char* bypassed_reason =
    "the runtime's functions were resolved without the recorder, as with RTLD_DEEPBIND, or the recorder "
    "cannot "
    "open its shared memory";

/// Each `find_..._cause` returns why the process's calls of that API are not recorded, or null if they are or
/// if it does not use the API.
class RecorderCheck {
 public:
  RecorderCheck(const Process& process, bool is_local, const RecorderState& state)
      : process_(process), is_local_(is_local), state_(state) {}

  void add_gaps(std::vector<MissingEvidence>& gaps) const {
    const auto add_gap = [&](const char* item, bool is_used, const char* cause) {
      if (!is_local_) cause = "processes on other nodes are not recorded";
      if (is_used && cause != nullptr) add_missing_evidence(gaps, {item, cause});
    };
    add_gap("OpenCL calls", uses_opencl(), find_opencl_cause());
    add_gap("Level Zero calls", uses_level_zero(), find_level_zero_cause());
    add_gap("HSA calls", uses_hsa(), find_hsa_cause());
    // NVIDIA's OpenCL calls libcuda through private tables.
    add_gap("CUDA calls", has_library({"libcuda.so"}) && !has_library({"libnvidia-opencl"}),
            find_stream_api_cause(Api::cuda, "libcuda.so"));
    add_gap("HIP calls", has_library({"libamdhip64"}), find_stream_api_cause(Api::hip, "libamdhip64"));
    if (has_library({"libmpi.", "libmpi_", "libmpich"}) && !has_library({"libhangtrap-mpi"}))
      add_missing_evidence(gaps, {"MPI calls", not_preloaded_reason});
  }

 private:
  bool has_notice(RecorderNotice notice) const { return (state_.notices & get_notice_bit(notice)) != 0; }

  bool has_calls(Api api) const { return std::ranges::count(state_.apis_with_calls, api) != 0; }

  bool has_library(NameList prefixes) const {
    return std::ranges::any_of(process_.modules, [&](const Module& module) {
      return std::ranges::any_of(prefixes, [&](std::string_view prefix) {
        return os::get_file_name(module.path).starts_with(prefix);
      });
    });
  }

  bool has_frame_in(std::string_view library) const {
    return std::ranges::any_of(process_.frames, [&](const Frame& frame) {
      return os::get_file_name(process_.get_module_path(frame)).starts_with(library);
    });
  }

  bool has_function(NameList names) const {
    return std::ranges::any_of(process_.frames, [&](const Frame& frame) {
      return std::ranges::count(names, std::string_view(frame.function)) != 0;
    });
  }

  bool has_exited() const { return process_.threads.empty(); }

  /// Only the environment at the start of a live process is known.
  bool has_lost_variable(std::string_view name, std::string_view expected_text) const {
    return !has_exited() && (!process_.environment.empty() || !has_library({"libhangtrap-record"})) &&
           std::ranges::none_of(process_.environment, [&](const Variable& variable) {
             return variable.name == name && variable.value.find(expected_text) != std::string::npos;
           });
  }

  /// A loader loads its drivers at the first call.
  bool uses_opencl() const {
    return has_frame_in("libOpenCL") ||
           has_library({"libpocl", "libamdocl", "libigdrcl", "libintelocl", "libnvidia-opencl",
                        "libRusticlOpenCL", "libMesaOpenCL"});
  }

  bool uses_level_zero() const {
    return has_frame_in("libze_loader") || std::ranges::any_of(process_.modules, [](const Module& module) {
             const std::string_view name = os::get_file_name(module.path);
             return name.starts_with("libze_") && !name.starts_with("libze_loader");
           });
  }

  bool uses_hsa() const {
    return has_library({"libhsa-runtime64"}) && (has_exited() || has_frame_in("libhsa-runtime64") ||
                                                 std::ranges::count(process_.gpu_files, "/dev/kfd") != 0);
  }

  const char* find_opencl_cause() const {
    if (has_library({"libhangtrap-opencl"})) {
      if (!has_notice(RecorderNotice::opencl_layer_loaded)) return no_trace_buffer_reason;
      return has_notice(RecorderNotice::opencl_layer_initialized)
                 ? nullptr
                 : "the OpenCL loader rejected the recorder's layer";
    }
    if (!os::find_probe("opencl")) return not_built_reason;
    if (!has_library({"libOpenCL"})) return "the program calls the driver without an OpenCL loader";
    if (has_lost_variable("OPENCL_LAYERS", "libhangtrap-opencl"))
      return "OPENCL_LAYERS was removed or changed";
    if (has_function({"clGetPlatformIDs"})) return initializing_reason;
    return "the OpenCL loader loaded no layer: it does not support layers or found no platform, or "
           "OPENCL_LAYERS was changed";
  }

  const char* find_level_zero_cause() const {
    if (!HANGTRAP_HAS_LEVEL_ZERO) return not_built_reason;
    if (!has_library({"libhangtrap-record"})) return not_preloaded_reason;
    const bool has_layer = has_library({"libze_tracing_layer"});
    if (has_layer && has_notice(RecorderNotice::level_zero_tables_wrapped)) return nullptr;
    // The recorder interposes zeInit, so that call is recorded.
    if (has_function({"zeInit", "zeInitDrivers"})) return nullptr;
    // A loader whose drivers fail to initialize fills no table.
    if (has_layer) return has_calls(Api::level_zero) ? nullptr : bypassed_reason;
    if (has_lost_variable("ZE_ENABLE_TRACING_LAYER", "1"))
      return "ZE_ENABLE_TRACING_LAYER was removed or changed";
    return "the loader did not load libze_tracing_layer.so.1: it is not installed, or "
           "ZE_ENABLE_TRACING_LAYER "
           "was changed";
  }

  const char* find_hsa_cause() const {
    if (has_library({"libhangtrap-hsa"}))
      return has_notice(RecorderNotice::hsa_tool_loaded) ? nullptr : no_trace_buffer_reason;
    if (!os::find_probe("hsa")) return not_built_reason;
    if (has_lost_variable("HSA_TOOLS_LIB", "libhangtrap-hsa")) return "HSA_TOOLS_LIB was removed or changed";
    if (has_function({"hsa_init", "rocr::HSA::hsa_init()"})) return initializing_reason;
    if (has_library({"librocprofiler-sdk"}) && has_lost_variable("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1"))
      return "beside rocprofiler-sdk, the runtime loads other tools only with "
             "HSA_TOOLS_ROCPROFILER_V1_TOOLS=1";
    return "the runtime loaded no tool: it was not initialized, or HSA_TOOLS_LIB or "
           "HSA_TOOLS_ROCPROFILER_V1_TOOLS was changed";
  }

  const char* find_stream_api_cause(Api api, std::string_view library) const {
    if (!has_library({"libhangtrap-record"})) return not_preloaded_reason;
    return has_frame_in(library) && !has_calls(api) ? bypassed_reason : nullptr;
  }

  const Process& process_;
  bool is_local_;
  const RecorderState& state_;
};

}  // namespace

std::vector<MissingEvidence> list_reported_gaps(uint32_t notices) {
  std::vector<MissingEvidence> gaps;
  for (const ReportedGap& gap : reported_gaps) {
    if ((notices & get_notice_bit(gap.notice)) != 0) gaps.push_back({gap.item, gap.reason});
  }
  return gaps;
}

std::vector<MissingEvidence> find_unloaded_recorders(const Snapshot& snapshot, const RecorderState& state) {
  std::vector<MissingEvidence> gaps;
  if (snapshot.samples.empty()) return gaps;
  for (const Process& process : snapshot.get_processes())
    RecorderCheck(process, snapshot.is_on_first_node(process), state).add_gaps(gaps);
  return gaps;
}

std::vector<MissingEvidence> find_unloaded_recorders(const std::vector<std::string>& libraries,
                                                     const RecorderState& state) {
  Process exited;
  for (const std::string& path : libraries) exited.modules.push_back({.path = PathText(path)});
  std::vector<MissingEvidence> gaps;
  RecorderCheck(exited, true, state).add_gaps(gaps);
  return gaps;
}

}  // namespace hangtrap::recorder
