#pragma once

#include "capture/process/threads/raw_process.hpp"
#include "recorder/mpi/rank_state.hpp"
#include "symbolizer/symbolizer.hpp"
#include "watchdog/progress/call_progress.hpp"

namespace hangtrap::capture {

/// The location of the MPI recorder's state in a process. Reads can block, so run them under a timeout.
struct MpiStateLocation {
  /// Refuses to read device mappings.
  std::shared_ptr<const os::ProcessMemory> memory;
  uint64_t address = 0;

  std::optional<mpi::StateHeader> read_header() const {
    return memory->read_value<mpi::StateHeader>(address);
  }
};

/// `captured` must include the memory map. Returns `std::nullopt` unless the recorder is loaded and readable.
std::optional<MpiStateLocation> locate_mpi_state(const CapturedProcess& captured,
                                                 symbolizer::Symbolizer& symbolizer);

/// Returns the completed calls of a rank on this node.
watchdog::CallProgress get_call_progress(const mpi::StateHeader& header);

}  // namespace hangtrap::capture
