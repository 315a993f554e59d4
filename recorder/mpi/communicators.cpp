#include "recorder/mpi/communicators.hpp"

#include <cstdlib>
#include <cstring>

#include "recorder/mpi/handle_index.hpp"

namespace hangtrap::mpi {
namespace {

HandleIndex<max_communicator_count> communicator_slots;

int32_t* get_members(const Communicator& communicator) {
  return reinterpret_cast<int32_t*>(communicator.members);
}

/// Appends the members of the group that `get_group` returns for `handle`. Fails for a process outside
/// MPI_COMM_WORLD.
bool append_members(Communicator& communicator, Word handle, int (*get_group)(Word, Word*)) {
  Word group = 0;
  Word world_group = 0;
  int size = 0;
  if (get_group(handle, &group) != 0) return false;
  library.group_size(group, &size);
  const auto count = static_cast<uint32_t>(size);
  auto* ranks = static_cast<int32_t*>(std::calloc(count, sizeof(int32_t)));
  auto* members = static_cast<int32_t*>(
      std::realloc(get_members(communicator), (communicator.member_count + count) * sizeof(int32_t)));
  if (members != nullptr) communicator.members = reinterpret_cast<Word>(members);
  bool is_valid =
      ranks != nullptr && members != nullptr && library.comm_group(library.world, &world_group) == 0;
  if (is_valid) {
    members += communicator.member_count;
    for (int rank = 0; rank < size; ++rank) ranks[rank] = rank;
    is_valid = library.group_translate_ranks(group, size, ranks, world_group, members) == 0;
    for (int rank = 0; is_valid && rank < size; ++rank) is_valid = members[rank] >= 0;
    communicator.member_count += count;
    library.group_free(&world_group);
  }
  library.group_free(&group);
  std::free(ranks);
  return is_valid;
}

bool query_members(Communicator& communicator, Word handle) {
  int is_intercommunicator = 0;
  library.comm_test_inter(handle, &is_intercommunicator);
  if (!append_members(communicator, handle,
                      is_intercommunicator != 0 ? library.comm_remote_group : library.comm_group))
    return false;
  communicator.peer_count = communicator.member_count;
  return is_intercommunicator == 0 || append_members(communicator, handle, library.comm_group);
}

bool copy_members(Communicator& communicator, const Communicator& original) {
  communicator.member_count = original.member_count;
  communicator.peer_count = original.peer_count;
  if (original.members == 0) return true;
  const size_t size = original.member_count * sizeof(int32_t);
  void* members = std::malloc(size);
  if (members == nullptr) return false;
  communicator.members = reinterpret_cast<Word>(std::memcpy(members, get_members(original), size));
  return true;
}

/// Independent of the order, which differs between the two groups of an intercommunicator.
uint64_t hash_members(const Communicator& communicator) {
  uint64_t sum = 0;
  for (uint32_t index = 0; communicator.members != 0 && index < communicator.member_count; ++index)
    sum += combine_hashes(combine_hashes(0, static_cast<uint64_t>(get_members(communicator)[index])), 0);
  return sum;
}

/// Counts the communicators with these members that no collective created. Returns 0 if the table is full.
uint64_t count_connection(uint64_t member_hash) {
  static HandleIndex<max_communicator_count> slots;
  static uint64_t counts[max_communicator_count];
  static uint32_t used_count = 0;
  uint32_t slot = slots.find_slot(member_hash);
  if (slot == no_slot) {
    if (used_count == max_communicator_count) return 0;
    slot = used_count++;
    slots.insert_slot(slot, member_hash);
  }
  return ++counts[slot];
}

/// Reuses freed slots in rotation, so that recently freed communicators remain.
bool store_communicator(Word handle, const Communicator& communicator) {
  static uint32_t next_slot = 0;
  for (uint32_t attempt = 0; attempt < max_communicator_count; ++attempt) {
    const uint32_t slot = next_slot++ % max_communicator_count;
    Communicator& stored = hangtrap_mpi_state.communicators[slot];
    if (stored.id != 0 && stored.free_time == 0) continue;
    std::free(get_members(stored));
    stored = communicator;
    communicator_slots.insert_slot(slot, handle);
    if (slot == header.used_communicator_count) ++header.used_communicator_count;
    return true;
  }
  return false;
}

}  // namespace

void add_predefined_communicators() {
  store_communicator(library.world,
                     {.id = world_id, .member_count = header.rank_count, .peer_count = header.rank_count});
  add_communicator(library.self, FunctionId::Comm_create, world_id, nullptr);
}

Communicator* find_communicator(Word handle) {
  const uint32_t slot = communicator_slots.find_slot(handle);
  return slot == no_slot ? nullptr : &hangtrap_mpi_state.communicators[slot];
}

int32_t translate_peer(const Communicator& communicator, int32_t peer) {
  if (static_cast<uint32_t>(peer) >= communicator.peer_count) return unspecified;
  return communicator.members == 0 ? peer : get_members(communicator)[peer];
}

void add_communicator(Word handle, FunctionId constructor, uint64_t origin, const Communicator* original) {
  if (handle == library.null_communicator) return;
  Communicator communicator{.constructor = constructor};
  const bool has_members =
      original != nullptr ? copy_members(communicator, *original) : query_members(communicator, handle);
  const uint64_t member_hash = hash_members(communicator);
  const StateLock lock;
  // An attribute's callback can have freed a communicator with this handle.
  remove_communicator(handle);
  if (has_members && origin == 0) origin = count_connection(member_hash);
  communicator.id = combine_hashes(origin, member_hash);
  if (!has_members || origin == 0 || !store_communicator(handle, communicator))
    std::free(get_members(communicator));
}

void remove_communicator(Word handle) {
  const uint32_t slot = communicator_slots.find_slot(handle);
  if (slot == no_slot) return;
  communicator_slots.erase_slot(slot);
  hangtrap_mpi_state.communicators[slot].free_time = header.completed_count + 1;
}

}  // namespace hangtrap::mpi
