#include "recorder/reader/constant_names.hpp"

#include <fmt/format.h>

#include <map>
#include <vector>

namespace hangtrap::recorder {
namespace {

struct ApiConstant {
  std::string_view name;
  bool is_bit;
  int64_t value;
};

#define ZE_BIT(index) (1 << (index))
constexpr ApiConstant api_constants[] = {
    {"CL_DEVICE_TYPE_ALL", true, 0xffffffff},
#include "gpu_constants.inc"
#define STATUS(value, cuda_name, hip_name) {cuda_name, false, value}, {hip_name, false, value},
#include "recorder/apis/stream_statuses.def"
#undef STATUS
};

std::string_view lookup_api_constant(std::string_view prefix, int64_t value, bool is_bit) {
  static const auto by_value = [] {
    std::multimap<int64_t, const ApiConstant*> all;
    for (const ApiConstant& entry : api_constants) all.emplace(entry.value, &entry);
    return all;
  }();
  for (auto [entry, end] = by_value.equal_range(value); entry != end; ++entry) {
    if (entry->second->is_bit == is_bit && entry->second->name.starts_with(prefix))
      return entry->second->name;
  }
  return {};
}

}  // namespace

std::string find_constant_name(std::string_view prefix, int64_t value) {
  return std::string(lookup_api_constant(prefix, value, false));
}

std::string format_flag_names(std::string_view prefix, uint64_t flags) {
  if (const auto exact_name = lookup_api_constant(prefix, static_cast<int64_t>(flags), true);
      !exact_name.empty())
    return std::string(exact_name);
  std::vector<std::string> names;
  for (uint64_t bit = 1; bit != 0 && bit <= flags; bit <<= 1) {
    if ((flags & bit) == 0) continue;
    const std::string_view name = lookup_api_constant(prefix, static_cast<int64_t>(bit), true);
    names.push_back(name.empty() ? fmt::format("{:#x}", bit) : std::string(name));
  }
  return flags == 0 ? "0" : fmt::format("{}", fmt::join(names, " | "));
}

}  // namespace hangtrap::recorder
