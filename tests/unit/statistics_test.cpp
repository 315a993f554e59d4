#include <random>

#include "analysis/statistics/campaign_comparison.hpp"
#include "analysis/statistics/campaign_statistics.hpp"
#include "harness/campaign/run_scheduler.hpp"
#include "harness/shrink/shrink_search.hpp"
#include "reports/text/statistics_text.hpp"
#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

using analysis::FailureRate;

std::vector<Configuration> make_matrix(const std::vector<uint32_t>& level_counts) {
  std::vector<Configuration> matrix(1);
  for (const uint32_t count : level_counts) {
    std::vector<Configuration> expanded;
    for (const Configuration& configuration : matrix) {
      for (uint32_t level = 0; level < count; ++level) {
        expanded.push_back(configuration);
        expanded.back().values.push_back(
            {ValueRole::argument, "f" + std::to_string(configuration.levels.size()), std::to_string(level)});
        expanded.back().levels.push_back(level);
      }
    }
    matrix = expanded;
  }
  return matrix;
}

template <class OutcomeFunction>
analysis::CampaignStatistics simulate_campaign(const std::vector<Configuration>& matrix, uint64_t runs,
                                               OutcomeFunction get_outcome) {
  const harness::Plan plan{.runs = runs};
  harness::RunScheduler schedule(plan, matrix.size());
  analysis::CampaignStatistics statistics(matrix);
  while (auto run = schedule.schedule_next_run({})) {
    run->outcome = get_outcome(matrix[run->configuration].levels);
    statistics.add_run(*run);
  }
  return statistics;
}

TEST_CASE("statistics: p-values and intervals match exact values") {
  CHECK(analysis::compute_excess_p_value({{{3, 4}, {1, 4}}}) == Approx(17.0 / 70));
  CHECK(analysis::compute_excess_p_value({{{5, 5}, {0, 5}}, {{5, 5}, {0, 5}}}) == Approx(1.0 / 252 / 252));
  CHECK(analysis::compute_excess_p_value({{{5100, 10000}, {5000, 10000}}}) == Approx(0.0807).epsilon(0.01));
  CHECK(FailureRate{0, 200}.get_confidence_interval().second == Approx(1 - std::pow(0.025, 1.0 / 200)));
}

TEST_CASE("statistics: with no real effect, at most 5% of campaigns claim one") {
  const auto [levels, runs, rate] =
      GENERATE(table<std::vector<uint32_t>, uint64_t, double>({{{2}, 200, 0.3},
                                                               {{2}, 6, 0.4},
                                                               {{}, 9, 0.33},
                                                               {{7}, 40, 0.1},
                                                               {{2, 2, 2, 2}, 12, 0.2},
                                                               {{3, 4}, 20, 0.5}}));
  const std::vector<Configuration> matrix = make_matrix(levels);
  std::mt19937 random(1);
  std::discrete_distribution<size_t> outcome_distribution{1 - rate, rate * 0.7, rate * 0.3};
  int false_positive_count = 0;
  for (int campaign_index = 0; campaign_index < 400; ++campaign_index) {
    auto statistics = simulate_campaign(matrix, runs, [&](auto&) {
      return std::array{Outcome::pass, Outcome::hang, Outcome::crash}[outcome_distribution(random)];
    });
    false_positive_count += !analysis::find_effects(matrix, statistics.get_results()).empty() ||
                                    !statistics.flush_sequence(0).find_patterns().empty()
                                ? 1
                                : 0;
  }
  CHECK(false_positive_count <= 20);
}

TEST_CASE("statistics: a real effect is found, and unrelated factors are not reported") {
  const std::vector<Configuration> matrix = make_matrix({2, 2, 3});
  std::mt19937 random(2);
  int exact_match_count = 0;
  for (int campaign_index = 0; campaign_index < 50; ++campaign_index) {
    auto statistics = simulate_campaign(matrix, 40, [&](auto& levels) {
      return levels[1] == 1 && random() % 100 < 7 ? Outcome::hang : Outcome::pass;
    });
    const auto effects = analysis::find_effects(matrix, statistics.get_results());
    exact_match_count +=
        effects.size() == 1 && effects[0].factor == 1 && effects[0].levels == std::vector<uint32_t>{1} ? 1
                                                                                                       : 0;
  }
  CHECK(exact_match_count >= 45);
}

TEST_CASE("statistics: order patterns") {
  const std::vector<Configuration> matrix = make_matrix({2});
  int count = 0;
  const auto third =
      simulate_campaign(
          matrix, 12,
          [&](auto& levels) { return levels[0] == 1 && ++count % 3 == 0 ? Outcome::hang : Outcome::pass; })
          .flush_sequence(0)
          .find_patterns()
          .at(0);
  CHECK((third.kind == analysis::OrderKind::every_nth && third.run == 3 && third.level->level == 1));
  uint32_t previous = 0;
  const auto after =
      simulate_campaign(matrix, 40,
                        [&](auto& levels) {
                          return std::exchange(previous, levels[0]) == 1 ? Outcome::hang : Outcome::pass;
                        })
          .flush_sequence(0)
          .find_patterns()
          .at(0);
  CHECK((after.kind == analysis::OrderKind::after_level && after.level->level == 1));
  count = 0;
  const auto poisoned =
      simulate_campaign(matrix, 20, [&](auto&) { return ++count > 30 ? Outcome::fail : Outcome::pass; })
          .flush_sequence(0)
          .find_patterns()
          .at(0);
  CHECK((poisoned.kind == analysis::OrderKind::from_then_on && poisoned.run == 31));
}

