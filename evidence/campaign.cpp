#include "evidence/campaign.hpp"

#include <fmt/format.h>

#include <set>

namespace hangtrap {

void set_gpu_info(JournalHeader& header, const SystemState& state) {
  const auto join_distinct = [&](SystemText Device::*field) {
    std::set<std::string> names;
    for (const Device& device : state.devices) names.insert(device.*field);
    names.erase("");
    return fmt::format("{}", fmt::join(names, " + "));
  };
  header.gpu = SystemText(join_distinct(&Device::name));
  header.architecture = SystemText(join_distinct(&Device::isa));
}

}  // namespace hangtrap
