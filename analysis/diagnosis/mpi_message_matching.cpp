#include "analysis/diagnosis/mpi_message_matching.hpp"

#include <map>
#include <set>

namespace hangtrap::analysis {
namespace {

/// The highest number among the sends and the receives of each channel.
class MessageCounts {
 public:
  void add_message(const RankOperation& operation) {
    if (!is_numbered(operation)) return;
    uint64_t& count = counts_[make_channel(operation, operation.role)];
    count = std::max(count, *operation.sequence);
  }

  bool has_counterpart(const RankOperation& operation) const {
    if (!is_numbered(operation)) return false;
    const auto count = counts_.find(make_channel(
        operation, operation.role == OperationRole::send ? OperationRole::receive : OperationRole::send));
    return count != counts_.end() && count->second >= *operation.sequence;
  }

 private:
  /// The sender, receiver, tag, role and group.
  using Channel = std::tuple<uint32_t, uint32_t, int64_t, OperationRole, std::string_view>;

  static bool is_numbered(const RankOperation& operation) {
    return operation.peer && operation.tag && operation.sequence;
  }

  static Channel make_channel(const RankOperation& operation, OperationRole role) {
    const bool is_send = operation.role == OperationRole::send;
    return {is_send ? operation.rank : *operation.peer, is_send ? *operation.peer : operation.rank,
            *operation.tag, role, operation.group};
  }

  std::map<Channel, uint64_t> counts_;
};

}  // namespace

void complete_matched_messages(const std::vector<RankOperation*>& operations) {
  std::set<uint32_t> recorded_ranks;
  MessageCounts counts;
  std::map<std::pair<uint32_t, pid_t>, std::vector<RankOperation*>> awaited_by_thread;
  for (RankOperation* operation : operations) {
    if (operation->source != OperationSource::mpi) continue;
    recorded_ranks.insert(operation->rank);
    if (operation->role == OperationRole::collective) continue;
    if (operation->thread) awaited_by_thread[{operation->rank, *operation->thread}].push_back(operation);
    // A pending operation of a rank that is outside MPI may not be advancing.
    if (operation->state == OperationState::completed || operation->thread) counts.add_message(*operation);
  }
  const auto is_matched = [&](const RankOperation* operation) { return counts.has_counterpart(*operation); };
  for (const auto& [thread, awaited] : awaited_by_thread) {
    // The thread is blocked on something, as when its peer was stopped during the transfer.
    if (std::ranges::all_of(awaited, is_matched)) continue;
    const bool has_missing_message = std::ranges::any_of(awaited, [&](const RankOperation* operation) {
      return operation->role == OperationRole::receive && !is_matched(operation) &&
             (!operation->peer || recorded_ranks.contains(*operation->peer));
    });
    for (RankOperation* operation : awaited) {
      if (is_matched(operation)) operation->state = OperationState::completed;
      // A small send completes without a receive, so only the missing message certainly blocks the thread.
      if (is_matched(operation) || (has_missing_message && operation->role == OperationRole::send))
        operation->thread.reset();
    }
  }
}

void remove_delivered_messages(std::vector<const RankOperation*>& operations) {
  const auto is_completed_receive = [](const RankOperation* operation) {
    return operation->source == OperationSource::mpi && operation->role == OperationRole::receive &&
           operation->state == OperationState::completed;
  };
  MessageCounts counts;
  for (const RankOperation* operation : operations) {
    if (is_completed_receive(operation)) counts.add_message(*operation);
  }
  std::erase_if(operations, [&](const RankOperation* operation) {
    return is_completed_receive(operation) || (operation->role == OperationRole::send && !operation->thread &&
                                               counts.has_counterpart(*operation));
  });
}

}  // namespace hangtrap::analysis
