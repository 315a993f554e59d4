#include "reports/bundle/bundle_summary.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "evidence/json_writer.hpp"

namespace hangtrap::reports {

void write_bundle_summary(TextWriter& writer, const BundleManifest& bundle, const std::string& map_path) {
  for (const std::string& part : bundle.part_paths)
    writer.write_line(fmt::format("Bundle: {} ({:.2f} MB)", part,
                                  static_cast<double>(std::filesystem::file_size(part)) / 1e6),
                      Emphasis::bold);
  if (bundle.part_paths.size() > 1)
    writer.write_line(
        fmt::format("  Split into {} parts, each below GitHub's 25 MB limit. Attach all of them.",
                    bundle.part_paths.size()));
  const auto write_section = [&](const char* heading, const std::vector<std::string>& lines,
                                 Emphasis emphasis = Emphasis::bold) {
    writer.start_paragraph();
    if (!lines.empty()) writer.write_line(heading, emphasis);
    for (const std::string& line : lines) writer.write_line("  " + line);
  };
  std::map<std::string, std::vector<std::string_view>> names_by_directory;
  for (const std::string& name : bundle.files) {
    const size_t end = name.find('/') + 1;
    names_by_directory[name.substr(0, end)].push_back(std::string_view(name).substr(end));
  }
  std::vector<std::string> contents;
  contents.reserve(names_by_directory.size());
  for (const auto& [directory, names] : names_by_directory)
    contents.push_back(
        fmt::format("{}{}{}", directory, directory.empty() ? "" : " ", fmt::join(names, ", ")));
  write_section("Included files", contents);
  write_section("Redactions", bundle.redaction_notes);
  write_section("Included only on request", bundle.optional_content_notes);
  write_section("Not redacted: review before sending", bundle.unredacted_content_notes, Emphasis::error);
  writer.start_paragraph();
  if (!bundle.has_finding)
    writer.write_line("No run failed, so this bundle contains no finding.", Emphasis::error);
  writer.write_line(
      fmt::format("Next: review {} in the bundle, complete the fields marked TO ADD, and submit it. hangtrap "
                  "uploads nothing.",
                  bundle.issue_draft_name));
  if (!map_path.empty()) writer.write_line("Placeholder map (private, do not send): " + map_path);
}

std::string render_bundle_summary_json(const BundleManifest& bundle, const std::string& map_path) {
  return format_json_object([&](JsonWriter& json) {
    json.write_member("format", format_version);
    json.write_member("bundle", bundle.part_paths.front());
    json.write_member("parts", bundle.part_paths);
    json.write_key("form").write_value(bundle.issue_draft_name);
    json.write_member("files", bundle.files);
    json.write_member("taken_out", bundle.redaction_notes);
    json.write_member("on_request", bundle.optional_content_notes);
    json.write_member("not_redacted", bundle.unredacted_content_notes);
    json.write_member("vendor", bundle.vendor);
    json.write_member("map", map_path);
  });
}

}  // namespace hangtrap::reports
