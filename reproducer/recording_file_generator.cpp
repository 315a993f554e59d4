#include "reproducer/recording_file_generator.hpp"

#include "evidence/quoting.hpp"

namespace hangtrap::reproducer {
namespace {

constexpr const char* recorded_readme_template =
    R"(hangtrap generated this program from the recorded {runtime} calls of another program: {calls} on {threads}.

{history}

{verification}

  ./build.sh    needs only a C++17 compiler, and {runtime}'s headers and loader
  ./loop.sh     runs it until it fails or hangs; the last run's output is in run.log

Devices are numbered in the order in which the program enumerated them. Threads synchronize only where one uses
an object that another has created or modified. Host data is a fill pattern. {kernels}
{lists})";

std::string format_readme_section(std::string_view heading, const std::vector<std::string>& lines) {
  return lines.empty() ? ""
                       : fmt::format("\n{}\n  {}\n", heading,
                                     escape_unprintable_lines(fmt::format("{}", fmt::join(lines, "\n  "))));
}

}  // namespace

std::vector<NamedFile> generate_recorded_reproducer(const CallTrace& trace, const GeneratedProgram& program,
                                                    const FailureConditions& conditions,
                                                    const ReadmeDetails& details) {
  using fmt::arg;
  const BuildSpec build_spec{program_name, std::string(get_api_descriptor(trace.api).name),
                             program_name + std::string(".cpp"),
                             std::string(trace.get_descriptor().build_flags)};
  const std::string history =
      details.summary.empty()
          ? "The recorded run passed."
          : fmt::format("In {} of {} runs of the recorded program:\n  {}", conditions.failure_count,
                        conditions.run_count, escape_unprintable(details.summary));
  std::vector<NamedFile> files{
      {"README.txt",
       fmt::format(
           fmt::runtime(recorded_readme_template), arg("runtime", build_spec.runtime),
           arg("calls", format_count(program.calls.size(), "call")),
           arg("threads", format_count(program.thread_count, "thread")), arg("history", history),
           arg("verification", details.verification.empty() ? "This program has not been run."
                                                            : escape_unprintable(details.verification)),
           arg("kernels",
               program.code_hashes.empty() && details.has_real_kernels
                   ? "It has no kernel code; names and options are the program's."
               : trace.api == Api::cuda ? "Every kernel is one empty stub without arguments."
               : program.code_hashes.empty()
                   ? "The kernels are empty stubs with the same arguments;\nnames and -D values are replaced."
                   : "kernels/ has the program's REAL KERNELS, and the source has\ntheir names, options and "
                     "arguments."),
           arg("lists",
               format_readme_section("Omitted calls", program.omitted_calls) +
                   format_readme_section("Calls that differ from the recording", program.deviations)))},
      {build_spec.source, program.source}};
  // Omit variables with paths: the scripts would list them in comments, and a path can reveal the program's
  // name.
  Configuration portable_configuration = conditions.configuration;
  std::erase_if(portable_configuration.environment,
                [](const Variable& variable) { return variable.value.find('/') != std::string::npos; });
  std::ranges::move(generate_shell_scripts(build_spec, {portable_configuration, conditions.failure_count,
                                                        conditions.run_count, conditions.hang_timeout}),
                    std::back_inserter(files));
  return files;
}

}  // namespace hangtrap::reproducer
