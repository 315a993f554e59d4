#include "reports/bundle/bundle_files.hpp"

#include "evidence/json.hpp"
#include "evidence/quoting.hpp"
#include "os/text_fields.hpp"
#include "reports/bundle/bundle_evidence.hpp"
#include "reports/html/html_report.hpp"
#include "reports/json/json_output.hpp"
#include "reports/text/call_text.hpp"
#include "reports/text/kernel_log_text.hpp"
#include "reports/text/queue_text.hpp"
#include "reports/text/rank_text.hpp"
#include "reports/text/stack_text.hpp"
#include "reports/text/system_state_text.hpp"

namespace hangtrap::reports {
namespace {

constexpr size_t max_file_name_length = 100;

template <class Write>
void add_text_file(std::vector<NamedFile>& files, std::string name, Write write) {
  TextWriter writer(ColorMode::plain);
  write(writer);
  if (!writer.get_text().empty()) files.push_back({std::move(name), writer.get_text()});
}

/// Adds a file for each multi-line value in `properties`, as the driver or tool printed it.
void add_raw_files(std::vector<NamedFile>& files, const std::string& directory,
                   const std::vector<Setting>& properties) {
  for (const Setting& property : properties) {
    const std::string name = fmt::format("{}/{}.txt", directory, sanitize_file_name(property.name));
    if (property.value.find('\n') != std::string::npos &&
        std::ranges::count(files, name, &NamedFile::name) == 0)
      files.push_back({name, escape_unprintable_lines(property.value)});
  }
}

void add_driver_files(std::vector<NamedFile>& files, const std::string& directory, const SystemState& state) {
  add_raw_files(files, directory, state.drivers);
  for (const Device& device : state.devices)
    add_raw_files(files, directory + '/' + sanitize_file_name(device.pci), device.properties);
}

void add_snapshot_files(std::vector<NamedFile>& files, const std::string& directory, const Snapshot& snapshot,
                        const SystemState* initial_state) {
  add_text_file(files, directory + "/stacks.txt",
                [&](TextWriter& writer) { write_stacks_as_gdb(writer, snapshot); });
  add_text_file(files, directory + "/queues.txt",
                [&](TextWriter& writer) { write_queues(writer, snapshot.queues); });
  add_text_file(files, directory + "/libraries.txt",
                [&](TextWriter& writer) { write_libraries(writer, snapshot); });
  add_text_file(files, directory + "/driver.txt", [&](TextWriter& writer) {
    write_kernel_log(writer, snapshot.kernel_log);
    write_drivers(writer, snapshot.state, initial_state);
  });
  add_driver_files(files, directory + "/driver", snapshot.state);
  add_text_file(files, directory + "/ranks.txt", [&](TextWriter& writer) {
    write_rank_tree(writer, snapshot);
    writer.start_paragraph();
    write_nodes(writer, snapshot, SIZE_MAX);
  });
  for (const NodeSummary& node : snapshot.nodes) {
    if (!node.state) continue;
    const std::string node_directory = fmt::format("{}/nodes/{}", directory, sanitize_file_name(node.name));
    add_text_file(files, node_directory + "/driver.txt", [&](TextWriter& writer) {
      write_kernel_log(writer, node.kernel_log);
      write_drivers(writer, *node.state);
    });
    add_driver_files(files, node_directory + "/driver", *node.state);
  }
  // For a standalone snapshot, summary.json already contains this JSON.
  if (initial_state != nullptr)
    files.push_back({directory + "/snapshot.json", render_snapshot_json(snapshot)});
}

}  // namespace

std::string sanitize_file_name(std::string_view label) {
  static const analysis::Regex unsafe_characters(R"([^\w.]+)");
  const std::string name(os::trim_whitespace(
      unsafe_characters.replace_all(std::string(label.substr(0, max_file_name_length)), "-"), "-."));
  return name.empty() ? "file" : name;
}

std::string get_finding_directory_name(const ReportData& report_data, const FindingDetails& finding) {
  return fmt::format("{}-{}", finding.stall ? "stall" : "finding",
                     &finding - (finding.stall ? report_data.stalls : report_data.findings).data() + 1);
}

std::vector<NamedFile> render_overview_files(const ReportData& report_data, const analysis::Rules& rules) {
  std::vector<NamedFile> files{{"report.html", render_html_report(report_data, rules)},
                               {"summary.json", render_report_json(report_data)},
                               {evidence_file_name, serialize_report_data(report_data)}};
  add_text_file(files, "machine.txt", [&](TextWriter& writer) {
    write_drivers(writer, report_data.get_system_state());
    write_runtimes(writer, report_data.get_system_state());
    writer.start_paragraph();
    if (!report_data.post_run_state.libraries.empty())
      writer.write_line("Libraries loaded by first runs and failed runs");
    write_modules(writer, report_data.post_run_state.libraries);
    write_packages(writer, report_data.get_system_state());
  });
  return files;
}

std::vector<NamedFile> render_detail_files(const ReportData& report_data) {
  std::vector<NamedFile> files;
  if (report_data.snapshot) add_snapshot_files(files, "snapshot", *report_data.snapshot, nullptr);
  for (const auto* finding_list : {&report_data.findings, &report_data.stalls}) {
    for (const FindingDetails& finding : *finding_list) {
      if (finding.snapshot)
        add_snapshot_files(files, get_finding_directory_name(report_data, finding), *finding.snapshot,
                           &report_data.get_system_state());
      if (finding.reduced_delays)
        files.push_back({get_finding_directory_name(report_data, finding) + "/delays.json",
                         to_json_line(*finding.reduced_delays)});
      if (finding.calls)
        add_text_file(files, get_finding_directory_name(report_data, finding) + "/calls.txt",
                      [&](TextWriter& writer) { write_calls(writer, *finding.calls); });
      if (finding.earlier_crash)
        add_snapshot_files(files, get_finding_directory_name(report_data, finding) + "/earlier-crash",
                           *finding.earlier_crash, &report_data.get_system_state());
    }
  }
  if (report_data.campaign) add_driver_files(files, "driver-before", report_data.get_system_state());
  add_raw_files(files, "listings", report_data.get_system_state().tool_outputs);
  return files;
}

}  // namespace hangtrap::reports
