#pragma once

#include "recorder/mpi/mpi_library.hpp"

// The communicators of a rank. Their ids are derived from values that all members know, so the recorder never
// communicates.
namespace hangtrap::mpi {

void add_predefined_communicators();

/// Returns null unless a recorded call created `handle`. The caller holds the StateLock.
Communicator* find_communicator(Word handle);

/// Returns the rank in MPI_COMM_WORLD of a peer argument, or a negative value if it names no member.
int32_t translate_peer(const Communicator& communicator, int32_t peer);

/// Adds the result of `constructor`. `origin` identifies the collective that created it, or is 0 if there was
/// none. If `original` is given, its members are copied and `handle` is not queried. Takes the StateLock.
void add_communicator(Word handle, FunctionId constructor, uint64_t origin, const Communicator* original);

/// The communicator's last collectives remain in the state until its slot is reused. The caller holds the
/// StateLock.
void remove_communicator(Word handle);

}  // namespace hangtrap::mpi
