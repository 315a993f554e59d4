#include <re2/re2.h>

#include <fstream>
#include <list>
#include <set>

#include "evidence/journal_reader.hpp"
#include "evidence/output_directory.hpp"
#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

const std::string corpus_directory = SOURCE_DIRECTORY "/tests/corpus/";
/// Holds one file for each hang that has been tested, with its signature.
const std::string signature_directory = BUILD_DIRECTORY "/tests/corpus-signatures/";

/// A line of tests/corpus/cases.txt, which describes the columns.
struct CorpusCase {
  std::string directory;
  std::string name;
  /// KINDS of a hang, or REACTION of a healthy program.
  std::string expected_result;
  std::string expected_tags;
  std::string expected_text;
};

StringList split_column(const std::string& column, char separator) {
  StringList items;
  std::istringstream stream(column == "-" ? "" : column);
  for (std::string item; std::getline(stream, item, separator);) items.push_back(item);
  return items;
}

/// Returns the command of `corpus_case`, or skips the test if its interpreter is missing.
StringList prepare_corpus_command(const CorpusCase& corpus_case) {
  const std::string& name = corpus_case.name;
  // Compiling a kernel on a loaded machine could exceed the timeouts.
  if (name.starts_with("opencl")) run_shell("CORPUS_FILL_CACHE=1 " + name);
  if (name.find('.') == std::string::npos) return {name};
  const std::string script = corpus_directory + corpus_case.directory + '/' + name;
  if (!name.starts_with("pytorch")) return {script};
  const std::string python = SOURCE_DIRECTORY "/build/pytorch/bin/python";
  if (!std::filesystem::exists(python))
    skip_test("needs build/pytorch, which scripts/test creates with micromamba");
  return {python, script};
}

/// Returns the command for a passing run and one more, with the output directory `bystander`. With
/// CORPUS_SECONDS=45, the corpus runs under the shipped limits.
StringList make_corpus_campaign(const StringList& command, const std::string& bystander) {
  const std::string working_directory = bystander + "-files";
  std::filesystem::create_directory(working_directory);
  const StringList rules =
      std::getenv("CORPUS_SECONDS") != nullptr ? StringList() : get_quick_rules_options();
  return StringList{"env",
                    "-C",
                    working_directory,
                    "-u",
                    "PYTHONUNBUFFERED",
                    "PYTHONPATH=" + corpus_directory,
                    "CORPUS_BYSTANDER=" + bystander} +
         StringList{hangtrap_program,
                    "run",
                    "--json",
                    "--runs",
                    "2",
                    "--out",
                    std::filesystem::absolute(bystander)} +
         rules + StringList{"--"} + command;
}

/// Returns "FILE:LINE" for each line of the hang's source that ends in the comment "root cause".
std::set<std::string> find_marked_lines(const std::string& name) {
  std::set<std::string> locations;
  for (const char* extension : {"", ".c", ".cpp", ".f90"}) {
    const std::string file_name = name + extension;
    std::ifstream source(std::filesystem::path(corpus_directory) / "hangs" / file_name);
    int line_number = 1;
    for (std::string line; std::getline(source, line); ++line_number) {
      if (line.ends_with(" root cause")) locations.insert(file_name + ':' + std::to_string(line_number));
    }
  }
  return locations;
}

/// Returns the first "FILE:LINE" in `summary`, without directories, or an empty string.
std::string find_first_source_line(const std::string& summary) {
  std::string location;
  RE2::PartialMatch(summary, R"((\w+\.\w+:\d+))", &location);
  return location;
}

std::string get_root_cause_thread_name(const Snapshot& snapshot) {
  if (!snapshot.diagnosis || snapshot.diagnosis->threads.empty()) return "";
  for (const Process& process : snapshot.get_processes()) {
    for (const Thread& thread : process.threads) {
      if (thread.tid == snapshot.diagnosis->threads[0]) return thread.name;
    }
  }
  return "";
}

void check_kind_and_tags(const CorpusCase& corpus_case, const json& finding) {
  CHECK_THAT(split_column(corpus_case.expected_result, '|'),
             Catch::VectorContains(finding.value("kind", "")));
  const StringList tags = finding.value("tags", StringList());
  for (const std::string& tag : split_column(corpus_case.expected_tags, ',')) {
    if (tag.starts_with('!')) {
      CHECK_THAT(tags, !Catch::VectorContains(tag.substr(1)));
    } else {
      CHECK_THAT(tags, Catch::VectorContains(tag));
    }
  }
}

/// Returns the finding of a campaign with one passing and one hung run, or else fails and returns null.
json get_hang_finding(const ProcessResult& campaign) {
  json result = json::parse(campaign.out, nullptr, false);
  if (result.is_object() && result["outcomes"]["pass"] == 1 && result["outcomes"]["hang"] == 1 &&
      result["findings"].size() == 1)
    return result["findings"][0];
  FAIL_CHECK("expected one pass and one hang, but got "
             << (result.is_object() ? result["outcomes"].dump() : campaign.err));
  return nullptr;
}

