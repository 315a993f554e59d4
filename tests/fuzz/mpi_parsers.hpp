#pragma once

#include "tests/fuzz/parser_properties.hpp"

namespace hangtrap::fuzz {

/// The parser of the MPI recorder's state. The input is repeated to fill the memory of a process.
FuzzTarget get_mpi_state_parser();

}  // namespace hangtrap::fuzz
