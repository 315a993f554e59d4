#pragma once

#include "tests/fuzz/parser_properties.hpp"

namespace hangtrap::fuzz {

FuzzTarget get_chaos_state_parser();

}  // namespace hangtrap::fuzz
