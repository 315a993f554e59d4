#pragma once

#include "reports/model/report_data.hpp"

namespace hangtrap::reports {

BOOST_DEFINE_ENUM_CLASS(Vendor, amd, intel, nvidia, debian, pytorch)

/// Whether the root cause is in PyTorch's native code, and not in a GPU runtime or a wait for another rank.
bool is_fault_in_pytorch(const ReportData& report_data);

/// Infers the vendor from, in order of priority: the runtime on the stuck thread's stack, the installed GPU,
/// the loaded runtimes. Falls back to PyTorch if it is loaded, and to Debian on a Debian system.
std::optional<Vendor> infer_vendor(const ReportData& report_data);

/// Returns the name of the vendor's --try set; empty if it has none.
std::string get_vendor_try_set(std::optional<Vendor> vendor);

}  // namespace hangtrap::reports
