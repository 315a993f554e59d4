#include "tests/fuzz/mpi_parsers.hpp"

#include "analysis/diagnosis/mpi_message_matching.hpp"
#include "capture/process/mpi/mpi_state_parser.hpp"

namespace hangtrap::fuzz {
namespace {

/// Every read returns the input, so that a short one reaches each table.
class RepeatingMemory final : public os::ProcessMemory {
 public:
  explicit RepeatingMemory(std::string_view bytes) : bytes_(bytes) {}

  os::Result<size_t> read_into(uint64_t, std::span<char> buffer) const override {
    if (bytes_.empty()) return std::make_error_code(std::errc::bad_address);
    for (size_t offset = 0; offset < buffer.size();)
      offset += bytes_.copy(buffer.data() + offset, buffer.size() - offset);
    return buffer.size();
  }

 private:
  std::string_view bytes_;
};

bool check_mpi_state(std::string_view bytes) {
  auto header = RepeatingMemory(bytes).read_value<mpi::StateHeader>(0).value_or(mpi::StateHeader{});
  // Bounds the time for one input.
  header.rank_count %= 16;
  header.used_communicator_count %= 16;
  const RepeatingMemory memory(bytes.substr(std::min(bytes.size(), sizeof header)));
  capture::MpiRankRecord record = capture::parse_mpi_state(memory, 0, header, 1);
  const auto is_valid_rank = [&](uint32_t rank) { return rank < header.rank_count; };
  std::vector<RankOperation*> operations;
  for (RankOperation& operation : record.operations) {
    require_property(is_valid_rank(operation.rank) && is_valid_rank(operation.peer.value_or(0)) &&
                         std::ranges::all_of(operation.group_ranks, is_valid_rank),
                     "all ranks are in the job");
    operations.push_back(&operation);
  }
  analysis::complete_matched_messages(operations);
  for (const RankOperation* operation : operations)
    require_property(!operation->thread || operation->state == OperationState::pending,
                     "a thread waits only for a pending operation");
  return !operations.empty();
}

SeedInputs make_mpi_state_seeds() {
  const mpi::StateHeader header{.state_size = sizeof(mpi::RankState),
                                .status = mpi::RecorderStatus::recording,
                                .rank = 1,
                                .rank_count = 4,
                                .used_operation_count = 3,
                                .used_communicator_count = 2};
  const mpi::Operation receive{
      1, 2, 0, 3, 0, 1, 8, 100, mpi::FunctionId::Recv, mpi::Role::receive, mpi::Stage::pending};
  const mpi::Operation send{
      1, 2, 0, 3, 5, 1, 8, 0, mpi::FunctionId::Send, mpi::Role::send, mpi::Stage::completed};
  return {pack_bytes(header, receive, send), pack_bytes(header, uint64_t{1}, receive, send)};
}

}  // namespace

FuzzTarget get_mpi_state_parser() {
  return {"mpi-state", check_mpi_state, make_mpi_state_seeds, 500};
}

}  // namespace hangtrap::fuzz
