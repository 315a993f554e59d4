#include "capture/process/mpi/mpi_state_parser.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

namespace hangtrap::capture {
namespace {

constexpr const char* world_group_name = "MPI_COMM_WORLD";
constexpr uint32_t max_mpi_rank_count = 1 << 22;
constexpr size_t max_listed_pending_count = 256;
constexpr size_t max_freed_communicator_count = 4;
constexpr size_t max_listed_peer_count = 64;
/// For each peer and direction.
constexpr size_t max_listed_message_count = 8;
/// A thread waits for an operation for this many nanoseconds after an unsuccessful poll.
constexpr uint64_t max_poll_age = 2'000'000'000;

/// Returns the readable prefix of an array.
template <class T>
std::vector<T> read_state_array(const os::ProcessMemory& memory, uint64_t address, size_t count) {
  std::vector<T> elements(count);
  const auto size = memory.read_into(address, {reinterpret_cast<char*>(elements.data()), count * sizeof(T)});
  elements.resize(size ? *size / sizeof(T) : 0);
  return elements;
}

/// Keeps the `count` elements with the greatest keys, in descending order. Returns whether any was removed.
template <class T, class GetKey>
bool keep_greatest(std::vector<T>& elements, size_t count, GetKey get_key) {
  std::ranges::stable_sort(elements, std::greater(), get_key);
  if (elements.size() <= count) return false;
  elements.resize(count);
  return true;
}

bool is_valid_function(mpi::FunctionId id) {
  return static_cast<size_t>(id) < mpi::function_count;
}

/// Both forms of a function have the same name, since one can match the other.
std::string get_mpi_function_name(mpi::FunctionId id) {
  const auto index = static_cast<size_t>(id);
  return mpi::functions[mpi::functions[index].has_large_counts ? index - 1 : index].get_name();
}

class MpiStateParser {
 public:
  MpiStateParser(const os::ProcessMemory& memory, uint64_t address, const mpi::StateHeader& header,
                 uint64_t now)
      : memory_(memory), address_(address), header_(header), now_(now) {}

  MpiRankRecord parse_state() && {
    communicators_ = read_state_array<mpi::Communicator>(
        memory_, address_ + offsetof(mpi::RankState, communicators),
        std::min(header_.used_communicator_count, mpi::max_communicator_count));
    for (const mpi::Communicator& communicator : communicators_)
      communicators_by_id_[communicator.id] = &communicator;
    add_completed_collectives();
    add_completed_messages();
    add_pending_operations();
    if (header_.has_dropped_operations != 0)
      add_gap("some MPI requests", "the rank had more than 8,192 at once");
    if (header_.has_unknown_communicators != 0)
      add_gap("the MPI calls in some communicators",
              "they are from sessions or dynamic processes, or the rank had more than 1,024");
    return std::move(record_);
  }

 private:
  void add_gap(const char* item, const char* reason) {
    record_.missing_evidence.push_back({SystemText(std::string(item)), SystemText(std::string(reason))});
  }

  std::vector<uint32_t> read_members(const mpi::Communicator& communicator) const {
    if (communicator.members == 0) return {};
    auto members = read_state_array<uint32_t>(memory_, communicator.members,
                                              std::min(communicator.member_count, header_.rank_count));
    std::erase_if(members, [&](uint32_t member) { return member >= header_.rank_count; });
    std::ranges::sort(members);
    return members;
  }

  void set_group(RankOperation& result, uint64_t id) {
    result.group = id == mpi::world_id ? world_group_name : fmt::format("communicator {:010x}", id >> 24);
    if (communicators_by_id_.contains(id) && listed_ids_.insert(id).second)
      result.group_ranks = read_members(*communicators_by_id_.at(id));
  }

  void set_size(RankOperation& result, const mpi::Operation& operation) const {
    const auto* handle = std::ranges::find(header_.data_type_handles, operation.data_type);
    // Equal messages can have different counts of different derived or packed types.
    if (operation.data_type == 0 || handle == std::end(header_.data_type_handles)) return;
    result.data_type = SystemText(std::string(mpi::data_types[handle - header_.data_type_handles].name));
    if (operation.count >= 0) result.sizes = {static_cast<uint64_t>(operation.count)};
  }

  bool is_awaited(const mpi::Operation& operation) const {
    return operation.stage == mpi::Stage::pending && operation.thread > 0 &&
           (operation.time == 0 || operation.time + max_poll_age >= now_);
  }

  void add_operation(const mpi::Operation& operation) {
    if (!is_valid_function(operation.function) || operation.role > mpi::Role::collective ||
        operation.peer >= static_cast<int32_t>(header_.rank_count))
      return;
    RankOperation result{.source = OperationSource::mpi, .rank = header_.rank};
    set_group(result, operation.communicator_id);
    set_size(result, operation);
    result.operation = SystemText(get_mpi_function_name(operation.function));
    result.role = operation.role == mpi::Role::send      ? OperationRole::send
                  : operation.role == mpi::Role::receive ? OperationRole::receive
                                                         : OperationRole::collective;
    if (operation.stage != mpi::Stage::pending) result.state = OperationState::completed;
    if (operation.sequence != 0) result.sequence = operation.sequence;
    if (operation.peer >= 0) result.peer = static_cast<uint32_t>(operation.peer);
    if (operation.tag >= 0) result.tag = operation.tag;
    if (is_awaited(operation)) result.thread = operation.thread;
    record_.operations.push_back(std::move(result));
  }

