#pragma once

#include "evidence/diagnosis.hpp"

namespace hangtrap::reports {

/// "rank 3 never entered all_reduce #1,207 (ranks 0-2 wait in it)". With `is_working`, a missing rank is only
/// late.
std::string describe_collective(const Collective& collective, bool is_working);

/// Returns a line for each of `diagnosis.collectives`.
std::vector<std::string> format_collective_details(const Diagnosis& diagnosis);

/// Returns null unless the operations show a bug in the program, or rule one out.
const char* get_collective_advice(const Diagnosis& diagnosis);

}  // namespace hangtrap::reports
