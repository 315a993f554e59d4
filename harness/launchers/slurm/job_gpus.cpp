#include "harness/launchers/slurm/job_gpus.hpp"

#include "analysis/regex.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness::slurm {
namespace {

/// `resources` is a list such as "gpu:a100:2(IDX:0,2),nic:1(IDX:0)". The counts of all types are summed.
unsigned count_allocated_gpus(std::string_view resources) {
  static const analysis::Regex gpu_entry(R"((^|,)gpu(:[^:(,]+)?:\d{1,4}\(IDX)");
  unsigned gpu_count = 0;
  while (const auto entry = gpu_entry.find_first(resources)) {
    std::string_view number = entry->substr(entry->rfind(':') + 1);
    gpu_count += os::parse_integer<unsigned>(os::take_until(number, '(')).value_or(0);
    resources.remove_prefix(static_cast<size_t>(entry->data() - resources.data()) + entry->size());
  }
  return gpu_count;
}

}  // namespace

std::optional<unsigned> parse_min_gpus_per_node(const std::vector<std::string>& lines,
                                                const std::string& job) {
  static const analysis::Regex gpu_request(R"((^| )TresPer(Job|Socket)=\S*gpu)");
  constexpr std::string_view resources_key = " GRES=";
  std::optional<unsigned> min_gpu_count;
  bool has_gpu_request = false;
  bool is_in_job = false;
  for (const std::string_view line : lines) {
    // The id of an array or of a heterogeneous job selects several records.
    if (line.starts_with("JobId=")) is_in_job = line.starts_with("JobId=" + job + ' ');
    if (!is_in_job) continue;
    has_gpu_request = has_gpu_request || gpu_request.is_found_in(line);
    const size_t resources_offset = line.find(resources_key);
    if (!line.starts_with("Nodes=") || resources_offset == std::string_view::npos) continue;
    const unsigned gpu_count = count_allocated_gpus(line.substr(resources_offset + resources_key.size()));
    min_gpu_count = std::min(min_gpu_count.value_or(gpu_count), gpu_count);
  }
  return has_gpu_request ? std::optional(min_gpu_count.value_or(0)) : std::nullopt;
}

}  // namespace hangtrap::harness::slurm
