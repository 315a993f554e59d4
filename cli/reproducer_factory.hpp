#pragma once

#include "reproducer/codegen/program_generator.hpp"
#include "reproducer/reproducer_builder.hpp"

namespace hangtrap::cli {

/// Returns the builder for the campaign's scenario, or else for the recording of `finding`, which must have
/// one. `report_data` was read from `input_path`. Throws if the scenario is not installed.
std::unique_ptr<reproducer::ReproducerBuilder> create_reproducer_builder(
    const std::string& input_path, const reports::ReportData& report_data,
    const reports::FindingDetails& finding, reproducer::KernelMode kernel_mode);

}  // namespace hangtrap::cli
