#include "analysis/diagnosis/collectives/incomplete_operations.hpp"

#include <map>
#include <numeric>

#include "analysis/diagnosis/collectives/collective_frames.hpp"
#include "analysis/diagnosis/mpi_message_matching.hpp"

namespace hangtrap::analysis {
namespace {

/// These bound the analysis to linear time in the number of ranks.
constexpr size_t max_sequence_count_per_group = 8;
constexpr size_t max_variant_count = 8;
constexpr size_t max_wildcard_rank_count = 16;

using OperationList = std::vector<const RankOperation*>;

void sort_distinct_ranks(std::vector<uint32_t>& ranks) {
  std::ranges::sort(ranks);
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
}

/// Whether all ranks must pass the same sizes and type. MPI requires that only of reductions.
bool has_uniform_arguments(const RankOperation& operation) {
  static const Regex name(
      "MPI_I?(Allreduce|[Rr]educe|allreduce)|(all_?reduce|reduce|broadcast)(_oop)?|.*_base");
  return name.matches_fully(operation.operation);
}

OperationVariant make_operation_variant(const RankOperation& operation) {
  return {operation.operation, {operation.rank}, operation.sizes,
          operation.data_type, operation.peer,   operation.tag};
}

void sort_variants_by_frequency(std::vector<OperationVariant>& variants) {
  for (OperationVariant& variant : variants) sort_distinct_ranks(variant.ranks);
  std::ranges::sort(variants, [](const OperationVariant& left, const OperationVariant& right) {
    return std::pair(right.ranks.size(), left.ranks.front()) <
           std::pair(left.ranks.size(), right.ranks.front());
  });
}

/// `calls` have the same group and number.
std::vector<OperationVariant> list_call_variants(const OperationList& calls) {
  std::vector<OperationVariant> variants;
  const bool compares_arguments = has_uniform_arguments(*calls.front());
  for (const RankOperation* call : calls) {
    const auto variant = std::ranges::find_if(variants, [&](const OperationVariant& other) {
      const bool has_same_type =
          other.data_type == call->data_type || other.data_type.empty() || call->data_type.empty();
      return other.operation == call->operation && (!other.peer || !call->peer || other.peer == call->peer) &&
             (!compares_arguments || (other.sizes == call->sizes && has_same_type));
    });
    if (variant != variants.end()) {
      variant->ranks.push_back(call->rank);
    } else if (variants.size() < max_variant_count) {
      variants.push_back(make_operation_variant(*call));
    }
  }
  sort_variants_by_frequency(variants);
  return variants;
}

/// Compares the operations of one source.
class OperationComparer {
 public:
  OperationComparer(const OperationList& operations, const std::vector<bool>& is_waiting)
      : is_waiting_(is_waiting),
        operations_by_rank_(is_waiting.size()),
        has_blocked_thread_(is_waiting.size()) {
    for (const RankOperation* operation : operations) {
      operations_by_group_[operation->group].push_back(operation);
      operations_by_rank_[operation->rank].push_back(operation);
      if (operation->thread) has_blocked_thread_[operation->rank] = true;
    }
  }

  std::vector<IncompleteOperation> compare_operations() && {
    for (const auto& entry : operations_by_group_) {
      if (std::ranges::none_of(entry.second, [&](auto* operation) { return is_awaited(*operation); }))
        continue;
      const std::vector<uint32_t> members = list_members(entry.second);
      compare_collectives(entry.second, members);
      for (const RankOperation* operation : entry.second) {
        if (operation->role != OperationRole::collective && is_awaited(*operation))
          add_message(*operation, members);
      }
    }
    return std::move(results_);
  }

 private:
  /// A rank that blocks on one operation does not wait for its other pending requests.
  bool is_awaited(const RankOperation& operation) const {
    return operation.state == OperationState::pending &&
           (operation.thread || !has_blocked_thread_[operation.rank]);
  }

