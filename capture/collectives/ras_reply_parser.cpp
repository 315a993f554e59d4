#include "capture/collectives/ras_reply_parser.hpp"

#include <boost/json.hpp>

#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

constexpr uint32_t max_ras_rank_count = 1'000'000;
constexpr std::pair<std::string_view, const char*> ras_operation_names[] = {
    {"AllReduce", "all_reduce"},
    {"AllGather", "all_gather"},
    {"ReduceScatter", "reduce_scatter"},
    {"Broadcast", "broadcast"},
    {"Reduce", "reduce"}};

void require_valid_reply(bool condition) {
  if (!condition) throw std::runtime_error("the reply is not a RAS status report");
}

std::vector<RasCommunicator> parse_ras_json(std::string_view text) try {
  std::vector<RasCommunicator> communicators;
  const boost::json::value report = boost::json::parse(text);
  for (const boost::json::value& entry : report.at("communicators").as_array()) {
    RasCommunicator& communicator = communicators.emplace_back(
        RasCommunicator{std::string(entry.at("hash").as_string()), entry.at("size").to_number<uint32_t>()});
    for (const boost::json::value& member : entry.at("ranks").as_array()) {
      RasRank& rank = communicator.ranks.emplace_back(RasRank{
          member.at("rank").to_number<uint32_t>(),
          std::pair(std::string(member.at("host").as_string()), member.at("pid").to_number<pid_t>())});
      for (const auto& [key, name] : ras_operation_names) {
        if (const auto* count = member.at("collective_counts").as_object().if_contains(key))
          rank.counts[name] = count->to_number<uint64_t>();
      }
    }
  }
  return communicators;
} catch (const std::logic_error& error) {
  throw std::runtime_error(error.what());
}

/// Returns the word that follows `prefix` in `line`; empty if `line` does not contain `prefix`.
std::string_view find_word_after(std::string_view line, std::string_view prefix) {
  const size_t start = line.find(prefix);
  line.remove_prefix(start == std::string_view::npos ? line.size() : start + prefix.size());
  return os::take_until(line, ' ');
}

/// Parses the counts of one operation. Each group of ranks with the same count has a line, and only a
/// minority is listed by rank, so the result is ambiguous if two groups are not listed.
void parse_ras_count_lines(std::string_view& text, const char* name, RasCommunicator& communicator) {
  struct CountGroup {
    uint64_t count;
    uint32_t size;
    bool is_listed = false;
  };
  std::vector<CountGroup> groups;
  std::map<uint32_t, RasRank> listed_ranks;
  for (std::string_view line; !(line = os::trim_whitespace(os::take_until(text, '\n'))).empty();) {
    const bool is_rank_line = line.starts_with("Rank ");
    if (line.find("launched") != std::string_view::npos)
      groups.push_back(
          {os::parse_integer<uint64_t>(find_word_after(line, "operation ")).value_or(0),
           is_rank_line ? 1 : os::parse_integer<uint32_t>(find_word_after(line, "")).value_or(0)});
    const auto rank = os::parse_integer<uint32_t>(find_word_after(line, "Rank "));
    if (!is_rank_line || !rank || groups.empty()) continue;
    groups.back().is_listed = true;
    listed_ranks[*rank] = {*rank, std::nullopt, {{name, groups.back().count}}};
    if (const auto pid = os::parse_integer<pid_t>(find_word_after(line, "by process ")))
      listed_ranks[*rank].process = {std::string(find_word_after(line, "on node ")), *pid};
  }
  uint64_t size = 0;
  for (const CountGroup& group : groups) size += group.size;
  require_valid_reply(size <= max_ras_rank_count);
  std::erase_if(groups, [](const CountGroup& group) { return group.is_listed; });
  if (groups.size() > 1 || (communicator.size != 0 && communicator.size != size)) return;
  communicator.size = static_cast<uint32_t>(size);
  communicator.ranks.resize(size);
  for (RasRank& rank : communicator.ranks) {
    rank.rank = static_cast<uint32_t>(&rank - communicator.ranks.data());
    const auto listed = listed_ranks.find(rank.rank);
    if (listed != listed_ranks.end()) rank.process = listed->second.process;
    rank.counts[name] = listed != listed_ranks.end() ? listed->second.counts[name]
                        : groups.empty()             ? 0
                                                     : groups.front().count;
  }
}

std::vector<RasCommunicator> parse_ras_text(std::string_view text) {
  require_valid_reply(text.find("\nWarnings\n") != std::string_view::npos);
  std::vector<RasCommunicator> communicators;
  for (size_t total_rank_count = 0; !text.empty();) {
    const std::string_view line = os::take_until(text, '\n');
    if (line.starts_with('#') && line.ends_with(") MISMATCH"))
      communicators.push_back({"0x" + std::string(os::trim_whitespace(find_word_after(line, " "), "()"))});
    for (const auto& [key, name] : ras_operation_names) {
      if (communicators.empty() || find_word_after(line, "ranks have different ") != key) continue;
      parse_ras_count_lines(text, name, communicators.back());
      require_valid_reply((total_rank_count += communicators.back().size) <= max_ras_rank_count);
    }
  }
  return communicators;
}

