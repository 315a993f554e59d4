#include "os/process/procfs.hpp"
#include "tests/support/doubles.hpp"

namespace hangtrap::test {
namespace {

struct StrippedRuntime {
  std::string library;
  std::string wait_function;

  std::string get_path() const { return doubles_directory + "stripped/lib" + library + ".so"; }
};

const StrippedRuntime stripped_intel{"ze_intel_gpu", "zeCommandQueueSynchronize"};
const StrippedRuntime stripped_rocr{"hsa-runtime64", "hsa_executable_freeze"};
const StrippedRuntime stripped_cuda{"cuda", "cuStreamSynchronize"};
const StrippedRuntime stripped_nccl{"nccl", "ncclGroupEnd"};

/// A running thread without user time may be in one long system call, and a snapshot does not stop it.
bool is_thread_in_final_wait(const std::filesystem::directory_entry& task) {
  const os::TaskStat stat = os::parse_stat(read_file_or_empty(task.path() / "stat")).value();
  return stat.state == 'S' || stat.cpu_time - stat.system_time >= 100ms;
}

json diagnose_runtime_wait(const StringList& command) {
  ChildProcess process(command);
  process.wait_for_output("ready");
  wait_until([&] {
    const std::filesystem::directory_iterator tasks("/proc/" + process.get_pid_string() + "/task");
    return std::all_of(begin(tasks), end(tasks), is_thread_in_final_wait);
  });
  std::filesystem::remove_all("night");
  return run_hangtrap({"attach", "--json", "--out", "night", process.get_pid_string()})
      .parse_json()["diagnosis"];
}

json diagnose_stripped_runtime(const StrippedRuntime& helper, const std::string& callback,
                               const StrippedRuntime& waiter, const StringList& variables = {}) {
  return diagnose_runtime_wait(StringList{"env"} + variables +
                               StringList{"runtime_threads", helper.get_path(),
                                          helper.library == "cuda" ? "cuda-EvtHandlr" : "helper", callback,
                                          waiter.get_path(), waiter.wait_function});
}

StringList list_member_values(const json& diagnosis, const char* list_key, const char* member_key) {
  StringList values;
  for (const json& item : diagnosis.value(list_key, json::array())) values.push_back(item.at(member_key));
  return values;
}

TEST_CASE("runtime rules: a stripped runtime gets its known hang and its idle helper") {
  const json intel = diagnose_stripped_runtime(stripped_intel, "none", stripped_intel);
  CHECK(list_member_values(intel, "matches", "name") == StringList{"Intel's runtime waits for the GPU"});
  CHECK(list_member_values(intel, "idle", "role") == StringList{"Intel runtime helper"});
  const json rocr = diagnose_stripped_runtime(stripped_rocr, "none", stripped_rocr);
  CHECK(list_member_values(rocr, "matches", "name") ==
        StringList{"ROCr waits for the GPU to invalidate its code cache"});
}

TEST_CASE("runtime rules: a helper thread that is blocked in a callback is the root cause") {
  const StrippedRuntime runtime = GENERATE(stripped_intel, stripped_cuda);
  CHECK(list_member_values(diagnose_stripped_runtime(runtime, "none", runtime), "idle", "role").size() == 1);
  const json diagnosis = diagnose_stripped_runtime(runtime, "block", runtime);
  CHECK(list_member_values(diagnosis, "idle", "role").empty());
  CHECK_THAT(diagnosis["summary"], Contains("block_in_callback"));
}

TEST_CASE("runtime rules: the installed ROCr gets its known hang, and a blocked handler is the root cause") {
  StringList command = make_rocr_launcher();
  command.back() = "hsa_signal_wait";
  CHECK(list_member_values(diagnose_runtime_wait(command), "matches", "name") ==
        StringList{"ROCr waits for a signal from the GPU"});
  CHECK_THAT(diagnose_runtime_wait(command + StringList{"handler"})["summary"], Contains("block_in_handler"));
}

TEST_CASE("runtime rules: NCCL's polling proxy thread is neither progress nor the root cause") {
  const json diagnosis = diagnose_stripped_runtime(stripped_nccl, "poll", stripped_cuda);
  CHECK(diagnosis["kind"] == "spin");
  CHECK_THAT(diagnosis["summary"], Contains("cuStreamSynchronize") && !Contains("poll_completion_queue"));
  CHECK(list_member_values(diagnosis, "idle", "role") == StringList{"NCCL helper"});
}

TEST_CASE("runtime rules: a hang in NCCL is attributed to a variable that makes launches block") {
  const auto list_known_hangs = [](const StrippedRuntime& waiter, const std::string& variable) {
    return list_member_values(diagnose_stripped_runtime(stripped_nccl, "none", waiter, {variable}), "matches",
                              "name");
  };
  CHECK(list_known_hangs(stripped_nccl, "CUDA_LAUNCH_BLOCKING=1") ==
        StringList{"A blocking launch can deadlock NCCL"});
  CHECK(list_known_hangs(stripped_nccl, "CUDA_LAUNCH_BLOCKING=0").empty());
  CHECK(list_known_hangs(stripped_cuda, "CUDA_LAUNCH_BLOCKING=1") == StringList{"CUDA waits for the GPU"});
}

TEST_CASE("runtime rules: an invalid expression in a modified built-in file is reported at the start") {
  run_shell("cp " + hangtrap_program + " " BUILD_DIRECTORY "/rules.toml .; chmod u+w rules.toml");
  run_shell(R"(printf '[[log]]\nevent = "x"\nline = ["a", "b("]\n' >>rules.toml)");
  CHECK_THAT(run_process({"./hangtrap", "doctor"}).err,
             Contains("rules.toml:") && Contains("not a regular expression"));
}

}  // namespace
}  // namespace hangtrap::test
