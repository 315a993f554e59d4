#pragma once

#include "tests/fuzz/parser_properties.hpp"

// The parsers of ROCr's structures. The input is the memory of a process, from address 0.
namespace hangtrap::fuzz {

FuzzTarget get_aql_queue_parser();
FuzzTarget get_code_object_list_parser();

}  // namespace hangtrap::fuzz
