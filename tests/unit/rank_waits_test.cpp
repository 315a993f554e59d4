#include <catch2/catch.hpp>

#include "analysis/diagnosis/rank_diagnosis.hpp"
#include "capture/collectives/flight_record_parser.hpp"
#include "capture/collectives/ras_reply_parser.hpp"
#include "reports/text/collective_text.hpp"

namespace hangtrap::test {
namespace {

/// A job with one node for each rank.
class SimulatedRanks {
 public:
  explicit SimulatedRanks(uint32_t rank_count, const char* call = "torch.distributed.all_reduce") {
    for (uint32_t rank = 0; rank < rank_count; ++rank)
      nodes_.push_back({.name = "node" + std::to_string(rank),
                        .groups = {{.ranks = {rank}, .state = RankState::waiting, .collective = call}},
                        .ranks = {rank},
                        .rank_count = rank_count});
  }

  void set_state(uint32_t rank, RankState state) {
    nodes_[rank].groups[0] = {.ranks = {rank}, .state = state};
  }
  void add_operation(RankOperation operation) {
    nodes_[operation.rank].rank_operations.push_back(std::move(operation));
  }

  void add_collective(uint32_t rank, const char* name, uint64_t sequence,
                      OperationState state = OperationState::pending,
                      const std::vector<uint32_t>& members = {}, uint64_t size = 4) {
    add_operation({.source = OperationSource::flight_recorder,
                   .rank = rank,
                   .group = members.empty() ? "world" : "from" + std::to_string(members[0]),
                   .group_ranks = members,
                   .operation = name,
                   .state = state,
                   .sequence = sequence,
                   .sizes = {size},
                   .data_type = "Float"});
  }

  void add_receive(uint32_t rank, std::optional<uint32_t> peer, int64_t tag) {
    add_operation({.source = OperationSource::mpi,
                   .rank = rank,
                   .operation = "MPI_Recv",
                   .role = OperationRole::receive,
                   .peer = peer,
                   .tag = tag,
                   .thread = 1});
  }

  analysis::JobRanks compare_ranks() const { return analysis::compare_ranks(nodes_); }
  std::string describe_last_operation() const {
    const std::vector<Collective> collectives = compare_ranks().path.collectives;
    return collectives.empty() ? "" : reports::describe_collective(collectives.back(), false);
  }

 private:
  std::vector<NodeSummary> nodes_;
};

TEST_CASE("rank waits: the cause can be two groups away, on another node") {
  SimulatedRanks job(5);
  job.set_state(3, RankState::blocked);
  job.set_state(4, RankState::stuck);
  for (const uint32_t rank : {0U, 1U, 2U}) {
    job.add_collective(rank, "all_reduce", 1207, OperationState::pending, {rank, rank + 1});
    job.add_collective(rank + 1, "all_reduce", 1206, OperationState::completed, {rank, rank + 1});
  }
  const analysis::JobRanks ranks = job.compare_ranks();
  CHECK(ranks.path.edges.size() == 3);
  CHECK(ranks.groups.front().ranks == std::vector<uint32_t>{3});
  CHECK(ranks.groups.front().node == "node3");
  CHECK(job.describe_last_operation() == "rank 3 never entered all_reduce #1,207 (rank 2 waits in it)");
  // The watchdog must still see that a rank computes.
  job.set_state(4, RankState::computing);
  CHECK(job.compare_ranks().groups.front().state == RankState::computing);
}

TEST_CASE("rank waits: a mismatch names the minority") {
  SimulatedRanks job(3);
  for (const uint32_t rank : {0U, 2U}) job.add_collective(rank, "all_reduce", 7);
  std::string expected;
  SECTION("of operations") {
    job.add_collective(1, "broadcast", 7);
    expected = "rank 1 called broadcast where ranks 0,2 called all_reduce";
  }
  SECTION("of sizes") {
    job.add_collective(1, "all_reduce", 7, OperationState::pending, {}, 5);
    expected = "rank 1 called all_reduce of Float[5] where ranks 0,2 called all_reduce of Float[4]";
  }
  CHECK(job.describe_last_operation() == "collective mismatch at #7: " + expected);
  CHECK(job.compare_ranks().groups.front().ranks == std::vector<uint32_t>{1});
}

TEST_CASE("rank waits: no rank is at fault if all have entered") {
  SimulatedRanks job(2);
  for (const uint32_t rank : {0U, 1U})
    job.add_collective(rank, "all_to_all", 7, OperationState::pending, {}, rank);
  CHECK(job.describe_last_operation() == "ranks 0,1 wait in all_to_all #7, and no captured rank is missing");
  CHECK_FALSE(job.compare_ranks().path.root_cause_rank);
}

TEST_CASE("rank waits: a rank that was not captured is not reported as missing") {
  const NodeSummary node{
      .groups = {{.ranks = {0}, .state = RankState::waiting, .collective = "torch.distributed.barrier"}},
      .rank_count = 2};
  CHECK(analysis::compare_ranks({node}).path.collectives.at(0).missing.empty());
}

TEST_CASE("rank waits: a cycle of receives is a deadlock unless one has a wildcard") {
  SimulatedRanks job(3, "MPI_Recv");
  const bool has_wildcard = GENERATE(false, true);
  job.add_receive(0, 1, 8);
  job.add_receive(1, 2, 8);
  job.add_receive(2, has_wildcard ? std::nullopt : std::optional(0U), 8);
  CHECK(job.compare_ranks().path.is_deadlock == !has_wildcard);
}

TEST_CASE("rank waits: a receive shows the tag that its peer sent") {
  SimulatedRanks job(3, "MPI_Recv");
  job.set_state(1, RankState::blocked);
  job.add_receive(2, 1, 8);
  job.add_operation({.source = OperationSource::mpi,
                     .rank = 1,
                     .operation = "MPI_Send",
                     .role = OperationRole::send,
                     .state = OperationState::completed,
                     .peer = 2,
                     .tag = 7});
  CHECK(job.describe_last_operation() == "rank 2 waits for rank 1, tag 8; rank 1 sent tag 7");
}

TEST_CASE("rank waits: RAS counts show a mismatch in a communicator of remote ranks") {
  const auto make_rank = [](uint32_t rank, pid_t pid, uint64_t reductions, uint64_t broadcasts) {
    return capture::RasRank{
        rank, std::pair("host", pid), {{"all_reduce", reductions}, {"broadcast", broadcasts}}};
  };
  SimulatedRanks job(3);
  for (const RankOperation& operation : capture::list_ras_operations(
           {{"world", 3, {make_rank(0, 10, 1, 1), make_rank(1, 11, 1, 1), make_rank(2, 12, 1, 1)}},
            {"pair", 2, {make_rank(0, 11, 5, 0), make_rank(1, 12, 4, 1)}}},
           {{10, 0}}, 3))
    job.add_operation(operation);
  CHECK(job.describe_last_operation() ==
        "collective mismatch: rank 2 called broadcast where rank 1 called all_reduce");
}

TEST_CASE("rank waits: a pickle that calls a function is rejected") {
  CHECK_THROWS_WITH(capture::parse_flight_record("\x80\x02"
                                                 "cmath\nfloor\nK\x01\x85R.",
                                                 0),
                    Catch::Contains("not plain data"));
}

}  // namespace
}  // namespace hangtrap::test
