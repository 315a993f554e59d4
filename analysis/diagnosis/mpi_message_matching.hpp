#pragma once

#include "evidence/collectives.hpp"

namespace hangtrap::analysis {

/// MPI_Waitall and MPI_Sendrecv do not reveal which of their operations have already completed. Marks those
/// as completed whose counterpart in the peer shows it. `operations` can be those of only some ranks, and the
/// function can be applied again to those of more ranks.
void complete_matched_messages(const std::vector<RankOperation*>& operations);

/// Removes the completed MPI receives, and the sends that they show to have been received. The remaining
/// messages are those that can explain a wait.
void remove_delivered_messages(std::vector<const RankOperation*>& operations);

}  // namespace hangtrap::analysis
