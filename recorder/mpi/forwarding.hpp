#pragma once

#include "recorder/mpi/call.hpp"

namespace hangtrap::mpi {

/// Whether a call used the name MPI_X or PMPI_X.
enum class EntryPoint : uint8_t { standard, profiling };

struct Binding {
  /// Null if no loaded library defines the function.
  Target* target;
  /// The target belongs to the MPI library that is recorded, or to a tool above it.
  bool is_recorded;
};

/// Returns the definition that the code at `caller` would have called without the recorder.
Binding find_binding(FunctionId id, EntryPoint entry_point, void* caller);

}  // namespace hangtrap::mpi
