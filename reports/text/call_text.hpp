#pragma once

#include "evidence/gpu_calls.hpp"
#include "evidence/snapshot.hpp"
#include "reports/text/text_writer.hpp"

// Formats recorded GPU calls. The text is untrusted: escape it before displaying it.
namespace hangtrap::reports {

/// "context 0, desc={flags=0, pNext={...}}, size=64".
std::string format_call_arguments(const GpuCall& call);
/// "CL_SUCCESS, buffer 3", or "has not returned".
std::string format_call_result(const GpuCall& call);
/// "1.2 ms", "< 1.2 ms", "untimed", or the elapsed time of a call that has not returned.
std::string format_call_duration(const GpuCall& call, const CallDigest& calls);

/// Describes the current or last GPU calls, the live allocations and the failed calls. `snapshot` may be
/// null.
std::vector<std::string> describe_recorded_calls(const CallDigest& calls, const Snapshot* snapshot);

void write_allocations(TextWriter& writer, const CallDigest& calls);
void write_failed_calls(TextWriter& writer, const CallDigest& calls);
/// Writes the call timeline, then the live allocations and the failed calls.
void write_calls(TextWriter& writer, const CallDigest& calls);

}  // namespace hangtrap::reports
