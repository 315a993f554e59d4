#include "analysis/diagnosis/collectives/rank_wait_graph.hpp"

#include "analysis/diagnosis/collectives/incomplete_operations.hpp"
#include "evidence/gpu_names.hpp"

namespace hangtrap::analysis {
namespace {

constexpr size_t max_job_rank_count = 10'000'001;
constexpr size_t no_index = SIZE_MAX;
/// A longer path is reported without its middle.
constexpr size_t max_reported_step_count = 32;

size_t count_job_ranks(const std::vector<NodeSummary>& nodes, const std::vector<RankGroup>& groups) {
  size_t count = 0;
  for (const NodeSummary& node : nodes) count = std::max<size_t>(count, node.rank_count.value_or(0));
  for (const RankGroup& group : groups) {
    for (const uint32_t rank : group.ranks) count = std::max(count, size_t{rank} + 1);
  }
  return count;
}

class RankWaitGraph {
 public:
  RankWaitGraph(const std::vector<NodeSummary>& nodes, const std::vector<RankGroup>& groups,
                size_t rank_count)
      : groups_(groups), ranks_(rank_count) {
    std::vector<bool> is_waiting(rank_count, true);
    for (size_t index = 0; index < groups.size(); ++index) {
      for (const uint32_t rank : groups[index].ranks) {
        ranks_[rank].group_index = index;
        is_waiting[rank] = groups[index].state >= RankState::communicating;
      }
    }
    std::vector<const RankOperation*> recorded;
    for (const NodeSummary& node : nodes) {
      for (const RankOperation& operation : node.rank_operations) {
        recorded.push_back(&operation);
        if (operation.rank >= rank_count || operation.state != OperationState::pending) continue;
        RankNode& rank = ranks_[operation.rank];
        if (operation.thread) ++rank.blocking_operation_count;
        if (operation.location && (rank.call_location == nullptr || operation.thread))
          rank.call_location = &*operation.location;
      }
    }
    operations_ = find_incomplete_operations(recorded, groups, is_waiting);
    for (size_t index = 0; index < operations_.size(); ++index) link_operation(index);
  }

  RankWaitPath find_path() {
    const std::optional<uint32_t> start = find_start_rank();
    if (!start) return {};
    std::vector<uint32_t> path;
    std::optional<uint32_t> rank = start;
    for (; rank && ranks_[*rank].operation_index != no_index && !ranks_[*rank].is_visited;
         rank = find_next_rank(*rank)) {
      ranks_[*rank].is_visited = true;
      path.push_back(*rank);
    }
    RankWaitPath result{.root_cause_rank = rank};
    if (!rank) {
      const auto& variants = get_operation(path.back()).collective.mismatches;
      if (variants.size() > 1) result.root_cause_rank = variants.back().ranks.front();
    } else if (const auto cycle_start = std::ranges::find(path, *rank); cycle_start != path.end()) {
      result.root_cause_rank = *std::ranges::min_element(cycle_start, path.end(), {}, [&](uint32_t member) {
        return std::pair(ranks_[member].group_index, member);
      });
      result.is_deadlock =
          std::all_of(cycle_start, path.end(), [&](uint32_t member) { return is_blocked_in_mpi(member); });
    }
    for (size_t index = 0; index < path.size(); ++index) {
      if (index >= max_reported_step_count / 2 && index + max_reported_step_count / 2 < path.size()) continue;
      add_step(path[index], index + 1 < path.size() ? path[index + 1] : rank, result);
    }
    return result;
  }

 private:
  struct RankNode {
    /// `no_index` for a rank that was not captured.
    size_t group_index = no_index;
    /// The operation that the rank waits for.
    size_t operation_index = no_index;
    size_t blocking_operation_count = 0;
    const SourceLocation* call_location = nullptr;
    bool is_awaited = false;
    bool is_visited = false;
  };

  const IncompleteOperation& get_operation(uint32_t rank) const {
    return operations_[ranks_[rank].operation_index];
  }

  /// A rank that was not captured may be waiting, and one that works on after an asynchronous call is not.
  /// Any GPU call can block behind a collective's kernel, as a launch does when the queue is full.
  bool may_be_waiting(uint32_t rank) const {
    if (ranks_[rank].group_index == no_index) return true;
    const RankGroup& group = groups_[ranks_[rank].group_index];
    return group.state >= RankState::communicating ||
           (group.state == RankState::stuck && is_gpu_api(group.location.api));
  }

