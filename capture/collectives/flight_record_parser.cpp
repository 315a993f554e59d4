#include "capture/collectives/flight_record_parser.hpp"

#include <map>
#include <span>

#include "analysis/python_paths.hpp"
#include "analysis/regex.hpp"
#include "capture/collectives/pickle_reader.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

constexpr size_t max_recorded_group_count = 64;
constexpr size_t max_recorded_entry_count = 20'000;
constexpr size_t max_recorded_dimension_count = 16;
constexpr size_t max_recorded_text_length = 1024;
/// Of each group, this many pending and this many completed operations are kept.
constexpr size_t kept_entry_count = 2;

std::string_view get_bounded_text(const PickleValue& value) {
  return value.text.substr(0, max_recorded_text_length);
}

/// Parses "[0, 1, 2]".
std::vector<uint32_t> parse_group_members(std::string_view text) {
  std::vector<uint32_t> members;
  for (text = os::trim_whitespace(text, "[]"); !text.empty();) {
    const auto member = os::parse_integer<uint32_t>(os::trim_whitespace(os::take_until(text, ',')));
    if (!member) return {};
    members.push_back(*member);
  }
  return members;
}

/// `name` is such as "nccl:all_reduce", "nccl:send 0->1" or "nccl:recv 1<-0", with ranks of the group.
void parse_profiling_name(std::string_view name, std::span<const uint32_t> members,
                          RankOperation& operation) {
  // A program can choose the name, and only PyTorch's own names may enter a bundle.
  static const analysis::Regex known_name(
      "_?(all_?reduce|all_?gather|all_?to_?all|reduce_scatter|reduce|broadcast|gather|scatter|barrier|send|"
      "recv|"
      "coalesced)(_(base|oop|barrier|into|tensor|single|coalesced))*");
  os::take_until(name, ':');
  const std::string_view call = os::take_until(name, ' ');
  operation.operation = SystemText(!known_name.matches_fully(call) ? "collective"
                                   : call == "all_reduce_barrier"  ? "barrier"
                                                                   : os::trim_whitespace(call, "_"));
  if (call != "send" && call != "recv") return;
  operation.role = call == "send" ? OperationRole::send : OperationRole::receive;
  const auto peer = os::parse_integer<uint32_t>(name.substr(name.find_last_of("->") + 1));
  if (peer && *peer < members.size()) operation.peer = members[*peer];
}

bool is_entry_pending(const PickleValue& entry) {
  return entry.get_member("state").text != "completed" && entry.get_member("retired").number != 1;
}

RankOperation parse_flight_entry(const PickleValue& entry, std::span<const uint32_t> members) {
  static const analysis::Regex known_type(
      R"(Byte|Char|Short|Int|Long|Half|Float|Double|Bool|BFloat16|Complex(Half|Float|Double)|Float8_e\dm\d[fnuz]*)");
  RankOperation operation{
      .source = OperationSource::flight_recorder,
      .state = is_entry_pending(entry) ? OperationState::pending : OperationState::completed};
  parse_profiling_name(get_bounded_text(entry.get_member("profiling_name")), members, operation);
  // A batch of sends and receives has no number among the collectives.
  const auto sequence = entry.get_member("collective_seq_id").number;
  if (operation.role == OperationRole::collective && entry.get_member("is_p2p").number != 1 && sequence > 0)
    operation.sequence = static_cast<uint64_t>(*sequence);
  for (const PickleValue* size : entry.get_member("input_sizes").get_item(0).items) {
    if (operation.sizes.size() == max_recorded_dimension_count) break;
    operation.sizes.push_back(static_cast<uint64_t>(size->number.value_or(0)));
  }
  const std::string_view type = entry.get_member("input_dtypes").get_item(0).text;
  if (known_type.matches_fully(type)) operation.data_type = SystemText(type);
  for (const PickleValue* frame : entry.get_member("frames").items) {
    const std::string_view file = get_bounded_text(frame->get_member("filename"));
    if (!file.ends_with(".py") || !analysis::is_python_script_path(file)) continue;
    operation.location = {get_bounded_text(frame->get_member("name")), file,
                          static_cast<int>(frame->get_member("line").number.value_or(0))};
    break;
  }
  return operation;
}

}  // namespace

std::vector<RankOperation> parse_flight_record(std::string_view pickle, uint32_t rank) {
  const PickleDocument document(pickle);
  struct GroupEntries {
    std::vector<const PickleValue*> pending, completed;
    const PickleValue* latest_collective = nullptr;
  };
  std::map<std::string_view, GroupEntries> groups;
  const std::span entries(document.get_root().get_member("entries").items);
  for (const PickleValue* entry : entries.last(std::min(entries.size(), max_recorded_entry_count))) {
    const std::string_view name = get_bounded_text(entry->get_member("process_group").get_item(0));
    if (name.empty() || (groups.size() == max_recorded_group_count && !groups.contains(name))) continue;
    GroupEntries& group = groups[name];
    if (entry->get_member("is_p2p").number != 1) group.latest_collective = entry;
    // The members of a batch stay "scheduled"; only the entry that follows them has the batch's state.
    if (entry->get_member("profiling_name").text.ends_with(":coalesced") && !is_entry_pending(*entry))
      group.pending.clear();
    (is_entry_pending(*entry) ? group.pending : group.completed).push_back(entry);
  }
  std::vector<RankOperation> operations;
  for (const auto& [name, group] : groups) {
    std::vector<uint32_t> members = parse_group_members(
        document.get_root().get_member("pg_config").get_member(name).get_member("ranks").text);
    std::vector kept(
        group.completed.end() - std::min<ptrdiff_t>(std::ssize(group.completed), kept_entry_count),
        group.completed.end());
    std::copy_n(group.pending.begin(), std::min(group.pending.size(), kept_entry_count),
                std::back_inserter(kept));
    if (group.latest_collective != nullptr && std::ranges::count(kept, group.latest_collective) == 0)
      kept.push_back(group.latest_collective);
    for (const PickleValue* entry : kept) {
      RankOperation& operation = operations.emplace_back(parse_flight_entry(*entry, members));
      operation.rank = rank;
      operation.group = name;
    }
    // The first group is the whole job, whose list would be stored once for each of its ranks.
    if (name != "0") operations.back().group_ranks = std::move(members);
  }
  return operations;
}

}  // namespace hangtrap::capture
