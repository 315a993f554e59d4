#include "reports/bundle/issue_draft.hpp"

#include <fmt/format.h>

#include <kainjow/mustache.hpp>

#include "analysis/regex.hpp"
#include "evidence/gpu_apis.hpp"
#include "evidence/quoting.hpp"
#include "os/text_fields.hpp"
#include "reports/text/child_command_text.hpp"
#include "reports/text/finding_text.hpp"
#include "reports/text/kernel_log_text.hpp"
#include "reports/text/queue_text.hpp"
#include "reports/text/stack_text.hpp"
#include "reports/text/statistics_text.hpp"
#include "reports/text/system_state_text.hpp"

namespace hangtrap::reports {
namespace {

using analysis::Regex;
using Lines = std::vector<std::string>;

/// GitHub limits an issue to 65,536 characters.
constexpr size_t max_issue_field_length = 6000;
constexpr size_t max_issue_title_length = 200;

const char* get_issue_template(std::optional<Vendor> vendor) {
  constexpr const char* templates[] = {
#include "templates/amd.md.mustache.inc"
      ,
#include "templates/intel.md.mustache.inc"
      ,
#include "templates/nvidia.md.mustache.inc"
      ,
#include "templates/debian.txt.mustache.inc"
      ,
#include "templates/pytorch.md.mustache.inc"
      ,
#include "templates/plain.md.mustache.inc"
  };
  return templates[vendor ? static_cast<size_t>(*vendor) : std::size(templates) - 1];
}

/// Indents `texts`, so that Markdown treats any content as code and no line is parsed as an email header.
/// Returns an empty string if there is no text.
std::string format_code_block(const Lines& texts) {
  std::string block;
  for (std::string_view remaining : texts) {
    while (!remaining.empty() && block.size() < max_issue_field_length) {
      std::string line(os::take_until(remaining, '\n').substr(0, max_issue_field_length / 4));
      std::ranges::replace(line, '\t', ' ');
      block += "    " + escape_unprintable(line) + '\n';
    }
  }
  return block.size() < max_issue_field_length ? block
                                               : block + "    [truncated; the full text is in the bundle]\n";
}

template <class Write>
std::string render_code_block(Write write) {
  TextWriter writer(ColorMode::plain);
  write(writer);
  return format_code_block({writer.get_text()});
}

Lines format_matching_properties(const std::vector<Setting>& properties, const Regex& name_pattern) {
  Lines lines;
  for (const Setting& property : properties) {
    if (name_pattern.is_found_in(property.name))
      lines.push_back(fmt::format("{}:{}{}", property.name,
                                  property.value.find('\n') != std::string::npos ? '\n' : ' ',
                                  property.value));
  }
  return lines;
}

Lines describe_problem(const ReportData& report_data) {
  Lines lines =
      report_data.campaign ? format_overview(report_data) : Lines{format_summary(*report_data.snapshot)};
  std::ranges::move(describe_effects(report_data), std::back_inserter(lines));
  if (const auto line =
          report_data.snapshot ? describe_attribution(report_data.get_primary_attribution()) : std::nullopt)
    lines.push_back(*line);
  for (size_t index = 0; index < std::min<size_t>(3, report_data.findings.size()); ++index) {
    lines.push_back(format_headline(report_data.findings[index]) + ": " +
                    format_summary(report_data.findings[index]));
    if (const auto line = describe_attribution(report_data.findings[index])) lines.push_back(*line);
  }
  if (const Snapshot* snapshot = report_data.get_primary_snapshot()) {
    std::ranges::move(describe_child_commands(*snapshot), std::back_inserter(lines));
    std::ranges::move(format_queue_details(*snapshot->diagnosis), std::back_inserter(lines));
    TextWriter tables(ColorMode::plain);
    write_queue_tables(tables, snapshot->diagnosis->queues);
    lines.push_back(tables.get_text());
  }
  if (const auto stop = describe_early_stop(report_data)) lines.push_back(*stop);
  return lines;
}

std::optional<analysis::FailureRate> get_primary_finding_rate(const ReportData& report_data) {
  if (report_data.findings.empty()) return std::nullopt;
  const ConfigurationRunCount worst = find_worst_configuration(report_data, report_data.findings.front());
  return analysis::FailureRate{worst.run_count, report_data.results.at(worst.configuration).rate.run_count};
}

/// Uses the frequency terms of the vendor's issue template.
std::string format_incidence(std::optional<analysis::FailureRate> rate, std::optional<Vendor> vendor) {
  if (!rate) return vendor == Vendor::nvidia ? "Once" : "Observed once; the rate was not measured";
  const double fraction = rate->get_value();
  const char* frequency = vendor == Vendor::intel    ? (fraction == 1      ? "Always (100%)"
                                                        : fraction >= 0.75 ? "Frequently (75-99%)"
                                                        : fraction >= 0.5  ? "Sometimes (50-74%)"
                                                        : fraction > 0.25  ? "Rarely (26-49%)"
                                                                           : "Sporadic (0-25%)")
                          : rate->failure_count == 1 ? "Once"
                          : fraction == 1            ? "Always"
                                                     : "Sometimes";
  return fmt::format("{}; {} of {}, {}", frequency, rate->failure_count, format_count(rate->run_count, "run"),
                     format_rate_with_interval(*rate));
}

Lines list_reproduction_steps(const ReportData& report_data) {
  Lines lines;
  if (report_data.campaign) {
    const size_t configuration_index = report_data.get_primary_configuration();
    lines.push_back(format_command_line(*report_data.campaign, configuration_index));
    for (const Variable& variable :
         report_data.campaign->configurations.at(configuration_index).environment) {
      if (lines.front().find(variable.name + '=') == std::string::npos)
        lines.push_back("# with " + variable.name + '=' + variable.value);
    }
  } else if (!report_data.snapshot->get_processes().empty()) {
    std::string command;
    for (const ProgramText& argument : report_data.snapshot->get_processes().front().arguments)
      command += quote_for_shell(argument) + ' ';
    lines.push_back(command);
  }
  return lines;
}

/// The libraries and packages of GPU runtimes that were in use.
struct RuntimeSoftware {
  Lines libraries;
  const Package* package = nullptr;
};

RuntimeSoftware find_runtime_software(const ReportData& report_data) {
  static const Regex runtime("^lib" + join_api_patterns(&GpuApiDescriptor::reported_library_pattern));
  std::vector<Module> modules = report_data.post_run_state.get_libraries(
      report_data.findings.empty() ? 0 : report_data.findings.front().run.configuration);
  const Snapshot* snapshot = report_data.get_primary_snapshot();
  std::string root_cause_library = snapshot != nullptr && !snapshot->diagnosis->root_cause_threads.empty()
                                       ? std::string(snapshot->diagnosis->root_cause_threads.front().module)
                                       : "";
  for (size_t index = 0; snapshot != nullptr && index < snapshot->get_processes().size(); ++index)
    std::ranges::copy(snapshot->get_processes()[index].modules, std::back_inserter(modules));
  if (!report_data.findings.empty() && !report_data.findings.front().hints.empty() &&
      root_cause_library.empty())
    root_cause_library = report_data.findings.front().hints.front().libraries.at(0);
  RuntimeSoftware software;
  for (const Module& module : modules) {
    if (!runtime.is_found_in(os::get_file_name(module.path)) ||
        std::ranges::count(software.libraries, module.path) != 0)
      continue;
    software.libraries.push_back(module.path);
    if (root_cause_library.empty() &&
        !os::get_file_name(module.path).starts_with(opencl_descriptor.loader_prefix))
      root_cause_library = module.path;
  }
  if (report_data.get_primary_attribution() == Attribution::application) return software;
  // Debian names a library's package after it.
  const std::string_view name = os::get_file_name(root_cause_library);
  const std::string stem(name.substr(0, name.find_first_of("._-")));
  for (const Package& package : report_data.get_system_state().packages) {
    if (package.manager == "dpkg" && stem.size() > 3 && package.name.starts_with(stem) &&
        !package.name.ends_with("-dev") &&
        (software.package == nullptr || package.name.size() < software.package->name.size()))
      software.package = &package;
  }
  return software;
}

}  // namespace

NamedFile render_issue_draft(const ReportData& report_data, std::optional<Vendor> vendor, bool has_reproducer,
                             const std::string& verification, const std::vector<std::string>& added_paths) {
  const SystemState& state = report_data.get_system_state();
  const Snapshot* snapshot = report_data.get_primary_snapshot();
  kainjow::mustache::data fields;
  const auto set_field = [&](const char* name, const std::string& text) {
    text.empty() ? fields.set(name, false) : fields.set(name, text);
  };
  const auto set_block = [&](const char* name, const Lines& lines) {
    set_field(name, format_code_block(lines));
  };

  const std::string summary = !report_data.findings.empty()
                                  ? get_enum_name(report_data.findings.front().run.outcome) + ": " +
                                        format_summary(report_data.findings.front())
                              : report_data.snapshot ? format_summary(*report_data.snapshot)
                                                     : "no failures";
  set_field("title",
            escape_unprintable(summary.size() <= max_issue_title_length
                                   ? summary
                                   : summary.substr(0, summary.rfind(' ', max_issue_title_length)) + " ..."));
  set_block("problem", describe_problem(report_data));
  set_field("incidence", format_incidence(get_primary_finding_rate(report_data), vendor));
  set_block("steps", list_reproduction_steps(report_data));
  fields.set("has_reproducer", has_reproducer);
  set_field("verification", verification);
  set_block("os", {state.machine.os});
  set_block("cpu", {state.machine.cpu});
  Lines kernel =
      format_matching_properties(state.machine.properties, Regex("^(boot|kernel|IOMMU|container)"));
  kernel.insert(kernel.begin(), state.machine.kernel);
  set_block("kernel", kernel);
  set_block("machine",
            format_matching_properties(state.machine.properties, Regex("^(maker|model|board|BIOS)")));
  Lines gpus;
  Lines firmware;
  for (const Device& device : state.devices) {
    gpus.push_back(to_string(device));
    for (const std::string& line :
         format_matching_properties(device.properties, Regex("(?i)bios|firmware|fw_")))
      firmware.push_back(device.pci + ' ' + line);
  }
  set_block("gpus", gpus);
  set_block("firmware", firmware);
  Lines drivers = format_matching_properties(state.drivers, Regex("version"));
  std::ranges::move(format_matching_properties(state.machine.properties, Regex("^ROCm")),
                    std::back_inserter(drivers));
  const RuntimeSoftware software = find_runtime_software(report_data);
  std::ranges::copy(software.libraries, std::back_inserter(drivers));
  set_block("drivers", drivers);
  set_block("component",
            {snapshot != nullptr && !snapshot->diagnosis->root_cause_threads.empty()
                 ? std::string(os::get_file_name(snapshot->diagnosis->root_cause_threads.front().module))
                 : ""});
  Lines packages;
  for (const Package& package : state.packages)
    packages.push_back(fmt::format("{} {} ({})", package.name, package.version, package.manager));
  set_block("packages", packages);
  set_field("package", software.package != nullptr ? escape_unprintable(software.package->name.substr(
                                                         0, software.package->name.find(':')))
                                                   : "");
  set_field("version", software.package != nullptr ? escape_unprintable(software.package->version) : "");
  for (const char* tool : {"rocminfo", "lspci"})
    fields.set(tool, !format_matching_properties(state.tool_outputs, Regex(tool)).empty());
  const auto was_added = [&](std::string_view part) {
    return std::ranges::any_of(
        added_paths, [&](const std::string& entry) { return entry.find(part) != std::string::npos; });
  };
  fields.set("bug_report", was_added("nvidia-bug-report"));
  fields.set("has_dumps", !report_data.post_run_state.dumps.empty());
  set_field("stack", snapshot == nullptr ? "" : render_code_block([&](TextWriter& writer) {
              write_stacks(writer, *snapshot, ThreadSelection::root_cause);
            }));
  set_field("kernel_log", render_code_block([&](TextWriter& writer) {
              if (snapshot != nullptr || !report_data.findings.empty())
                write_kernel_log(writer, snapshot != nullptr ? snapshot->kernel_log
                                                             : report_data.findings.front().run.kernel_log);
            }));
  return {fmt::format("issue{}{}.{}", vendor ? "-" : "", vendor ? get_enum_name(*vendor) : "",
                      vendor == Vendor::debian ? "txt" : "md"),
          kainjow::mustache::mustache(get_issue_template(vendor)).render(fields)};
}

}  // namespace hangtrap::reports
