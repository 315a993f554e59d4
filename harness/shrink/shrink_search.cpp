#include "harness/shrink/shrink_search.hpp"

#include <fmt/format.h>

#include <numeric>

#include "evidence/gpu_names.hpp"
#include "os/files/file_io.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness {
namespace {

/// A threshold is found with a relative precision of 1 / shrink_precision.
constexpr uint64_t shrink_precision = 40;
constexpr uint64_t max_shrink_device_count = 16;

/// A value expressed as an integer number of steps, starting at 1.
struct NumericRange {
  uint64_t position;
  std::function<std::string(uint64_t)> format_value;
};

/// Preserves the format of `value`, because the program may accept no other.
std::optional<NumericRange> make_range_from_number(const std::string& value) {
  const size_t end = std::min(value.find_first_not_of("0123456789."), value.size());
  const std::string unit = value.substr(end);
  if (end == 0 || (!parse_size(value) && os::trim_whitespace(unit) != "%")) return std::nullopt;
  if (const auto integer = os::parse_integer<uint64_t>(value.substr(0, end)))
    return NumericRange{*integer, [=](uint64_t step_count) { return std::to_string(step_count) + unit; }};
  return NumericRange{static_cast<uint64_t>(std::atof(value.c_str()) * 100), [=](uint64_t step_count) {
                        return fmt::format("{}.{:02}{}", step_count / 100, step_count % 100, unit);
                      }};
}

std::optional<NumericRange> make_range_from_setting(const Assignment& setting,
                                                    const std::optional<Scenario>& scenario) {
  if (setting.is_variable()) return std::nullopt;
  if (!scenario) return make_range_from_number(setting.value);
  const ScenarioParameter* parameter = scenario->find_parameter(setting.name);
  if (parameter == nullptr || (parameter->kind != ValueKind::count && parameter->kind != ValueKind::size))
    return std::nullopt;
  if (setting.value == "all")
    return NumericRange{max_shrink_device_count,
                        [](uint64_t step_count) { return std::to_string(step_count); }};
  const auto bytes = parameter->kind == ValueKind::size ? parse_size(setting.value) : std::nullopt;
  if (!bytes) return make_range_from_number(setting.value);
  const bool is_large = *bytes >= 1024 * os::MiB;
  return NumericRange{*bytes / (is_large ? os::MiB : os::KiB), [=](uint64_t step_count) {
                        return std::to_string(step_count) + (is_large ? 'm' : 'k');
                      }};
}

class ShrinkSearch {
 public:
  ShrinkSearch(std::vector<Assignment> settings, analysis::FailureRate rate, const TrialFunction& run_trial)
      : result_{std::move(settings)}, rate_(rate), run_trial_(run_trial) {}

  void remove_variables() {
    std::vector<size_t> setting_indexes;
    for (size_t setting_index = 0; setting_index < result_.settings.size(); ++setting_index) {
      const Assignment& setting = result_.settings[setting_index];
      // Without the GPU selection variables, a run would use GPUs of other users.
      if (setting.is_variable() && !setting.unsets && !is_gpu_selection_variable(setting.get_variable_name()))
        setting_indexes.push_back(setting_index);
    }
    if (!setting_indexes.empty()) remove_variable_subset(setting_indexes);
  }

  void minimize_value(size_t setting_index, const NumericRange& range) {
    ShrinkStep step{result_.settings[setting_index].name, result_.settings[setting_index].value};
    const bool is_unknown = step.from == "all";
    uint64_t passing_position = 0;
    uint64_t failing_position = range.position;
    while (result_.is_complete &&
           failing_position > passing_position + std::max<uint64_t>(1, failing_position / shrink_precision)) {
      // Small counts are the most likely, and the count for "all" is unknown.
      const bool is_linear_search =
          is_unknown ? failing_position == range.position
                     : passing_position == 0 && failing_position <= max_shrink_device_count;
      const uint64_t position =
          is_linear_search ? passing_position + 1 : std::midpoint(passing_position, failing_position);
      std::vector<Assignment> trial_settings = result_.settings;
      trial_settings[setting_index].value = range.format_value(position);
      const TrialResult trial = test_settings(trial_settings, trial_settings[setting_index].value, step);
      if (!trial.reproduced && trial.run_count == 0 && is_unknown) break;
      (trial.reproduced ? failing_position : passing_position) = position;
    }
    record_step(std::move(step), setting_index);
  }

