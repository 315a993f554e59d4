#include "reports/bundle/bundle_writer.hpp"

#include <fmt/format.h>

#include "analysis/redaction/private_values.hpp"
#include "analysis/redaction/secrets.hpp"
#include "evidence/quoting.hpp"
#include "os/files/file_io.hpp"
#include "os/process/spawn.hpp"
#include "os/text_fields.hpp"
#include "reports/bundle/bundle_evidence.hpp"
#include "reports/bundle/bundle_files.hpp"
#include "reports/bundle/bundle_parts.hpp"
#include "reports/bundle/issue_draft.hpp"
#include "reports/bundle/sha256.hpp"
#include "reports/text/finding_text.hpp"
#include "reports/text/statistics_text.hpp"
#include "reports/text/text_writer.hpp"

namespace hangtrap::reports {
namespace {

using analysis::PlaceholderKind;
using analysis::PrivacyLevel;

constexpr size_t max_extra_file_size = 1024 * os::MiB;
constexpr size_t max_evidence_file_size = 200 * os::MiB;
constexpr size_t max_readme_finding_count = 5;

/// A README entry, listed only if a file in the bundle matches `pattern`.
struct FileDescription {
  const char* pattern;
  const char* name;
  const char* description;
};
constexpr FileDescription file_descriptions[] = {
    {R"(/stacks\.txt)", "*/stacks.txt", "all thread stacks in gdb format, stuck threads first"},
    {R"(/driver\.txt)", "*/driver.txt", "the kernel log and driver state at capture time"},
    {"/driver/", "*/driver/", "the driver's raw files at capture time"},
    {"^driver-before/", "driver-before/", "the driver's raw files before the first run"},
    {R"(/calls\.txt)", "*/calls.txt", "the last GPU calls of each thread, live allocations, and errors"},
    {R"(/queues\.txt)", "*/queues.txt", "the commands in each GPU queue, and the locations of warps"},
    {R"(/ranks\.txt)", "*/ranks.txt", "the code location of each rank"},
    {"/nodes/", "*/nodes/", "the driver's state on other nodes"},
    {R"(/libraries\.txt)", "*/libraries.txt", "the loaded libraries with build ids, and the GPU variables"},
    {R"(^machine\.txt)", "machine.txt", "GPUs, drivers, runtimes and packages"},
    {"^listings/", "listings/", "the output of the vendors' own tools"},
    {R"(\.json$)", "*.json", "the same information in machine-readable form"}};

std::string describe_files(const std::vector<std::string>& files) {
  std::string text = "Start with report.html, which works offline.\n";
  for (const FileDescription& file_description : file_descriptions) {
    const analysis::Regex pattern(file_description.pattern);
    if (std::ranges::any_of(files, [&](const std::string& file) { return pattern.is_found_in(file); }))
      text += fmt::format("  {:<18} {}\n", file_description.name, file_description.description);
  }
  return text +
         "To symbolize stripped frames with your debug files: hangtrap report --debug-dir DIR THIS.zip\n"
         "To verify the files: sha256sum -c SHA256SUMS*\n";
}

const char* get_redaction_kind_name(PlaceholderKind kind) {
  constexpr const char* nouns[] = {
      "user name",     "host name",    "IP address", "MAC address", "serial number or UUID",  "URL",
      "email address", "process name", "variable",   "value",       "name from your program", "path",
      "line of output"};
  return nouns[static_cast<size_t>(kind)];
}

std::vector<std::string> describe_redactions(analysis::Redactor& redactor, const BundleOptions& options) {
  std::vector<std::string> replaced;
  for (const auto& [kind, originals] : redactor.get_placeholders().get_entries())
    replaced.push_back(fmt::format("{} ({})", get_redaction_kind_name(kind), originals.size()));
  std::vector<std::string> lines{
      fmt::format("Replaced by placeholders: {}",
                  replaced.empty() ? "nothing" : fmt::format("{}", fmt::join(replaced, ", "))),
      fmt::format("Removed: {}, all variables unrelated to GPUs, and unrecognised kernel log lines",
                  format_count(redactor.get_scrubber().get_removed_secret_count(), "secret"))};
  if (options.privacy == PrivacyLevel::strict) {
    lines.emplace_back(
        "Hidden: the program's names, paths, source files, Python frames, arguments, build options and "
        "output");
  } else {
    if (!options.with_output)
      lines.emplace_back(
          "Removed: the program's output, except runtime errors, --fail-on matches and what()");
    lines.emplace_back(
        options.privacy == PrivacyLevel::with_arguments
            ? "Kept: the program's function and file names, and its arguments; --private hides them"
            : "Kept: the program's function, file and option names, and numbers among its arguments; "
              "--private hides them");
    if (options.privacy == PrivacyLevel::standard)
      lines.emplace_back("Replaced: all other argument values; --with-arguments keeps them");
  }
  return lines;
}

std::string format_placeholder_map(const analysis::PlaceholderMap& placeholders, const Identity& identity) {
  TextWriter writer(ColorMode::plain);
  for (const IdentityText& home : identity.home_directories)
    writer.write_line(fmt::format("{:<12} {}", "~", home));
  for (const auto& kind : placeholders.get_entries()) {
    for (const auto& [original, placeholder] : kind.second)
      writer.write_line(fmt::format("{:<12} {}", placeholder, original));
  }
  return writer.get_text();
}

/// Collects the files that are included only with --with-output, --with-dumps or --add.
std::vector<NamedFile> collect_optional_files(const OutputDirectory& directory, ReportData& report_data,
                                              analysis::TextScrubber& scrubber, const BundleOptions& options,
                                              BundleManifest& bundle) {
  std::vector<NamedFile> files;
  size_t output_count = 0;
  for (auto* finding_list : {&report_data.findings, &report_data.stalls}) {
    for (FindingDetails& finding : *finding_list) {
      if (finding.snapshot)
        finding.snapshot_file =
            SystemText(get_finding_directory_name(report_data, finding) + "/snapshot.json");
      const std::string stored_path = std::exchange(finding.output_file, "");
      if (stored_path.empty() || (++output_count, !options.with_output)) continue;
      const std::string output =
          os::read_whole_file(directory.get_path() + '/' + stored_path, max_extra_file_size);
      finding.output_file = SystemText(
          files
              .emplace_back(NamedFile{get_finding_directory_name(report_data, finding) + "/output.txt",
                                      escape_unprintable_lines(scrubber.scrub_program_text(output))})
              .name);
    }
  }
  if (options.privacy == PrivacyLevel::with_arguments)
    bundle.unredacted_content_notes.emplace_back("Arguments: only known names and secrets were removed");
  if (!files.empty())
    bundle.unredacted_content_notes.emplace_back("*/output.txt: only known names and secrets were removed");
  if (output_count != 0 && !options.with_output)
    bundle.optional_content_notes.push_back(
        fmt::format("The complete output of {}: --with-output", format_count(output_count, "run")));
  size_t dump_count = 0;
  for (const DriverDump& dump : report_data.post_run_state.dumps) {
    if (dump.file.empty() || (++dump_count, !options.with_dumps)) continue;
    // A stored file name must not escape the output directory.
    static const analysis::Regex subdirectory_pattern(R"(^(task-\d+/)?((runs/[\d-]+\.)?nodes/\d+/)?)");
    const std::string subdirectory(subdirectory_pattern.find_first(dump.file).value_or(""));
    const std::string name = subdirectory + "dumps/" + sanitize_file_name(os::get_file_name(dump.file));
    files.push_back({name, os::read_whole_file(directory.get_path() + '/' + name, max_extra_file_size)});
    bundle.unredacted_content_notes.push_back(
        fmt::format("{}: {}, which can contain the program's code and data", name, dump.description));
  }
  if (dump_count != 0 && !options.with_dumps)
    bundle.optional_content_notes.push_back(
        fmt::format("{} from the driver, which can contain the program's code and data: --with-dumps",
                    format_count(dump_count, "dump")));
  for (const std::string& path : options.added_paths) {
    std::string name = "added/" + sanitize_file_name(os::get_file_name(path));
    while (std::ranges::count(files, name, &NamedFile::name) != 0) name.insert(name.find('/') + 1, "other-");
    files.push_back({name, os::read_whole_file(path, max_extra_file_size)});
    bundle.unredacted_content_notes.push_back(name + ": added by the sender");
  }
  return files;
}

/// Repeatedly drops the snapshots of the less frequent half of the findings until the HTML report and its
/// evidence fit in one part.
std::vector<NamedFile> render_overview_files_within_limit(ReportData& report_data,
                                                          const analysis::Rules& rules) {
  for (size_t kept_count = std::max(report_data.findings.size(), report_data.stalls.size());;
       kept_count /= 2) {
    for (auto* finding_list : {&report_data.findings, &report_data.stalls}) {
      for (size_t index = kept_count; index < finding_list->size(); ++index) {
        if (!(*finding_list)[index].snapshot) continue;
        (*finding_list)[index].snapshot.reset();
        add_missing_evidence(report_data.missing_evidence,
                             {"the stacks of the least frequent findings",
                              "they exceed the report's size limit; the bundle contains them as text"});
      }
    }
    std::vector<NamedFile> files = render_overview_files(report_data, rules);
    const bool is_readable = std::ranges::all_of(
        files, [](const NamedFile& file) { return file.content.size() < max_evidence_file_size; });
    if (is_readable && estimate_compressed_size(files) < max_part_size) return files;
    if (kept_count == 0)
      throw std::runtime_error("the report alone exceeds GitHub's attachment limit of 25 MB");
  }
}

std::string render_bundle_readme(const ReportData& report_data, const BundleManifest& bundle,
                                 const std::vector<std::vector<NamedFile>>& parts, bool has_reproducer) {
  TextWriter writer(ColorMode::plain);
  for (const std::string& line : report_data.campaign ? format_overview(report_data)
                                                      : std::vector{format_summary(*report_data.snapshot)})
    writer.write_line(line);
  for (const std::string& line : describe_effects(report_data)) writer.write_line(line);
  for (size_t index = 0; index < std::min(report_data.findings.size(), max_readme_finding_count); ++index) {
    writer.start_paragraph();
    writer.write_line(fmt::format("finding-{}: {}", index + 1, format_headline(report_data.findings[index])));
    writer.write_line("  " + format_summary(report_data.findings[index]));
    if (const auto line = describe_attribution(report_data.findings[index])) writer.write_line("  " + *line);
  }
  writer.start_paragraph();
  for (const auto& [label, value] : list_system_properties(report_data)) {
    if (label == "OS" || label == "Kernel" || label == "GPU" || label == "Date" || label == "Command")
      writer.write_line(fmt::format("{:<8} {}", label, value));
  }
  TextWriter notes(ColorMode::plain);
  notes.write_line(bundle.issue_draft_name + " is a draft of the issue.");
  if (has_reproducer) notes.write_line("reproducer/ builds with only the runtime's SDK: run its loop.sh.");
  for (size_t part = 1; part < parts.size(); ++part) {
    for (const NamedFile& file : parts[part])
      notes.write_line(fmt::format("In part {} of {}: {}", part + 1, parts.size(), file.name));
  }
  if (std::ranges::any_of(bundle.files, [](const std::string& name) { return name.ends_with(".002"); }))
    notes.write_line("Join a split file with: cat NAME.0* >NAME");
  notes.start_paragraph();
  for (const std::string& line : bundle.redaction_notes) notes.write_line(line);
  for (const std::string& line : bundle.optional_content_notes)
    notes.write_line("Available from the sender on request. " + line);
  for (const std::string& line : bundle.unredacted_content_notes) notes.write_line("NOT REDACTED: " + line);
  return fmt::format("Captured with hangtrap {}\n\n{}\n{}{}", HANGTRAP_VERSION, writer.get_text(),
                     describe_files(bundle.files), notes.get_text());
}

/// Each part has its own checksum file, so that it can be verified without the other parts.
void add_checksums(std::vector<NamedFile>& part, size_t part_number) {
  std::string lines;
  for (const NamedFile& file : part)
    lines += fmt::format("{}  {}\n", compute_sha256_hex(file.content), file.name);
  part.push_back(
      {part_number == 1 ? checksums_file_name : fmt::format("{}.part{}", checksums_file_name, part_number),
       lines});
}

}  // namespace

BundleManifest write_bundle(const OutputDirectory& directory, ReportData report_data,
                            const analysis::Rules& rules, const BundleOptions& options) {
  check_bundle_overwrite(options.path);
  Identity identity = report_data.campaign ? report_data.campaign->identity : Identity();
  analysis::PublicCode public_code(rules,
                                   report_data.campaign ? std::string(report_data.campaign->scenario) : "");
  for_each_snapshot(report_data, [&](Snapshot& snapshot) {
    merge_identity(identity, snapshot.identity);
    public_code.add_snapshot(snapshot);
    // The diagnosis already contains what was derived from the later samples.
    snapshot.samples.resize(1);
    snapshot.running_thread_samples.clear();
    // core_pattern can put a host or user name that nothing else records into the name of a core.
    for (PathText& path : snapshot.source_cores) path = "core";
    snapshot.saved_cores.clear();
  });
  analysis::PrivateValues private_values;
  private_values.add_environment(options.environment);
  identity.private_values.insert(identity.private_values.end(), private_values.get_values().begin(),
                                 private_values.get_values().end());

  // The issue draft describes the first finding, so move findings attributed to the application to the end.
  if (!options.vendor)
    std::stable_partition(
        report_data.findings.begin(), report_data.findings.end(),
        [](const FindingDetails& finding) { return finding.attribution != Attribution::application; });
  BundleManifest bundle{.vendor = options.vendor};
  bundle.has_finding = !report_data.findings.empty() || report_data.snapshot;
  const bool has_anomaly = bundle.has_finding || !report_data.stalls.empty() ||
                           report_data.passes_with_kernel_errors ||
                           !report_data.post_run_state.memory_leaks.empty();
  if (!options.vendor && has_anomaly &&
      (report_data.get_primary_attribution() != Attribution::application || is_fault_in_pytorch(report_data)))
    bundle.vendor = infer_vendor(report_data);

  analysis::Redactor redactor(identity, public_code, options.privacy);
  for (const std::string& value : analysis::KnownSecrets(options.environment).list_values())
    redactor.get_scrubber().add_secret(value);
  if (report_data.campaign) redactor.register_arguments(*report_data.campaign);
  for_each_snapshot(report_data, [&](const Snapshot& snapshot) {
    for (const Process& process : snapshot.get_processes()) redactor.register_arguments(process.arguments);
  });
  redactor.redact(report_data);
  report_data.is_redacted = true;
  report_data.is_running = false;

  // All data that is rendered below has been redacted.
  std::vector<NamedFile> extra_files =
      collect_optional_files(directory, report_data, redactor.get_scrubber(), options, bundle);
  bundle.redaction_notes = describe_redactions(redactor, options);
  bundle.placeholder_map = format_placeholder_map(redactor.get_placeholders(), identity);
  std::vector<NamedFile> details = render_detail_files(report_data);
  extra_files.insert(extra_files.begin(), std::move_iterator(details.begin()),
                     std::move_iterator(details.end()));
  auto [first_part_files, verification] = options.build_reproducer(report_data);
  const bool has_reproducer = !first_part_files.empty();
  for (NamedFile& file : first_part_files) file.name = "reproducer/" + file.name;
  bundle.issue_draft_name =
      first_part_files
          .insert(first_part_files.begin(), render_issue_draft(report_data, bundle.vendor, has_reproducer,
                                                               verification, options.added_paths))
          ->name;
  std::vector<NamedFile> overview_files = render_overview_files_within_limit(report_data, rules);
  first_part_files.insert(first_part_files.begin(), std::move_iterator(overview_files.begin()),
                          std::move_iterator(overview_files.end()));

  std::vector<std::vector<NamedFile>> parts =
      split_into_parts(std::move(first_part_files), std::move(extra_files));
  bundle.files = {"README.txt", checksums_file_name};
  for (const std::vector<NamedFile>& part : parts)
    std::ranges::transform(part, std::back_inserter(bundle.files), &NamedFile::name);
  parts[0].insert(parts[0].begin(),
                  {"README.txt", render_bundle_readme(report_data, bundle, parts, has_reproducer)});
  for (size_t index = 0; index < parts.size(); ++index) add_checksums(parts[index], index + 1);
  bundle.part_paths = write_parts(parts, options.path);
  return bundle;
}

}  // namespace hangtrap::reports
