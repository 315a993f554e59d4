// Parsers for files that hangtrap stores and reads back, possibly damaged by a crash, a copy or a transfer.

#include <fmt/format.h>

#include <set>

#include "evidence/chaos_schedule.hpp"
#include "evidence/journal_reader.hpp"
#include "evidence/json.hpp"
#include "os/text_fields.hpp"
#include "reports/bundle/bundle_evidence.hpp"
#include "reports/bundle/sha256.hpp"
#include "reports/bundle/zip.hpp"
#include "reports/html/html_report.hpp"
#include "reports/json/json_output.hpp"
#include "reports/text/call_text.hpp"
#include "reports/text/junit_report.hpp"
#include "reports/text/summary_text.hpp"
#include "tests/fuzz/parser_properties.hpp"
#include "tests/support/shipped_rules.hpp"

namespace hangtrap::fuzz {
namespace {

const std::string sample_directory = SOURCE_DIRECTORY "/tests/samples/format-1/";

std::string read_sample_file(const std::string& name) {
  return os::read_whole_file(sample_directory + "night/" + name, os::MiB);
}

/// Every report format must be able to render any data that a reader accepts.
void check_reports(const reports::ReportData& report_data) {
  static const analysis::Rules rules = test::load_shipped_rules();
  reports::TextWriter writer(reports::ColorMode::plain);
  reports::write_summary(writer, report_data);
  require_property(is_terminal_safe(writer.get_text()), "the summary is terminal-safe");
  const std::string json = reports::render_report_json(report_data);
  require_property(json.find('\n') == json.size() - 1, "the JSON is one line");
  require_property(!has_substring(reports::render_html_report(report_data, rules), "<zanzibar"),
                   "text is escaped in HTML");
  if (report_data.campaign)
    require_property(!has_substring(reports::render_junit_report(report_data), "<zanzibar"),
                     "text is escaped in XML");
}

template <class T>
bool check_round_trip(std::string_view bytes) {
  const auto value = try_parse([&] { return from_json_text<T>(bytes); });
  if (!value) return false;
  // Round-trips twice, because a duration of centuries loses its last digits in the first round trip.
  const std::string line = to_json_line(from_json_text<T>(to_json_line(*value)));
  require_property(
      to_json_line(from_json_text<T>(line)).size() <= line.size() + 100 && line.find('\n') == line.size() - 1,
      "what was read can be stored and read again");
  return true;
}

bool check_json(std::string_view bytes) {
  const std::string line = to_json_line(Run{.message = bytes});
  require_property(to_json_line(from_json_text<Run>(line)) == line, "any bytes can be stored");
  const bool is_accepted[] = {check_round_trip<Snapshot>(bytes),     check_round_trip<Campaign>(bytes),
                              check_round_trip<PostRunState>(bytes), check_round_trip<Run>(bytes),
                              check_round_trip<Recording>(bytes),    check_round_trip<ChaosSchedule>(bytes)};
  return std::ranges::count(is_accepted, true) != 0;
}

bool check_journal(std::string_view bytes) {
  write_scratch_file("night/campaign.json", read_sample_file("campaign.json"));
  write_scratch_file("night/journal/1.end.json", "{}");
  const OutputDirectory directory = OutputDirectory::open("scratch/night");
  const auto read_run_numbers = [&](std::string_view journal) {
    write_scratch_file("night/journal/1.jsonl", journal);
    std::multiset<uint64_t> numbers;
    std::vector<MissingEvidence> missing_evidence;
    for_each_run(
        directory, list_sessions(directory).at(0), 2,
        [&](Run& run) {
          require_property(run.configuration < 2 && run.number != 0,
                           "a run has a valid configuration index and number");
          numbers.insert(run.number);
        },
        missing_evidence);
    return numbers;
  };
  require_property(read_run_numbers(std::string(bytes) + '\n' +
                                    to_json_line(Run{.number = 987654321, .outcome = Outcome::pass}))
                       .contains(987654321),
                   "a damaged line does not hide a later run");
  const size_t count = read_run_numbers(bytes).size();
  require_property(count <= static_cast<size_t>(std::ranges::count(bytes, '\n')), "each run has a line");
  const reports::ReportData report_data = reports::load_report_data(directory);
  require_property(
      report_data.run_count <= count && report_data.rate.failure_count <= report_data.rate.run_count,
      "the report counts no more runs than there are");
  check_reports(report_data);
  return count != 0;
}

bool check_zip(std::string_view bytes) {
  const auto read_zip_files = [](std::string_view zip) {
    std::vector<NamedFile> files;
    reports::read_zip(write_scratch_file("bundle.zip", zip),
                      [&](const std::string& name, std::string content) {
                        files.push_back({name, std::move(content)});
                      });
    return files;
  };
  const NamedFile input_file{"any", std::string(bytes)};
  require_property(read_zip_files(reports::create_zip({&input_file, 1})).at(0).content == bytes,
                   "any bytes can be packed");
  const auto files = try_parse([&] { return read_zip_files(bytes); });
  if (!files) return false;
  for (const NamedFile& file : *files)
    require_property(!has_substring('/' + file.name + '/', "/../"), "no file name has a .. component");
  return !files->empty();
}

/// Recomputes the checksum, as anyone who edits a bundle can.
bool check_evidence(std::string_view bytes) {
  write_scratch_file("bundle/"s + reports::evidence_file_name, bytes);
  write_scratch_file(
      "bundle/"s + reports::checksums_file_name,
      fmt::format("{}  {}\n", reports::compute_sha256_hex(bytes), reports::evidence_file_name));
  const auto report_data = try_parse([] { return reports::read_bundle("scratch/bundle"); });
  if (report_data) check_reports(*report_data);
  return report_data.has_value();
}

SeedInputs make_evidence_seeds() {
  reports::ReportData report_data = reports::read_bundle(sample_directory + "bundle.zip");
  reports::FindingDetails& finding = report_data.findings.at(0);
  Snapshot& snapshot = finding.snapshot.value();
  snapshot.samples.resize(1);
  snapshot.running_thread_samples.clear();
  for (Frame& frame : snapshot.samples[0].processes.at(0).frames) frame.function += "<zanzibar>";
  Snapshot multi_rank_snapshot = snapshot;
  multi_rank_snapshot.nodes = {{.name = "n1", .ranks = {0, 1}, .rank_count = 4},
                               {.name = "<zanzibar>", .capture_error = "no answer"}};
  multi_rank_snapshot.diagnosis->ranks = {
      {.ranks = {1}, .node = "n1", .path = {{"main", "app"}}, .is_outlier = true},
      {.ranks = {0, 2}, .state = RankState::waiting, .collective = "MPI_Barrier"}};
  multi_rank_snapshot.diagnosis->unobserved_ranks = {3};
  const std::string full_evidence = reports::serialize_report_data(report_data);
  finding.snapshot.reset();
  finding.run.matches = finding.matches = {{"<zanzibar>", "<zanzibar>", 2}};
  finding.node_counts = {{"n1", 3}, {"n2", 2}};
  report_data.stalls = {finding};
  report_data.stalls[0].stall = {"v1-0", 5s, true};
  report_data.passes_with_crashes = report_data.passes_with_kernel_errors = finding;
  report_data.order_patterns.emplace_back();
  report_data.hints = {{.libraries = {"/opt/<zanzibar>.so"}}};
  report_data.post_run_state.memory_leaks = {{"0000:63:00.0", 1 << 30, 3}};
  report_data.post_run_state.unresponsive_gpu_events = {{3, true, false}};
  return {full_evidence, reports::serialize_report_data(report_data),
          reports::serialize_report_data(reports::make_snapshot_report_data(multi_rank_snapshot))};
}

}  // namespace

std::vector<FuzzTarget> get_stored_parsers() {
  return {{"json", check_json,
           [] {
             const GpuCall call{.name = "clFinish",
                                .duration = 5ns,
                                .arguments = {{.name = "a", .fields = {{"b", OperandKind::number, {1}}}}}};
             return SeedInputs{read_sample_file("campaign.json"), read_sample_file("aftermath.json"),
                               read_sample_file("runs/1-000002.json"),
                               to_json_line(Recording{.calls = {call}})};
           },
           500},
          {"journal", check_journal, [] { return SeedInputs{read_sample_file("journal/1.jsonl")}; }, 300},
          {"zip", check_zip,
           [] {
             const NamedFile files[] = {{"README", std::string(300, 'a')},
                                        {"reproducer/run", "#!/bin/sh\n", true}};
             return SeedInputs{reports::create_zip(files)};
           },
           500},
          {"evidence", check_evidence, make_evidence_seeds, 1000}};
}

}  // namespace hangtrap::fuzz