  /// Removes each GPU that the failure does not need from a list such as CUDA_VISIBLE_DEVICES.
  void minimize_gpu_list(size_t setting_index) {
    ShrinkStep step{result_.settings[setting_index].name, result_.settings[setting_index].value};
    std::vector<std::string> gpus;
    for (std::string_view rest = step.from; !rest.empty();) gpus.emplace_back(os::take_until(rest, ','));
    for (size_t index = gpus.size(); index-- > 0 && gpus.size() > 1 && result_.is_complete;) {
      std::vector<std::string> reduced = gpus;
      reduced.erase(reduced.begin() + static_cast<ptrdiff_t>(index));
      std::vector<Assignment> trial_settings = result_.settings;
      trial_settings[setting_index].value = fmt::format("{}", fmt::join(reduced, ","));
      const double previous_miss_probability = step.miss_probability;
      if (test_settings(trial_settings, trial_settings[setting_index].value, step).reproduced) {
        gpus = std::move(reduced);
      } else {
        step.miss_probability += previous_miss_probability;
      }
    }
    record_step(std::move(step), setting_index);
  }

  /// If no smaller setting failed, the original failure may no longer reproduce.
  void verify_failure_reproduces() {
    if (!has_run_trial_ || has_reproduced_ || !result_.is_complete) return;
    ShrinkStep control;
    if (test_settings(std::vector(result_.settings), "", control).reproduced) return;
    result_ = {
        .settings = result_.settings, .is_complete = false, .no_longer_reproduces = result_.is_complete};
  }

  const ShrinkSearchResult& get_result() const { return result_; }

 private:
  void record_step(ShrinkStep step, size_t setting_index) {
    step.to = result_.settings[setting_index].value;
    if (step.to != step.from || !step.passing_value.empty()) result_.steps.push_back(std::move(step));
  }

  /// Bisects, because most variables are not needed, and reproducing a failure is faster than ruling it out.
  void remove_variable_subset(std::span<const size_t> setting_indexes) {
    if (!result_.is_complete) return;
    std::vector<Assignment> reduced = result_.settings;
    std::vector<ShrinkStep> steps;
    for (const size_t setting_index : setting_indexes) {
      steps.push_back({reduced[setting_index].name, reduced[setting_index].value});
      reduced[setting_index] = make_assignment(reduced[setting_index].name, "unset");
    }
    if (test_settings(reduced, "unset", steps.front()).reproduced) {
      result_.steps.insert(result_.steps.end(), steps.begin(), steps.end());
    } else if (setting_indexes.size() > 1) {
      remove_variable_subset(setting_indexes.first(setting_indexes.size() / 2));
      remove_variable_subset(setting_indexes.subspan(setting_indexes.size() / 2));
    } else if (result_.is_complete) {
      steps.front().to = steps.front().from;
      result_.steps.push_back(steps.front());
    }
  }

  TrialResult test_settings(const std::vector<Assignment>& settings, const std::string& value,
                            ShrinkStep& step) {
    const uint64_t required_run_count = analysis::get_required_pass_count(rate_);
    const TrialResult trial = run_trial_(settings, required_run_count);
    result_.is_complete = !trial.is_last;
    has_run_trial_ = true;
    has_reproduced_ = has_reproduced_ || trial.reproduced;
    if (trial.reproduced) {
      result_.settings = settings;
      rate_ += {1, trial.run_count};
    } else if (!trial.is_last) {
      step.passing_value = value;
      step.passing_run_count = trial.run_count;
      step.other_failure_count = trial.other_failure_count;
      step.miss_probability =
          trial.run_count != 0 ? analysis::compute_miss_probability(rate_, trial.run_count) : 0;
    }
    return trial;
  }

  ShrinkSearchResult result_;
  analysis::FailureRate rate_;
  const TrialFunction& run_trial_;
  bool has_run_trial_ = false;
  bool has_reproduced_ = false;
};

}  // namespace

ShrinkSearchResult shrink_settings(std::vector<Assignment> settings, const std::optional<Scenario>& scenario,
                                   analysis::FailureRate rate, const TrialFunction& run_trial) {
  const size_t count = settings.size();
  ShrinkSearch search(std::move(settings), rate, run_trial);
  for (size_t setting_index = 0; setting_index < count; ++setting_index) {
    const Assignment setting = search.get_result().settings[setting_index];
    if (setting.is_variable() && is_gpu_selection_variable(setting.get_variable_name()))
      search.minimize_gpu_list(setting_index);
    if (const auto range = make_range_from_setting(setting, scenario))
      search.minimize_value(setting_index, *range);
  }
  search.remove_variables();
  search.verify_failure_reproduces();
  ShrinkSearchResult search_result = search.get_result();
  for (const ShrinkStep& step : search_result.steps) search_result.confidence *= 1 - step.miss_probability;
  return search_result;
}

}  // namespace hangtrap::harness
