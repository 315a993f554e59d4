#pragma once

#include "reports/model/report_data.hpp"
#include "reproducer/codegen/shell_scripts.hpp"

namespace hangtrap::reproducer {

/// If `finding` was provoked, adds delays.cpp to the reproducer in `files`, and updates its README.txt and
/// build.sh. Delays at the program's own synchronization are left out, since the reproducer does not have
/// that code.
void add_delay_source(std::vector<NamedFile>& files, const reports::FindingDetails& finding);

}  // namespace hangtrap::reproducer
