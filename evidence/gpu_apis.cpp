#include "evidence/gpu_apis.hpp"

#include <fmt/format.h>

#include <vector>

namespace hangtrap {

std::string join_api_patterns(std::string_view GpuApiDescriptor::*field) {
  std::vector<std::string_view> patterns;
  for (const GpuApiDescriptor& api : gpu_apis) {
    if (!(api.*field).empty()) patterns.push_back(api.*field);
  }
  return fmt::format("({})", fmt::join(patterns, "|"));
}

std::string join_library_stems(const std::function<bool(const GpuLibrary&)>& predicate) {
  std::vector<std::string_view> patterns;
  for (const GpuApiDescriptor& api : gpu_apis) {
    for (const GpuLibrary& library : api.libraries) {
      if (predicate(library)) patterns.push_back(library.stem_pattern);
    }
  }
  return fmt::format("({})", fmt::join(patterns, "|"));
}

bool is_gpu_api_loader(std::string_view file_name) {
  return std::ranges::any_of(gpu_apis, [&](const GpuApiDescriptor& api) {
    return !api.loader_prefix.empty() && file_name.starts_with(api.loader_prefix);
  });
}

}  // namespace hangtrap