  std::vector<uint32_t> list_members(const OperationList& operations) const {
    const auto listing =
        std::ranges::find_if(operations, [](auto* operation) { return !operation->group_ranks.empty(); });
    std::vector<uint32_t> members(listing != operations.end() ? 0 : is_waiting_.size());
    std::iota(members.begin(), members.end(), 0);
    if (listing != operations.end())
      std::ranges::copy_if((*listing)->group_ranks, std::back_inserter(members),
                           [&](uint32_t rank) { return rank < is_waiting_.size(); });
    sort_distinct_ranks(members);
    return members;
  }

  /// RAS's text format has no numbers: there, a rank is either in the next collective or before it.
  static uint64_t get_position(const RankOperation& operation) {
    return operation.sequence.value_or(operation.state == OperationState::pending ? 1 : 0);
  }

  void compare_collectives(const OperationList& operations, const std::vector<uint32_t>& members) {
    std::map<uint32_t, uint64_t> latest_positions;
    std::map<uint32_t, uint64_t> oldest_pending_positions;
    std::map<uint64_t, OperationList> calls_by_position;
    for (const RankOperation* operation : operations) {
      if (operation->role != OperationRole::collective ||
          (!operation->sequence && operation->source != OperationSource::ras))
        continue;
      const uint64_t position = get_position(*operation);
      latest_positions[operation->rank] = std::max(latest_positions[operation->rank], position);
      if (!operation->operation.empty()) calls_by_position[position].push_back(operation);
      if (!is_awaited(*operation) || operation->operation.empty()) continue;
      uint64_t& oldest = oldest_pending_positions.try_emplace(operation->rank, position).first->second;
      oldest = std::min(oldest, position);
    }
    std::map<uint64_t, std::vector<uint32_t>> waiters_by_position;
    for (const auto& [rank, position] : oldest_pending_positions)
      waiters_by_position[position].push_back(rank);
    while (waiters_by_position.size() > max_sequence_count_per_group)
      waiters_by_position.erase(std::prev(waiters_by_position.end()));
    for (auto& [position, waiters] : waiters_by_position) {
      const OperationList& calls = calls_by_position[position];
      std::vector<OperationVariant> variants = list_call_variants(calls);
      Collective collective{.operation = variants.front().operation,
                            .sequence = calls.front()->sequence,
                            .group = calls.front()->group,
                            .source = calls.front()->source,
                            .entered = std::move(waiters)};
      if (variants.size() > 1) collective.mismatches = std::move(variants);
      for (const uint32_t rank : members) {
        const auto latest = latest_positions.find(rank);
        // Of a rank whose operations could not be read, only the stack is known.
        const bool is_missing = operations_by_rank_[rank].empty()
                                    ? !is_waiting_[rank]
                                    : latest == latest_positions.end() || latest->second < position;
        if (is_missing) collective.missing.push_back(rank);
      }
      results_.push_back({collective, collective.missing});
    }
  }

  void add_message(const RankOperation& message, const std::vector<uint32_t>& members) {
    IncompleteOperation result{{.operation = message.operation,
                                .group = message.group,
                                .source = message.source,
                                .role = message.role,
                                .entered = {message.rank},
                                .tag = message.tag}};
    result.has_wildcard = !message.peer;
    if (message.peer && *message.peer < is_waiting_.size()) {
      if (!compare_with_peer(message, result.collective)) result.collective.missing = {*message.peer};
      result.awaited_ranks = result.collective.missing;
    } else if (!message.peer) {
      result.awaited_ranks = list_active_members(message.group, members);
    }
    results_.push_back(std::move(result));
  }

  /// Returns true if the peer has posted the matching call. Otherwise adds its last call with another tag.
  bool compare_with_peer(const RankOperation& message, Collective& collective) const {
    for (const RankOperation* other : operations_by_rank_[*message.peer]) {
      if (other->role == OperationRole::collective || other->role == message.role ||
          other->peer.value_or(message.rank) != message.rank || other->group != message.group)
        continue;
      if (message.tag && other->tag && message.tag != other->tag) {
        collective.mismatches = {make_operation_variant(*other)};
        continue;
      }
      collective.mismatches.clear();
      if (other->state == OperationState::pending) return true;
    }
    return false;
  }