void check_hang(const CorpusCase& corpus_case) {
  const StringList bystanders = {"none", "logger", "idle-pool", "pipe-reader", "spinner", "accept-loop"};
  const StringList command = prepare_corpus_command(corpus_case);
  std::list<ChildProcess> campaigns;
  for (const std::string& bystander : bystanders)
    campaigns.emplace_back(make_corpus_campaign(command, bystander));

  const std::set<std::string> marked_lines = find_marked_lines(corpus_case.name);
  json first_finding;
  auto campaign = campaigns.begin();
  for (const std::string& bystander : bystanders) {
    CAPTURE(corpus_case.name, bystander, marked_lines, corpus_case.expected_text);
    const json finding = get_hang_finding((campaign++)->wait_for_exit());
    if (finding.is_null()) continue;
    if (first_finding.is_null()) first_finding = finding;
    const std::string summary = finding.at("summary");
    const std::string first_summary = first_finding.at("summary");
    CAPTURE(summary, first_summary);
    if (bystander == "none") check_kind_and_tags(corpus_case, finding);
    CHECK(get_root_cause_thread_name(load_snapshot(bystander + '/' + finding.value("snapshot", ""))) ==
          "root-cause");
    CHECK_THAT(summary, Contains(corpus_case.expected_text));
    const std::string source_line = find_first_source_line(summary);
    if (!marked_lines.empty()) CHECK(marked_lines.contains(source_line));
    CHECK(source_line == find_first_source_line(first_summary));
    CHECK(finding.at("signature") == first_finding.at("signature"));
  }
  if (first_finding.is_null()) return;
  std::filesystem::create_directories(signature_directory);
  write_file(signature_directory + corpus_case.name, first_finding.at("signature").get<std::string>());
}

/// Consumes the signatures that check_hang has stored.
void check_signatures_differ() {
  std::map<std::string, StringList> names_by_signature;
  size_t hang_count = 0;
  std::filesystem::create_directories(signature_directory);
  for (const auto& entry : std::filesystem::directory_iterator(signature_directory)) {
    names_by_signature[read_file_or_empty(entry.path())].push_back(entry.path().filename());
    ++hang_count;
  }
  std::filesystem::remove_all(signature_directory);
  if (hang_count < 2) skip_test("needs the signatures of at least two corpus hangs");
  for (const auto& signature_and_names : names_by_signature) {
    CAPTURE(signature_and_names.first, signature_and_names.second);
    CHECK(signature_and_names.second.size() == 1);
  }
}

bool has_watchdog_reaction(const Run& run, const std::string& reaction) {
  // The hang timeout of tests/corpus/quick.toml.
  constexpr Duration min_hang_timeout = 2500ms;
  if (reaction == "stall") return !run.stalls.empty();
  if (reaction == "stop") return run.stopped_duration.has_value();
  if (reaction == "progress")
    return run.duration > min_hang_timeout && run.max_no_progress_duration < min_hang_timeout;
  REQUIRE(reaction == "duration");
  return run.duration > min_hang_timeout;
}

Run load_last_run(const std::string& output_path) {
  const OutputDirectory output_directory = OutputDirectory::open(output_path);
  Run last_run;
  std::vector<MissingEvidence> missing_evidence;
  for_each_run(
      output_directory, list_sessions(output_directory).at(0), 1,
      [&](Run& run) { last_run = std::move(run); }, missing_evidence);
  return last_run;
}

void check_healthy(const CorpusCase& corpus_case) {
  const StringList command = prepare_corpus_command(corpus_case);
  CAPTURE(corpus_case.name, corpus_case.expected_result);
  // Load can slow down the first run, which raises the learned timeouts, or delay the watchdog's polls. A
  // campaign without the reaction is therefore repeated, but every campaign must pass.
  constexpr int max_attempt_count = 8;
  bool has_reacted = false;
  for (int attempt = 0; attempt < max_attempt_count && !has_reacted; ++attempt) {
    std::filesystem::remove_all("none");
    json result = run_process(make_corpus_campaign(command, "none")).parse_json();
    INFO(result["findings"].dump(1));
    REQUIRE(result["outcomes"]["pass"] == 2);
    has_reacted = has_watchdog_reaction(load_last_run("none"), corpus_case.expected_result);
  }
  CHECK(has_reacted);
}

class CorpusTestInvoker final : public Catch::ITestInvoker {
 public:
  explicit CorpusTestInvoker(CorpusCase corpus_case) : corpus_case_(std::move(corpus_case)) {}
  void invoke() const override {
    (corpus_case_.directory == "hangs" ? check_hang : check_healthy)(corpus_case_);
  }

 private:
  CorpusCase corpus_case_;
};

/// Registers a test for each line of tests/corpus/cases.txt, and returns their number.
size_t register_corpus_tests() {
  size_t test_count = 0;
  std::ifstream table(corpus_directory + "cases.txt");
  for (std::string line; std::getline(table, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    CorpusCase corpus_case;
    std::istringstream columns(line);
    columns >> corpus_case.directory >> corpus_case.name >> corpus_case.expected_result >>
        corpus_case.expected_tags;
    std::getline(columns >> std::ws, corpus_case.expected_text);
    const std::string test_name =
        "corpus: " + corpus_case.name + (corpus_case.directory == "hangs" ? " hangs" : " is healthy");
    // Catch2 takes ownership of the invoker.
    const Catch::AutoReg registration(new CorpusTestInvoker(corpus_case), CATCH_INTERNAL_LINEINFO, "",
                                      {test_name});
    ++test_count;
  }
  return test_count;
}

const size_t corpus_test_count = register_corpus_tests();

TEST_CASE("corpus: different hangs have different signatures") {
  check_signatures_differ();
}

TEST_CASE("corpus: the table has a line for each program") {
  size_t program_count = 0;
  for (const char* directory : {"hangs", "healthy"})
    program_count += static_cast<size_t>(
        std::ranges::distance(std::filesystem::directory_iterator(corpus_directory + directory)));
  CHECK(corpus_test_count == program_count);
}

}  // namespace
}  // namespace hangtrap::test
