// Keys, enum spellings and signatures are the file format. A change that fails one of these tests makes
// stored campaigns or bundles lose data, unless it only adds a name.
#include <fmt/format.h>

#include <set>

#include "analysis/diagnosis/diagnose.hpp"
#include "analysis/diagnosis/environment_differences.hpp"
#include "analysis/diagnosis/signature.hpp"
#include "analysis/redaction/redactor.hpp"
#include "analysis/statistics/campaign_comparison.hpp"
#include "evidence/json.hpp"
#include "evidence/json_writer.hpp"
#include "evidence/scenario.hpp"
#include "harness/plan/plan.hpp"
#include "reports/model/report_data.hpp"
#include "reports/model/vendor_detection.hpp"
#include "tests/support/processes.hpp"
#include "tests/support/shipped_rules.hpp"

namespace hangtrap::test {
namespace {

/// Returns the JSON type of T, and adds a line for each record and enum that it contains to `schema`.
template <class T>
std::string describe_type(std::set<std::string>& schema) {
  if constexpr (Record<T>) {
    // A record can contain a list of its own type.
    static bool is_being_described = false;
    if (std::exchange(is_being_described, true)) return "record";
    std::string line = "record";
    const T record{};
    for_each_stored_field(record, [&]<class Field>(std::string_view key, const Field&) {
      line += fmt::format(" {}:{}", key, describe_type<Field>(schema));
    });
    schema.insert(line);
    is_being_described = false;
    return "record";
  } else if constexpr (NamedEnum<T>) {
    std::string line = "enum";
    for (const T value : list_enumerators<T>()) line += ' ' + get_enum_name(value);
    schema.insert(line);
    return "enum";
  } else if constexpr (Optional<T>) {
    return describe_type<typename T::value_type>(schema);
  } else if constexpr (List<T>) {
    return describe_type<typename T::value_type>(schema) + "[]";
  } else {
    return json::parse(format_json(T{})).type_name();
  }
}

template <class... Root>
std::set<std::string> describe_schema() {
  std::set<std::string> schema;
  (describe_type<Root>(schema), ...);
  return schema;
}

TEST_CASE("stored format: every key and enum spelling is as listed in schema.txt") {
  const std::set<std::string> schema =
      describe_schema<Snapshot, Campaign, NodeSummary, Run, JournalHeader, SessionResult, PostRunState,
                      Scenario, Recording, CallDigest, ReproducerTrial, EvidenceAccess, harness::Plan,
                      reports::ReportData, reports::Vendor, analysis::ComparisonVerdict, analysis::Difference,
                      analysis::PlaceholderKind, analysis::PrivacyLevel, analysis::CodeLayer>();
  write_file("schema.txt", fmt::format("{}\n", fmt::join(schema, "\n")));
  const auto difference = run_process({"diff", SOURCE_DIRECTORY "/tests/samples/schema.txt", "schema.txt"});
  INFO(difference.out << difference.err);
  CHECK(difference.exit_status == 0);
}

TEST_CASE("stored format: a stored snapshot is diagnosed with the hash that it was stored with") {
  size_t snapshot_count = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator(SOURCE_DIRECTORY "/tests/samples/format-1/night/runs")) {
    if (entry.path().extension() != ".json") continue;
    const auto snapshot = load_json<Snapshot>(entry.path());
    CHECK(snapshot.diagnosis.value().signature.starts_with("v1-"));
    CHECK(analysis::is_same_signature(analysis::diagnose_snapshot(snapshot, load_shipped_rules()).signature,
                                      snapshot.diagnosis.value().signature));
    ++snapshot_count;
  }
  CHECK(snapshot_count != 0);
}

/// One thread in `state` and `call`, in a function of an OpenCL runtime that main has called.
Snapshot create_snapshot_in_runtime(const char* state, std::optional<BlockingCall> call) {
  const Process process{.pid = 1,
                        .executable = "/opt/app",
                        .modules = {{"/opt/app"}, {"/lib/libOpenCL.so.1"}},
                        .frames = {{.module = 1,
                                    .offset = Address{0x120},
                                    .function_offset = Address{0x100},
                                    .function = "clFinish",
                                    .symbol_source = SymbolSource::exported},
                                   {.module = 0,
                                    .offset = Address{0x230},
                                    .function_offset = Address{0x200},
                                    .function = "main",
                                    .symbol_source = SymbolSource::symbol_table}},
                        .threads = {{.tid = 1, .state = state, .call = std::move(call), .stack = {0, 1}}}};
  return {.samples = {{0ms, {process}}, {50ms, {process}}, {500ms, {process}}}, .no_progress_duration = 41s};
}

TEST_CASE("stored format: the signature of each kind of finding is fixed") {
  const auto get_signature = [](const Snapshot& snapshot) -> std::string {
    const Diagnosis diagnosis = analysis::diagnose_snapshot(snapshot, load_shipped_rules());
    return fmt::format("{} {} {}", get_enum_name(diagnosis.kind), diagnosis.signature,
                       diagnosis.runtime_signature);
  };
  CHECK(get_signature(create_snapshot_in_runtime("S", BlockingCall{"futex"})) ==
        "blocked v2-07874da208a3 v1-7c5543f52a4b");
  CHECK(get_signature(create_snapshot_in_runtime("R", BlockingCall{"sched_yield"})) ==
        "spin v2-624fa9d2cd5a v1-9d74e5fe435c");
  CHECK(get_signature(create_snapshot_in_runtime("D", BlockingCall{"read"})) ==
        "uninterruptible v2-ca3a118d815d v1-f2873b25793f");
  CHECK(get_signature(
            create_snapshot_in_runtime("S", BlockingCall{"ioctl", "AMDKFD_IOC_WAIT_EVENTS", "/dev/kfd"})) ==
        "driver-wait v2-cde1c4c0ddd3 v1-27830c244938");
  CHECK(analysis::compute_message_signature("SIGSEGV0", "fault at 0x1234 in /tmp/x") == "v1-be567e7daf3d");
}

TEST_CASE("stored format: a gap from format 1 gets its typed loss") {
  const auto run = from_json_text<Run>(
      R"({"gaps": [{"what": "a snapshot"}, {"what": "stacks at the crash"}, {"what": "some runs"}, {"what": "x"}]})");
  CHECK(run.missing_evidence.at(0).loss == EvidenceLoss::snapshot);
  CHECK(run.missing_evidence.at(1).loss == EvidenceLoss::crash_stacks);
  CHECK(run.missing_evidence.at(2).loss == EvidenceLoss::runs);
  CHECK_FALSE(run.missing_evidence.at(3).loss);
}

TEST_CASE("stored format: JSON is ASCII, and invalid UTF-8 becomes U+FFFD") {
  CHECK(format_json("\"\\\n\x1b\x7f \u00e9 \U0001F600 \xff \xe2\x82") ==
        "\"\\\"\\\\\\n\\u001b\\u007f \\u00e9 \\ud83d\\ude00 \\ufffd \\ufffd\\ufffd\"\n");
  CHECK(format_json(std::vector<Duration>{1s, 1500ms}) == "[1.0,1.5]\n");
}

}  // namespace
}  // namespace hangtrap::test
