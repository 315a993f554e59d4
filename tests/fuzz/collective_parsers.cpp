// The readers of NCCL's RAS report and of PyTorch's flight record.

#include "analysis/diagnosis/rank_diagnosis.hpp"
#include "capture/collectives/flight_record_parser.hpp"
#include "capture/collectives/ras_reply_parser.hpp"
#include "tests/fuzz/parser_properties.hpp"

namespace hangtrap::fuzz {
namespace {

constexpr uint32_t fuzzed_rank_count = 3;

void check_rank_operations(const std::vector<RankOperation>& operations) {
  for (const RankOperation& operation : operations)
    require_property((operation.operation + operation.data_type).find_first_of(" /.\n") == std::string::npos,
                     "system text is a known name");
  const analysis::RankWaitPath path =
      analysis::compare_ranks({{.rank_count = fuzzed_rank_count, .rank_operations = operations}}).path;
  require_property(path.root_cause_rank.value_or(0) < fuzzed_rank_count,
                   "the root cause is a rank of the job");
}

bool check_ras_reply(std::string_view bytes) {
  const auto operations = try_parse([&] {
    return capture::list_ras_operations(capture::parse_ras_reply(bytes), {{10, 0}, {11, 1}, {12, 2}},
                                        fuzzed_rank_count);
  });
  if (operations) check_rank_operations(*operations);
  return operations && !operations->empty();
}

SeedInputs make_ras_seeds() {
  return {
      "{\n"
      R"("communicators":[{"hash":"0xab","size":2,"ranks":[)"
      R"({"rank":0,"host":"h","pid":10,"collective_counts":{"AllReduce":3,"Broadcast":1}},)"
      R"({"rank":1,"host":"h","pid":12,"collective_counts":{"AllReduce":2,"Broadcast":1}}]}]})",
      "\nWarnings\n#0-0 (ab) MISMATCH\n  Communicator ranks have different AllReduce operation counts\n"
      "  2 ranks have launched up to operation 9\n"
      "  Rank 1 has launched up to operation 8 -- GPU 1 managed by process 11 on node h\n\n"};
}

bool check_flight_record(std::string_view bytes) {
  const auto operations = try_parse([&] { return capture::parse_flight_record(bytes, 0); });
  if (operations) check_rank_operations(*operations);
  return operations && !operations->empty();
}

SeedInputs make_flight_record_seeds() {
  const auto pack_text = [](const std::string& text) {
    return 'X' + pack_bytes(static_cast<uint32_t>(text.size())) + text;
  };
  const auto pack_record = [&](const std::string& name) {
    return "\x80\x02}(" + pack_text("pg_config") + '}' + pack_text("1") + "q\0}"s + pack_text("ranks") +
           pack_text("[0, 2]") + "ss" + pack_text("entries") + "]}(" + pack_text("process_group") +
           "h\0\x85"s + pack_text("profiling_name") + pack_text(name) + pack_text("collective_seq_id") +
           "K\x07" + pack_text("input_sizes") + "]](K\x03K\x04" + "ea" + pack_text("retired") + "\x89uau.";
  };
  return {pack_record("nccl:all_reduce"), pack_record("nccl:recv 0<-1")};
}

}  // namespace

std::vector<FuzzTarget> get_collective_parsers() {
  return {{"ras-reply", check_ras_reply, make_ras_seeds},
          {"flight-record", check_flight_record, make_flight_record_seeds}};
}

}  // namespace hangtrap::fuzz
