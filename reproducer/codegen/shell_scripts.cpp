#include "reproducer/codegen/shell_scripts.hpp"

#include <filesystem>

#include "analysis/redaction/placeholders.hpp"
#include "analysis/regex.hpp"
#include "evidence/gpu_names.hpp"
#include "evidence/quoting.hpp"
#include "os/files/file_io.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::reproducer {
namespace {

namespace fs = std::filesystem;

constexpr const char* build_script = R"script(#!/bin/sh
# Needs a C++17 compiler, and {runtime}'s headers and loader.
cd "$(dirname "$0")" && exec ${{CXX:-c++}} -std=c++17 -g -O1 -pthread $CXXFLAGS {source} -o {name} $LDFLAGS {flags}
)script";

constexpr const char* loop_script = R"script(#!/bin/bash
# loop.sh [RUNS]: stops at the first run that fails, or that prints nothing for STALL seconds.
# With KEEP=1 a hung run is left alive for a debugger.
cd "$(dirname "$0")" || exit 2
[[ -x {name} ]] || ./build.sh || exit 2
runs=${{1:-{runs}}}
stall=${{STALL:-{stall}}}
unset HANGTRAP_HEARTBEAT
variables=(
{variables})
parameters=({parameters})

trap 'kill -9 $pid 2>/dev/null; exit 130' INT TERM
for ((run = 1; run <= runs; ++run)); do
  : >run.log
  env "${{variables[@]}}" HANGTRAP_RUN=$run ./{name} "${{parameters[@]}}" >>run.log 2>&1 &
  pid=$!
  while kill -0 $pid 2>/dev/null; do
    if (($(date +%s) - $(stat -c %Y run.log) > stall)); then
      echo "run $run hangs, as process $pid, after: $(tail -n 1 run.log)"
      [[ $KEEP ]] || kill -9 $pid
      exit 1
    fi
    sleep 0.05
  done
  wait $pid
  status=$?
  ((status == 77)) && {{ tail -n 1 run.log; exit 77; }}
  ((status == 0)) || {{ echo "run $run failed with status $status: $(tail -n 1 run.log)"; exit 1; }}
done
echo "all $runs runs passed"
)script";

/// Sets the plan's variables, and those inherited from the shell unless they are specific to the original
/// machine.
std::string format_env_arguments(const Configuration& configuration) {
  std::string unset;
  std::string set;
  const auto add = [&](const std::string& name, const std::string& value, bool is_active) {
    set += fmt::format(
        "  {}{}\n",
        is_active && !analysis::contains_placeholder(name) && !analysis::contains_placeholder(value) ? ""
                                                                                                     : "# ",
        quote_for_shell(name + '=' + value));
  };
  for (const ConfigurationValue& configuration_value : configuration.values) {
    if (!configuration_value.name.starts_with("env.")) continue;
    configuration_value.value == "unset"
        ? void(unset += "  -u " + quote_for_shell(configuration_value.name.substr(4)) + '\n')
        : add(configuration_value.name.substr(4), configuration_value.value, true);
  }
  for (const Variable& variable : configuration.environment) {
    if (std::ranges::none_of(configuration.values, [&](const ConfigurationValue& configuration_value) {
          return configuration_value.name == "env." + variable.name;
        }))
      add(variable.name, variable.value,
          variable.value.find('/') == std::string::npos && !is_gpu_selection_variable(variable.name));
  }
  // "--" keeps a variable name from a bundle from being parsed as an option.
  return unset + "  --\n" + set;
}

}  // namespace

uint64_t FailureConditions::get_suggested_run_count() const {
  return std::max<uint64_t>(10, 5 * run_count / std::max<uint64_t>(1, failure_count));
}

std::vector<NamedFile> generate_shell_scripts(const BuildSpec& build_spec,
                                              const FailureConditions& conditions) {
  using fmt::arg;
  return {{"build.sh",
           fmt::format(fmt::runtime(build_script), arg("name", build_spec.name),
                       arg("runtime", build_spec.runtime), arg("source", build_spec.source),
                       arg("flags", build_spec.flags)),
           true},
          {"loop.sh",
           fmt::format(fmt::runtime(loop_script), arg("name", build_spec.name),
                       arg("runs", conditions.get_suggested_run_count()),
                       arg("stall", std::chrono::ceil<std::chrono::seconds>(conditions.hang_timeout).count()),
                       arg("variables", format_env_arguments(conditions.configuration)),
                       arg("parameters", build_spec.parameters)),
           true}};
}

LoopScriptResult::LoopScriptResult(std::string_view output) {
  const std::string_view text = os::trim_whitespace(output);
  const size_t failure = text.starts_with("run ") ? 0 : text.rfind("\nrun ");
  has_failed = failure != std::string_view::npos;
  std::string_view last = os::trim_whitespace(text.substr(has_failed ? failure : text.rfind('\n') + 1));
  message = os::take_until(last, '\n');
}

bool LoopScriptResult::matches_outcome(const Run& run) const {
  static const analysis::Regex hung(R"(^run \d+ hangs)");
  static const analysis::Regex signalled(R"(^run \d+ failed with status 1[2-9]\d)");
  static const analysis::Regex number(R"(\d+)");
  if (!has_failed) return false;
  if (run.outcome == Outcome::crash) return signalled.is_found_in(message);
  if (run.outcome != Outcome::fail) return hung.is_found_in(message);
  return !hung.is_found_in(message) &&
         number.replace_all(message, "").find(number.replace_all(run.scenario_message, "")) !=
             std::string::npos;
}

void write_files(const std::vector<NamedFile>& files, const std::string& output_directory) {
  if (fs::exists(output_directory) && !(fs::is_directory(output_directory) && fs::is_empty(output_directory)))
    throw std::runtime_error(output_directory + " exists and is not an empty directory; choose a new --out");
  for (const NamedFile& file : files) {
    const fs::path path = fs::path(output_directory) / file.name;
    fs::create_directories(path.parent_path());
    os::replace_file(path, file.content);
    if (file.is_executable) fs::permissions(path, fs::perms::owner_exec, fs::perm_options::add);
  }
}

}  // namespace hangtrap::reproducer
