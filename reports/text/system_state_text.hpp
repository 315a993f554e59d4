#pragma once

#include "analysis/diagnosis/hints.hpp"
#include "reports/text/text_writer.hpp"

namespace hangtrap::reports {

/// "512 MiB".
std::string format_byte_size(uint64_t bytes);
/// "0000:63:00.0 Instinct MI210 (amdgpu, gfx90a)".
std::string to_string(const Device& device);
std::string to_string(const analysis::Hint& hint);
std::string to_string(const GpuMemoryLeak& memory_leak);
std::string to_string(const DriverDump& dump);

/// Writes the devices and their drivers. If `initial_state` is not null, the changes since that state come
/// first.
void write_drivers(TextWriter& writer, const SystemState& state, const SystemState* initial_state = nullptr);
void write_runtimes(TextWriter& writer, const SystemState& state);
void write_packages(TextWriter& writer, const SystemState& state);
void write_modules(TextWriter& writer, const std::vector<Module>& modules);

void write_doctor_report(TextWriter& writer, const SystemState& state,
                         const std::vector<EvidenceAccess>& access);

}  // namespace hangtrap::reports
