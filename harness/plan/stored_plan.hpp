#pragma once

#include "evidence/output_directory.hpp"
#include "harness/plan/configuration_matrix.hpp"

// Stores a plan in the campaign's output directory, so that the campaign can resume in another session or on
// another node.
namespace hangtrap::harness {

/// Omits secrets.
void store_plan(const OutputDirectory& output_directory, Plan plan);

/// Secrets, and variables specific to a node or login, are taken from the current environment.
Plan load_plan(const OutputDirectory& output_directory);

/// Omits secrets, and variables specific to a node or login.
std::vector<std::string> load_stored_environment(const OutputDirectory& output_directory);

/// Returns the working directory in which the campaign ran.
std::string load_working_directory(const OutputDirectory& output_directory);

}  // namespace hangtrap::harness