  /// Any member can end a wildcard receive, but only one that does not wait itself explains it.
  const std::vector<uint32_t>& list_active_members(std::string_view group,
                                                   const std::vector<uint32_t>& members) {
    const auto [entry, is_new] = active_members_by_group_.try_emplace(group);
    for (size_t index = 0; is_new && index < members.size() && entry->second.size() < max_wildcard_rank_count;
         ++index) {
      if (!is_waiting_[members[index]]) entry->second.push_back(members[index]);
    }
    return entry->second;
  }

  const std::vector<bool>& is_waiting_;
  std::map<std::string_view, OperationList> operations_by_group_;
  std::vector<OperationList> operations_by_rank_;
  std::vector<bool> has_blocked_thread_;
  std::map<std::string_view, std::vector<uint32_t>> active_members_by_group_;
  std::vector<IncompleteOperation> results_;
};

/// Stacks show neither groups nor peers, so each collective is assumed to span the job.
std::vector<IncompleteOperation> compare_rank_stacks(const std::vector<RankGroup>& groups) {
  constexpr std::string_view torch_prefix = "torch.distributed.";
  std::vector<OperationVariant> variants;
  std::vector<uint32_t> missing_ranks;
  for (const RankGroup& group : groups) {
    if (group.state < RankState::communicating || group.collective.empty() || group.ranks.empty() ||
        is_message_call(group.collective)) {
      missing_ranks.insert(missing_ranks.end(), group.ranks.begin(), group.ranks.end());
      continue;
    }
    if (group.state != RankState::waiting) continue;
    const SystemText name(
        group.collective.substr(group.collective.starts_with(torch_prefix) ? torch_prefix.size() : 0));
    auto variant = std::ranges::find(variants, name, &OperationVariant::operation);
    if (variant == variants.end()) variant = variants.insert(variant, {name});
    variant->ranks.insert(variant->ranks.end(), group.ranks.begin(), group.ranks.end());
  }
  if (variants.empty()) return {};
  sort_variants_by_frequency(variants);
  Collective collective{.operation = variants.front().operation, .entered = variants.front().ranks};
  collective.missing = std::move(missing_ranks);
  sort_distinct_ranks(collective.missing);
  if (collective.missing.empty() && variants.size() > 1) collective.mismatches = std::move(variants);
  return {{collective, collective.missing}};
}

}  // namespace

std::vector<IncompleteOperation> find_incomplete_operations(std::span<const RankOperation* const> operations,
                                                            const std::vector<RankGroup>& groups,
                                                            const std::vector<bool>& is_waiting) {
  const auto compare_source = [&](OperationSource source) {
    OperationList selected;
    std::ranges::copy_if(operations, std::back_inserter(selected), [&](const RankOperation* operation) {
      return operation->source == source && operation->rank < is_waiting.size();
    });
    remove_delivered_messages(selected);
    return OperationComparer(selected, is_waiting).compare_operations();
  };
  const auto names_a_cause = [](const IncompleteOperation& operation) {
    return !operation.awaited_ranks.empty() || !operation.collective.mismatches.empty();
  };
  // Both sources describe the same NCCL calls, whereas a job can use MPI besides.
  std::vector<IncompleteOperation> results = compare_source(OperationSource::flight_recorder);
  if (std::ranges::none_of(results, names_a_cause)) {
    if (auto counted = compare_source(OperationSource::ras); !counted.empty()) results = std::move(counted);
  }
  std::ranges::move(compare_source(OperationSource::mpi), std::back_inserter(results));
  return results.empty() ? compare_rank_stacks(groups) : results;
}

}  // namespace hangtrap::analysis
