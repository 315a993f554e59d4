#include "reports/text/rank_text.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/erase.hpp>
#include <map>
#include <set>
#include <span>

#include "os/text_fields.hpp"
#include "reports/text/collective_text.hpp"
#include "reports/text/finding_text.hpp"

namespace hangtrap::reports {
namespace {

constexpr size_t max_listed_rank_group_count = 4;
constexpr size_t max_rank_set_length = 60;

std::string format_rank_location(const RankGroup& group) {
  const ThreadLocation& location = group.location;
  if (!group.collective.empty()) return group.collective;
  for (const ProgramText& name : {location.api, location.caller, location.function}) {
    if (!name.empty()) return strip_function_parameters(name);
  }
  return "process " + location.process;
}

/// Returns the plural form; `format_rank_clause` converts it for a single rank.
std::string describe_rank_activity(const RankGroup& group, bool with_line) {
  const char* verb = group.state >= RankState::communicating ? "wait"
                     : group.state == RankState::computing && group.kind == HangKind::spin
                         ? "are busy-polling"
                     : group.state == RankState::computing     ? "are computing"
                     : group.state == RankState::moving        ? "are active"
                     : group.kind == HangKind::uninterruptible ? "are stuck in the kernel"
                     : group.state == RankState::held          ? "are stopped"
                                                               : "are";
  const ThreadLocation& location = group.location;
  return fmt::format("{} in {}{}", verb, format_rank_location(group),
                     with_line && location.line
                         ? fmt::format(" ({}:{})", os::get_file_name(location.file), *location.line)
                         : "");
}

std::string format_rank_clause(const std::vector<uint32_t>& ranks, std::string activity) {
  if (ranks.size() <= 1) activity.starts_with("are") ? activity.replace(0, 3, "is") : activity.insert(4, "s");
  return format_rank_set(ranks) + ' ' + activity;
}

void write_rank_branches(TextWriter& writer, std::span<const RankGroup* const> groups, size_t depth,
                         const std::string& indent) {
  // Keeps the order of `groups`, so that the outliers come first.
  std::vector<std::vector<const RankGroup*>> branches;
  for (const RankGroup* group : groups) {
    if (group->path.size() == depth) {
      writer.write_line(
          indent + "-> " + format_rank_clause(group->ranks, describe_rank_activity(*group, true)),
          group->is_outlier ? Emphasis::error : Emphasis::none);
      continue;
    }
    const auto branch = std::ranges::find_if(branches, [&](const auto& candidate) {
      const CallPathFrame& path_frame = candidate.front()->path[depth];
      return path_frame.function == group->path[depth].function &&
             path_frame.module == group->path[depth].module;
    });
    (branch != branches.end() ? *branch : branches.emplace_back()).push_back(group);
  }
  for (const std::vector<const RankGroup*>& branch : branches) {
    std::vector<uint32_t> ranks;
    for (const RankGroup* group : branch) ranks.insert(ranks.end(), group->ranks.begin(), group->ranks.end());
    const CallPathFrame& path_frame = branch.front()->path[depth];
    const bool is_branch_point = branch.size() != groups.size() || depth == 0;
    writer.write_line(fmt::format(
        "{}{} ({}){}", indent,
        path_frame.function.empty() ? "??" : strip_function_parameters(path_frame.function),
        os::get_file_name(path_frame.module), is_branch_point ? "  [" + format_rank_set(ranks) + ']' : ""));
    write_rank_branches(writer, branch, depth + 1, indent + "  ");
  }
}

std::string describe_unobserved_ranks(const Diagnosis& diagnosis) {
  return format_rank_set(diagnosis.unobserved_ranks) +
         (diagnosis.unobserved_ranks.size() == 1 ? " has exited or was" : " have exited or were") +
         " not seen";
}

/// Returns the last operation of the wait-for path and the rank at fault. Empty if they say less than the
/// list of groups: stacks alone already name each MPI call.
std::string describe_root_cause_operation(const Snapshot& snapshot) {
  const Diagnosis& diagnosis = *snapshot.diagnosis;
  if (diagnosis.collectives.empty() || diagnosis.ranks.empty()) return "";
  const Collective& last = diagnosis.collectives.back();
  if ((last.missing.empty() && last.mismatches.empty()) ||
      (last.source == OperationSource::stack && last.operation.starts_with("MPI_")))
    return "";
  std::vector<std::string> parts;
  if (diagnosis.kind == HangKind::deadlock && diagnosis.collectives.size() >= 2)
    parts.push_back(describe_collective(diagnosis.collectives.end()[-2], false));
  parts.push_back(describe_collective(last, diagnosis.is_working()));
  if (!diagnosis.unobserved_ranks.empty()) parts.push_back(describe_unobserved_ranks(diagnosis));
  const RankGroup& group = diagnosis.ranks.front();
  parts.push_back(format_rank_clause(group.ranks, describe_rank_activity(group, false)) +
                  (snapshot.nodes.size() > 1 && group.ranks.size() == 1 ? " on node " + group.node : ""));
  return fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace

std::string format_rank_set(const std::vector<uint32_t>& ranks) {
  if (ranks.empty()) return "a process whose rank cannot be read";
  std::string text = boost::erase_all_copy(format_id_ranges({ranks.begin(), ranks.end()}), " ");
  if (text.size() > max_rank_set_length)
    text = fmt::format("{},... ({} in total)", text.substr(0, text.rfind(',', max_rank_set_length)),
                       ranks.size());
  return (ranks.size() == 1 ? "rank " : "ranks ") + text;
}

std::string describe_ranks(const Snapshot& snapshot) {
  const Diagnosis& diagnosis = snapshot.diagnosis.value();
  if (std::string text = describe_root_cause_operation(snapshot); !text.empty()) return text;
  struct Clause {
    std::string activity;
    std::vector<uint32_t> ranks;
    const RankGroup* first_group;
  };
  std::map<std::string, std::set<bool>> outlier_flags;
  for (const RankGroup& group : diagnosis.ranks)
    outlier_flags[describe_rank_activity(group, false)].insert(group.is_outlier);
  std::vector<Clause> clauses;
  for (const RankGroup& group : diagnosis.ranks) {
    const std::string activity =
        describe_rank_activity(group, outlier_flags[describe_rank_activity(group, false)].size() > 1 ||
                                          (outlier_flags.size() == 1 && diagnosis.ranks.size() > 1));
    auto clause = std::ranges::find(clauses, activity, &Clause::activity);
    if (clause == clauses.end()) clause = clauses.insert(clause, {activity, {}, &group});
    clause->ranks.insert(clause->ranks.end(), group.ranks.begin(), group.ranks.end());
  }
  const size_t omitted_count = clauses.size() - std::min(clauses.size(), max_listed_rank_group_count);
  if (omitted_count != 0) {
    std::iter_swap(clauses.begin() + max_listed_rank_group_count - 1,
                   std::ranges::max_element(clauses.begin() + max_listed_rank_group_count - 1, clauses.end(),
                                            {}, [](auto& candidate) { return candidate.ranks.size(); }));
    clauses.resize(max_listed_rank_group_count);
  }
  std::vector<std::string> parts;
  if (!diagnosis.ranks.empty() && !diagnosis.unobserved_ranks.empty())
    parts.push_back(describe_unobserved_ranks(diagnosis));
  if (omitted_count != 0) parts.push_back("others are in " + format_count(omitted_count, "more location"));
  // The most likely root cause comes last, next to the diagnosis that the caller appends.
  std::ranges::reverse(clauses);
  for (Clause& clause : clauses) {
    const auto is_clause_node = [&](const NodeSummary& node) {
      return node.name == clause.first_group->node;
    };
    const auto node = std::ranges::find_if(snapshot.nodes, is_clause_node);
    std::ranges::sort(clause.ranks);
    const bool is_on_single_node = clause.first_group->is_outlier && node != snapshot.nodes.end() &&
                                   std::ranges::includes(node->ranks, clause.ranks);
    parts.push_back(format_rank_clause(clause.ranks, clause.activity) +
                    (is_on_single_node ? " on node " + node->name : ""));
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

void write_rank_tree(TextWriter& writer, const Snapshot& snapshot) {
  std::vector<const RankGroup*> groups;
  for (const RankGroup& group : snapshot.diagnosis->ranks) groups.push_back(&group);
  write_rank_branches(writer, groups, 0, "  ");
}

void write_nodes(TextWriter& writer, const Snapshot& snapshot, size_t max_node_count) {
  std::vector<const NodeSummary*> nodes;
  for (const NodeSummary& node : snapshot.nodes) nodes.push_back(&node);
  std::stable_partition(nodes.begin(), nodes.end(), [](const NodeSummary* candidate_node) {
    return !candidate_node->capture_error.empty();
  });
  for (const NodeSummary* node : std::span(nodes).first(std::min(max_node_count, nodes.size()))) {
    if (!node->capture_error.empty()) {
      writer.write_line(fmt::format("  Node {}: {}", node->name, node->capture_error), Emphasis::error);
      continue;
    }
    std::map<std::string, size_t> gpus;
    for (const SystemText& entry : node->gpus) ++gpus[entry];
    std::string text =
        node->ranks.empty() ? format_count(node->process_count, "process") : format_rank_set(node->ranks);
    for (const auto& [name, count] : gpus) text += fmt::format(", {} x {}", count, name);
    writer.write_line(fmt::format("  Node {}: {}{}{}", node->name, text,
                                  format_kernel_events(node->kernel_events),
                                  node->directory.empty() ? "" : "  [" + node->directory + ']'));
  }
  if (nodes.size() > max_node_count)
    writer.write_line(fmt::format("  ... and {} more in the report", nodes.size() - max_node_count));
}

}  // namespace hangtrap::reports