  static bool explains_wait(const IncompleteOperation& operation) {
    return !operation.awaited_ranks.empty() || !operation.collective.mismatches.empty();
  }

  void link_operation(size_t index) {
    const IncompleteOperation& operation = operations_[index];
    for (const uint32_t rank : operation.awaited_ranks) ranks_[rank].is_awaited = true;
    for (const uint32_t rank : operation.collective.entered) {
      if (may_be_waiting(rank) && (ranks_[rank].operation_index == no_index ||
                                   (!explains_wait(get_operation(rank)) && explains_wait(operation))))
        ranks_[rank].operation_index = index;
    }
  }

  /// Prefers the start of a chain, and there the operation with the most waiting ranks.
  std::optional<uint32_t> find_start_rank() const {
    std::optional<uint32_t> start;
    const auto get_priority = [&](uint32_t rank) {
      return std::tuple(explains_wait(get_operation(rank)), !ranks_[rank].is_awaited,
                        get_operation(rank).collective.entered.size());
    };
    for (uint32_t rank = 0; rank < ranks_.size(); ++rank) {
      if (ranks_[rank].operation_index != no_index && (!start || get_priority(rank) > get_priority(*start)))
        start = rank;
    }
    return start;
  }

  /// Prefers a rank that waits for nothing, and among those the order of the groups.
  std::optional<uint32_t> find_next_rank(uint32_t rank) const {
    const IncompleteOperation& operation = get_operation(rank);
    if (operation.awaited_ranks.empty() || operation.collective.mismatches.size() > 1) return std::nullopt;
    return std::ranges::min(operation.awaited_ranks, {}, [&](uint32_t awaited) {
      const RankNode& node = ranks_[awaited];
      const bool is_waiting =
          node.operation_index != no_index ||
          (node.group_index != no_index && groups_[node.group_index].state >= RankState::communicating);
      return std::tuple(is_waiting, node.is_visited, node.group_index);
    });
  }

  /// A call such as MPI_Waitany blocks on several operations, of which any one can end it.
  bool is_blocked_in_mpi(uint32_t rank) const {
    const RankNode& node = ranks_[rank];
    if (node.group_index == no_index || node.blocking_operation_count == 0) return false;
    const RankGroup& group = groups_[node.group_index];
    const bool needs_all_operations = node.blocking_operation_count == 1 ||
                                      group.collective == "MPI_Waitall" ||
                                      group.collective.starts_with("MPI_Sendrecv");
    return get_operation(rank).collective.source == OperationSource::mpi &&
           !get_operation(rank).has_wildcard && needs_all_operations && group.state == RankState::waiting &&
           !group.collective.starts_with("MPI_Test");
  }

  void add_step(uint32_t rank, std::optional<uint32_t> next_rank, RankWaitPath& path) const {
    const IncompleteOperation& operation = get_operation(rank);
    path.collectives.push_back(operation.collective);
    if (!next_rank) return;
    WaitEdge& edge = path.edges.emplace_back(WaitEdge{
        .from = {.rank = rank},
        .to = WaitNode{.rank = next_rank},
        .on =
            operation.collective.role == OperationRole::collective ? WaitKind::collective : WaitKind::message,
        .name = ProgramText(operation.collective.operation),
        .is_inferred = operation.has_wildcard || operation.collective.source == OperationSource::stack});
    if (ranks_[rank].call_location != nullptr) {
      edge.location = *ranks_[rank].call_location;
    } else if (ranks_[rank].group_index != no_index) {
      const ThreadLocation& location = groups_[ranks_[rank].group_index].location;
      edge.location = {location.caller, location.file, location.line};
    }
  }

  const std::vector<RankGroup>& groups_;
  std::vector<RankNode> ranks_;
  std::vector<IncompleteOperation> operations_;
};

}  // namespace

RankWaitPath walk_rank_waits(const std::vector<NodeSummary>& nodes, const std::vector<RankGroup>& groups) {
  const size_t rank_count = count_job_ranks(nodes, groups);
  return rank_count <= max_job_rank_count ? RankWaitGraph(nodes, groups, rank_count).find_path()
                                          : RankWaitPath{};
}

}  // namespace hangtrap::analysis
