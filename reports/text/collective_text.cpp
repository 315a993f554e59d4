#include "reports/text/collective_text.hpp"

#include <fmt/format.h>

#include "reports/text/rank_text.hpp"

namespace hangtrap::reports {
namespace {

constexpr size_t max_listed_variant_count = 3;

/// "all_reduce #1,207".
std::string format_numbered_operation(const Collective& collective) {
  if (!collective.sequence) return collective.operation;
  return fmt::format("{} #{}", collective.operation, fmt::group_digits(*collective.sequence));
}

/// Adds only the arguments in which `variant` differs from another call of the same operation.
std::string format_variant_call(const OperationVariant& variant, const Collective& collective) {
  const auto differs_in = [&](auto member) {
    return std::ranges::any_of(collective.mismatches, [&](const OperationVariant& other) {
      return other.operation == variant.operation && other.*member != variant.*member;
    });
  };
  std::string text = variant.operation;
  if (differs_in(&OperationVariant::sizes) || differs_in(&OperationVariant::data_type))
    text += fmt::format(" of {}[{}]", variant.data_type, fmt::join(variant.sizes, ", "));
  if (variant.peer && differs_in(&OperationVariant::peer))
    text += fmt::format(" with root {}", *variant.peer);
  return text;
}

std::string describe_mismatch(const Collective& collective) {
  const std::vector<OperationVariant>& variants = collective.mismatches;
  const auto format_call = [&](const OperationVariant& variant) {
    return format_rank_set(variant.ranks) + " called " + format_variant_call(variant, collective);
  };
  std::vector<std::string> others;
  for (size_t index = 0; index + 1 < variants.size() && index < max_listed_variant_count; ++index)
    others.push_back(format_call(variants[index]));
  return fmt::format(
      "{}collective mismatch{}: {} where {}", collective.source == OperationSource::stack ? "probable " : "",
      collective.sequence ? fmt::format(" at #{}", fmt::group_digits(*collective.sequence)) : "",
      format_call(variants.back()), fmt::join(others, " and "));
}

std::string format_message_tag(std::optional<int64_t> tag) {
  return tag ? fmt::format(", tag {}", *tag) : "";
}

std::string describe_message_wait(const Collective& message) {
  std::string text =
      format_rank_set(message.entered) + (message.role == OperationRole::send ? " waits to send" : " waits");
  text += message.missing.empty()
              ? " in " + message.operation
              : (message.role == OperationRole::send ? " to " : " for ") + format_rank_set(message.missing);
  text += format_message_tag(message.tag);
  for (const OperationVariant& other : message.mismatches)
    text += fmt::format("; {} {} tag {}", format_rank_set(other.ranks),
                        message.role == OperationRole::send ? "receives" : "sent", other.tag.value_or(0));
  return text;
}

}  // namespace

std::string describe_collective(const Collective& collective, bool is_working) {
  if (collective.role != OperationRole::collective) return describe_message_wait(collective);
  if (collective.mismatches.size() > 1) return describe_mismatch(collective);
  const std::string waiters =
      format_rank_set(collective.entered) + (collective.entered.size() == 1 ? " waits" : " wait");
  if (collective.missing.empty())
    return fmt::format("{} in {}, and no captured rank is missing", waiters,
                       format_numbered_operation(collective));
  const char* verb = !is_working ? "never" : collective.missing.size() == 1 ? "has not yet" : "have not yet";
  return fmt::format("{} {} entered {} ({} in it)", format_rank_set(collective.missing), verb,
                     format_numbered_operation(collective), waiters);
}

std::vector<std::string> format_collective_details(const Diagnosis& diagnosis) {
  constexpr const char* source_names[] = {"stacks", "NCCL's RAS", "PyTorch's flight recorder",
                                          "recorded MPI calls"};
  std::vector<std::string> lines;
  for (const Collective& collective : diagnosis.collectives)
    lines.push_back(fmt::format("From {}{}: {}", source_names[static_cast<size_t>(collective.source)],
                                collective.group.empty() ? "" : ", group " + collective.group,
                                describe_collective(collective, diagnosis.is_working())));
  return lines;
}

const char* get_collective_advice(const Diagnosis& diagnosis) {
  if (diagnosis.collectives.empty() || diagnosis.ranks.empty() || diagnosis.is_working()) return nullptr;
  const Collective& last = diagnosis.collectives.back();
  const bool is_mpi = last.operation.starts_with("MPI_");
  const bool is_root_cause_waiting = diagnosis.ranks.front().state == RankState::waiting;
  if (last.mismatches.size() > 1)
    return is_mpi ? "Make all ranks call the same collectives in the same order, with matching arguments."
                  : "Make all ranks call the same collectives in the same order: look for a branch on the "
                    "rank or the "
                    "data, and for uneven inputs. In PyTorch, TORCH_DISTRIBUTED_DEBUG=DETAIL reports the "
                    "first mismatch.";
  if (diagnosis.kind == HangKind::deadlock && is_root_cause_waiting)
    return "The ranks wait for each other: check the tags and the order of the calls, or use nonblocking "
           "calls.";
  if (last.missing.empty() && diagnosis.unobserved_ranks.empty() && !is_mpi &&
      last.source != OperationSource::stack && last.role == OperationRole::collective)
    return "All ranks made the same call, so check the transport: rerun with NCCL_DEBUG=INFO, and compare "
           "NCCL_P2P_DISABLE=1, NCCL_SHM_DISABLE=1 and NCCL_IB_DISABLE=1 with --vary.";
  if (!last.missing.empty() && !is_mpi && diagnosis.unobserved_ranks.empty() && !is_root_cause_waiting &&
      diagnosis.runtime_signature.empty())
    return "The other ranks only wait: find why the missing rank does not continue. A longer timeout will "
           "not help.";
  return nullptr;
}

}  // namespace hangtrap::reports
