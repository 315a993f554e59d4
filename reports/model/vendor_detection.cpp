#include "reports/model/vendor_detection.hpp"

#include "analysis/regex.hpp"
#include "evidence/gpu_apis.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::reports {
namespace {

struct VendorPatterns {
  Vendor vendor;
  analysis::Regex library;
  analysis::Regex driver;
  const char* try_set_name;
};

/// Matches the file names of the libraries that indicate a runtime of `vendor`.
analysis::Regex compile_vendor_pattern(GpuVendor vendor) {
  const auto has_vendor = [&](const GpuLibrary& library) { return library.vendor == vendor; };
  return analysis::Regex("^lib" + join_library_stems(has_vendor) + R"(\.)");
}

const std::vector<VendorPatterns>& get_vendor_patterns() {
  using analysis::Regex;
  static const std::vector<VendorPatterns> table{
      {Vendor::nvidia, compile_vendor_pattern(GpuVendor::nvidia), Regex("^nvidia$"), "nvidia"},
      {Vendor::amd, compile_vendor_pattern(GpuVendor::amd), Regex("^amdgpu$"), "rocm"},
      {Vendor::intel, compile_vendor_pattern(GpuVendor::intel), Regex("^(i915|xe)$"), "intel"}};
  return table;
}

bool is_pytorch_library(std::string_view path) {
  return os::get_file_name(path).starts_with("libtorch") || os::get_file_name(path).starts_with("libc10");
}

}  // namespace

bool is_fault_in_pytorch(const ReportData& report_data) {
  const Snapshot* snapshot = report_data.get_primary_snapshot();
  if (snapshot == nullptr || snapshot->diagnosis->root_cause_threads.empty()) return false;
  const Diagnosis& diagnosis = *snapshot->diagnosis;
  const bool is_explained_by_ranks =
      !diagnosis.collectives.empty() && !diagnosis.ranks.empty() &&
      diagnosis.ranks.front().state == RankState::waiting &&
      !(diagnosis.collectives.back().missing.empty() && diagnosis.collectives.back().mismatches.empty());
  return is_pytorch_library(diagnosis.root_cause_threads.front().module) && !is_explained_by_ranks &&
         !diagnosis.is_working();
}

std::optional<Vendor> infer_vendor(const ReportData& report_data) {
  if (is_fault_in_pytorch(report_data)) return Vendor::pytorch;
  std::vector<std::string_view> stack_modules;
  std::vector<std::string_view> loaded_modules;
  if (const Snapshot* snapshot = report_data.get_primary_snapshot();
      snapshot != nullptr && !snapshot->diagnosis->root_cause_threads.empty()) {
    for (const Process& process : snapshot->get_processes()) {
      const auto stuck_thread = std::ranges::find(
          process.threads, snapshot->diagnosis->root_cause_threads.front().tid, &Thread::tid);
      for (size_t depth = 0; stuck_thread != process.threads.end() && depth < stuck_thread->stack.size();
           ++depth)
        stack_modules.push_back(process.get_module_path(process.frames[stuck_thread->stack[depth]]));
      for (const Module& module : process.modules) loaded_modules.emplace_back(module.path);
    }
  }
  for (const Module& module : report_data.post_run_state.libraries) loaded_modules.emplace_back(module.path);
  const auto has_gpu = [&](const VendorPatterns& patterns) {
    return std::ranges::any_of(report_data.get_system_state().devices, [&](const Device& device) {
      return patterns.driver.is_found_in(device.driver);
    });
  };
  const auto has_library = [](const VendorPatterns& patterns, const std::vector<std::string_view>& paths) {
    return std::ranges::any_of(
        paths, [&](std::string_view path) { return patterns.library.is_found_in(os::get_file_name(path)); });
  };
  // The OpenCL loader loads every vendor's runtime, so a loaded runtime scores less than an installed GPU.
  const auto compute_score = [&](const VendorPatterns& patterns) {
    return (has_library(patterns, stack_modules) ? 4 : 0) + (has_gpu(patterns) ? 2 : 0) +
           (has_library(patterns, loaded_modules) ? 1 : 0);
  };
  const VendorPatterns& best = *std::ranges::max_element(get_vendor_patterns(), {}, compute_score);
  if (compute_score(best) != 0) return best.vendor;
  if (std::ranges::any_of(loaded_modules, is_pytorch_library)) return Vendor::pytorch;
  return report_data.get_system_state().machine.os.starts_with("Debian") ? std::optional(Vendor::debian)
                                                                         : std::nullopt;
}

std::string get_vendor_try_set(std::optional<Vendor> vendor) {
  const auto match = std::ranges::find_if(
      get_vendor_patterns(), [&](const VendorPatterns& patterns) { return patterns.vendor == vendor; });
  return match != get_vendor_patterns().end() ? match->try_set_name : "";
}

}  // namespace hangtrap::reports