  /// Adds `operations` from the oldest to the latest.
  void add_latest_completed(std::vector<mpi::Operation> operations, size_t max_count) {
    std::erase_if(operations, [](const auto& operation) { return operation.stage != mpi::Stage::completed; });
    keep_greatest(operations, max_count, &mpi::Operation::time);
    std::for_each(operations.rbegin(), operations.rend(), [&](const auto& item) { add_operation(item); });
  }

  void add_completed_collectives() {
    std::vector<const mpi::Communicator*> selected;
    for (const mpi::Communicator& communicator : communicators_) {
      if (communicator.member_count > 1) selected.push_back(&communicator);
    }
    // Live communicators come first, since 0 wraps around, and then the most recently freed ones.
    std::ranges::stable_sort(selected, std::greater(), [](auto* item) { return item->free_time - 1; });
    size_t freed_count = 0;
    for (const mpi::Communicator* communicator : selected) {
      if (communicator->free_time != 0 && ++freed_count > max_freed_communicator_count) break;
      const auto& history = communicator->completed_collectives;
      add_latest_completed({std::begin(history), std::end(history)}, mpi::collective_history_length);
      if (communicator->started_collective_count != 0) continue;
      RankOperation& origin = record_.operations.emplace_back(make_origin_operation(header_.rank));
      set_group(origin, communicator->id);
      if (communicator->id != mpi::world_id && is_valid_function(communicator->constructor))
        origin.operation = SystemText(get_mpi_function_name(communicator->constructor));
    }
  }

  void add_completed_messages() {
    const auto times = read_state_array<uint64_t>(memory_, header_.peer_times, header_.rank_count);
    std::vector<size_t> ranks;
    for (size_t rank = 0; rank < times.size(); ++rank) {
      if (times[rank] != 0) ranks.push_back(rank);
    }
    if (keep_greatest(ranks, max_listed_peer_count, [&](size_t rank) { return times[rank]; }))
      add_gap("earlier MPI messages", "only those of a rank's last 64 peers are kept");
    for (const size_t rank : ranks) {
      const auto peer = memory_.read_value<mpi::Peer>(header_.peers + rank * sizeof(mpi::Peer));
      if (!peer) continue;
      for (const auto& channels : peer->channels) {
        std::vector<mpi::Operation> messages(mpi::channel_count);
        std::ranges::transform(channels, messages.begin(), &mpi::Channel::last_completed);
        add_latest_completed(std::move(messages), max_listed_message_count);
      }
    }
  }

  void add_pending_operations() {
    auto operations =
        read_state_array<mpi::Operation>(memory_, address_ + offsetof(mpi::RankState, operations),
                                         std::min(header_.used_operation_count, mpi::max_operation_count));
    std::erase_if(operations, [](const auto& operation) { return operation.stage != mpi::Stage::pending; });
    // A thread that is now blocked in a call no longer waits for what it polled before.
    std::set<int32_t> blocked_threads;
    for (const mpi::Operation& operation : operations) {
      if (operation.time == 0) blocked_threads.insert(operation.thread);
    }
    const auto is_polling = [&](const mpi::Operation& operation) {
      return is_awaited(operation) && !blocked_threads.contains(operation.thread);
    };
    for (mpi::Operation& operation : operations) {
      if (operation.time != 0 && !is_polling(operation)) operation.thread = 0;
    }
    std::ranges::copy_if(read_state_array<mpi::Operation>(
                             memory_, address_ + offsetof(mpi::RankState, probes), mpi::probe_count),
                         std::back_inserter(operations), is_polling);
    if (keep_greatest(operations, max_listed_pending_count, [&](const mpi::Operation& operation) {
          return std::pair(operation.role == mpi::Role::collective, is_awaited(operation));
        }))
      add_gap("some pending MPI requests", "a snapshot lists 256 for each rank");
    for (const mpi::Operation& operation : operations) add_operation(operation);
  }

  const os::ProcessMemory& memory_;
  uint64_t address_;
  const mpi::StateHeader& header_;
  uint64_t now_;
  std::vector<mpi::Communicator> communicators_;
  std::map<uint64_t, const mpi::Communicator*> communicators_by_id_;
  /// The communicators whose members an operation already lists.
  std::set<uint64_t> listed_ids_;
  MpiRankRecord record_;
};

}  // namespace

RankOperation make_origin_operation(uint32_t rank) {
  return {.source = OperationSource::mpi,
          .rank = rank,
          .group = std::string(world_group_name),
          .operation = "MPI_Init",
          .state = OperationState::completed,
          .sequence = 0};
}

MpiRankRecord parse_mpi_state(const os::ProcessMemory& memory, uint64_t address,
                              const mpi::StateHeader& header, uint64_t now) {
  const auto make_gap = [](const char* reason) {
    return MpiRankRecord{.missing_evidence = {{"MPI calls", SystemText(std::string(reason))}}};
  };
  switch (header.status) {
    case mpi::RecorderStatus::unused:
    case mpi::RecorderStatus::forked:
      return {};
    case mpi::RecorderStatus::unknown_abi:
      return make_gap("the MPI library has neither Open MPI's nor MPICH's ABI");
    case mpi::RecorderStatus::spawned:
      return make_gap("a process that MPI_Comm_spawn started is not recorded");
    case mpi::RecorderStatus::out_of_memory:
      return make_gap("the recorder could not allocate its memory");
    default:
      if (header.status != mpi::RecorderStatus::recording || header.state_size != sizeof(mpi::RankState) ||
          header.rank_count > max_mpi_rank_count || header.rank >= header.rank_count)
        return make_gap("the recorder's state is corrupt, or from another version of hangtrap");
      return MpiStateParser(memory, address, header, now).parse_state();
  }
}

}  // namespace hangtrap::capture