TEST_CASE("statistics: hangs that finish last among parallel jobs are not an order pattern") {
  analysis::CampaignStatistics statistics(make_matrix({}));
  for (const bool hangs : {false, true}) {
    for (uint64_t number = 1; number <= 30; ++number) {
      if (hangs == (number == 2 || number == 9 || number == 10 || number == 23))
        statistics.add_run({.number = number, .outcome = hangs ? Outcome::hang : Outcome::pass});
    }
  }
  CHECK(statistics.flush_sequence(0).find_patterns().empty());
  CHECK(statistics.flush_sequence(0).get_preceding_runs(2).size() == 1);
}

TEST_CASE("statistics: omitting the failing configuration does not count as a fix") {
  const std::vector<Configuration> both = make_matrix({2});
  const std::vector<analysis::ConfigurationResult> before{{{0, 200}}, {{14, 200}}};
  const auto compare_rates = [&](FailureRate healthy, FailureRate failing) {
    return analysis::compare_campaigns({both, before}, {both, {{healthy}, {failing}}});
  };
  CHECK(compare_rates({0, 400}, {0, 0}).change == analysis::ComparisonVerdict::not_known);
  CHECK(compare_rates({0, 400}, {0, 0}).untested_configurations == std::vector<uint32_t>{1});
  const std::vector<Configuration> three = make_matrix({3});
  CHECK(analysis::compare_campaigns({both, before}, {three, {{{0, 200}}, {{0, 200}}, {{14, 200}}}}).change ==
        analysis::ComparisonVerdict::not_known);
  CHECK(analysis::compare_campaigns({both, before}, {make_matrix({}), {{{0, 400}}}}).change ==
        analysis::ComparisonVerdict::not_known);
  CHECK(compare_rates({0, 200}, {0, 200}).change == analysis::ComparisonVerdict::fixed);
  CHECK(compare_rates({0, 200}, {2, 200}).change == analysis::ComparisonVerdict::better);
  CHECK(compare_rates({0, 200}, {40, 200}).change == analysis::ComparisonVerdict::worse);
}

TEST_CASE("statistics: shrinking finds the faulty GPU, and detects a fault that no longer reproduces") {
  const std::vector<harness::Assignment> settings{{"env.CUDA_VISIBLE_DEVICES", "0,1,2,3"}};
  const auto shrink_with_faulty_gpu = [&](char gpu) {
    return harness::shrink_settings(
        settings, {}, {5, 5}, [&](const std::vector<harness::Assignment>& trial_settings, uint64_t runs) {
          return harness::TrialResult{trial_settings[0].value.find(gpu) != std::string::npos, runs};
        });
  };
  CHECK(shrink_with_faulty_gpu('2').settings[0].value == "2");
  CHECK(shrink_with_faulty_gpu('7').no_longer_reproduces);
}

TEST_CASE("statistics: the confidence reported for shrinking an intermittent fault is calibrated") {
  std::mt19937 random(3);
  int correct_count = 0;
  double confidence_sum = 0;
  for (int campaign_index = 0; campaign_index < 200; ++campaign_index) {
    const auto run_trial = [&](const std::vector<harness::Assignment>& settings, uint64_t runs) {
      harness::TrialResult trial;
      for (; trial.run_count < runs && !trial.reproduced; ++trial.run_count)
        trial.reproduced = std::stoi(settings[0].value) >= 5 && random() % 10 == 0;
      return trial;
    };
    const harness::ShrinkSearchResult shrunk =
        harness::shrink_settings({{"threads", "32"}}, {}, {10, 100}, run_trial);
    correct_count += shrunk.settings[0].value == "5" ? 1 : 0;
    confidence_sum += shrunk.confidence;
  }
  CHECK(confidence_sum > 180);
  CHECK(correct_count >= confidence_sum - 8);
}

TEST_CASE("statistics: only a certainty is printed as 0% or 100%") {
  CHECK(reports::format_percent(1) == "100%");
  CHECK(reports::format_percent(0.99998) == "over 99.99%");
  CHECK(reports::format_percent(0.9999) == "99.99%");
  CHECK(reports::format_percent(0.000001) == "0.0001%");
  CHECK(reports::format_percent(0.0000002) == "under 0.0001%");
  CHECK(reports::format_percent(0) == "0%");
}

}  // namespace
}  // namespace hangtrap::test