/// Returns the operations of `communicator`, with the ranks that it has there.
std::vector<RankOperation> list_communicator_operations(const RasCommunicator& communicator,
                                                        bool has_all_counts) {
  std::map<std::string, uint64_t> common_counts;
  for (const RasRank& rank : communicator.ranks) {
    for (const auto& [name, count] : rank.counts) {
      uint64_t& common_count = common_counts.try_emplace(name, count).first->second;
      common_count = std::min(common_count, count);
    }
  }
  const auto is_ahead = [&](const RasRank& rank, const std::string& name) {
    return rank.counts.contains(name) && rank.counts.at(name) > common_counts.at(name);
  };
  // The counts do not show the order of several pending operations, so prefer one that most ranks launched.
  std::multimap<ptrdiff_t, std::string, std::greater<>> names_by_frequency;
  uint64_t completed_count = 0;
  for (const auto& entry : common_counts) {
    completed_count += entry.second;
    names_by_frequency.emplace(
        std::ranges::count_if(communicator.ranks,
                              [&](const RasRank& rank) { return is_ahead(rank, entry.first); }),
        entry.first);
  }
  std::vector<RankOperation> operations;
  for (const RasRank& rank : communicator.ranks) {
    const auto next = std::ranges::find_if(names_by_frequency,
                                           [&](const auto& entry) { return is_ahead(rank, entry.second); });
    const bool is_pending = next != names_by_frequency.end();
    operations.push_back(
        {.source = OperationSource::ras,
         .rank = rank.rank,
         .group = communicator.hash,
         .operation = SystemText(is_pending ? next->second : ""),
         .state = is_pending ? OperationState::pending : OperationState::launched,
         .sequence = has_all_counts ? std::optional(completed_count + (is_pending ? 1 : 0)) : std::nullopt});
  }
  return operations;
}

}  // namespace

std::vector<RasCommunicator> parse_ras_reply(std::string_view reply) {
  const size_t json_start = reply.find("{\n");
  return json_start != std::string_view::npos ? parse_ras_json(reply.substr(json_start))
                                              : parse_ras_text(reply);
}

std::vector<RankOperation> list_ras_operations(const std::vector<RasCommunicator>& communicators,
                                               const std::map<pid_t, uint32_t>& local_ranks,
                                               uint32_t rank_count) {
  const auto has_all_processes = [](const RasCommunicator& communicator) {
    return std::ranges::all_of(communicator.ranks,
                               [](const RasRank& rank) { return rank.process.has_value(); });
  };
  std::map<uint32_t, pid_t> local_pids;
  for (const auto& [pid, rank] : local_ranks) local_pids[rank] = pid;
  // A communicator of all ranks in their own order gives the rank of each process on the other nodes.
  const auto is_world = [&](const RasCommunicator& communicator) {
    return communicator.size == rank_count &&
           std::ranges::all_of(communicator.ranks, [&](const RasRank& rank) {
             return rank.rank < rank_count && (!rank.process || !local_pids.contains(rank.rank) ||
                                               local_pids.at(rank.rank) == rank.process->second);
           });
  };
  std::map<std::pair<std::string, pid_t>, uint32_t> job_ranks;
  const auto world = std::ranges::find_if(communicators, is_world);
  for (const RasCommunicator& communicator : communicators) {
    for (const RasRank& rank : communicator.ranks) {
      if (!rank.process) continue;
      if (world != communicators.end() && &communicator == &*world) job_ranks[*rank.process] = rank.rank;
      if (local_ranks.size() == rank_count && local_ranks.contains(rank.process->second))
        job_ranks[*rank.process] = local_ranks.at(rank.process->second);
    }
  }
  if (job_ranks.empty() && !communicators.empty())
    throw std::runtime_error("the processes in the reply are not the ranks of this job");

  std::vector<RankOperation> operations;
  for (const RasCommunicator& communicator : communicators) {
    const bool is_whole_job = is_world(communicator);
    std::map<uint32_t, uint32_t> members;
    for (const RasRank& rank : communicator.ranks) {
      const auto job_rank = rank.process ? job_ranks.find(*rank.process) : job_ranks.end();
      if (job_rank != job_ranks.end() || is_whole_job)
        members[rank.rank] = job_rank != job_ranks.end() ? job_rank->second : rank.rank;
    }
    if (members.empty() || members.size() != communicator.ranks.size()) continue;
    const bool has_all_counts = has_all_processes(communicator) &&
                                communicator.ranks.front().counts.size() == std::size(ras_operation_names);
    for (RankOperation& operation : list_communicator_operations(communicator, has_all_counts)) {
      operation.rank = members.at(operation.rank);
      operations.push_back(std::move(operation));
    }
    for (const auto& member : members) {
      if (!is_whole_job) operations.back().group_ranks.push_back(member.second);
    }
  }
  return operations;
}

}  // namespace hangtrap::capture
