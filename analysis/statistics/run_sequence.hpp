#pragma once

#include <deque>
#include <map>

#include "analysis/statistics/order_patterns.hpp"

namespace hangtrap::analysis {

struct RunSummary {
  uint64_t number = 0;
  uint32_t configuration = 0;
  Outcome outcome = Outcome::pass;
};
BOOST_DESCRIBE_STRUCT(RunSummary, (), (number, configuration, outcome))

/// Reorders runs by start. With several jobs, hung runs finish last, which would look like an order pattern.
class RunSequence {
 public:
  explicit RunSequence(const std::vector<Configuration>& configurations)
      : pattern_detector_(configurations) {}

  /// If `is_example` is true, stores the runs that precede `run`.
  void add_run(const Run& run, bool is_example);
  /// Processes all pending runs. Call it when no more runs will be added.
  void flush();

  std::vector<OrderPattern> find_patterns() const { return pattern_detector_.find_patterns(); }
  std::vector<RunSummary> get_preceding_runs(uint64_t number) const {
    return preceding_runs_.contains(number) ? preceding_runs_.at(number) : std::vector<RunSummary>();
  }

 private:
  struct Entry {
    RunSummary run;
    bool failed;
    bool is_example;
  };

  void process_entry(const Entry& entry);

  OrderPatternDetector pattern_detector_;
  uint64_t next_run_number_ = 1;
  std::map<uint64_t, Entry> pending_runs_;
  std::deque<RunSummary> recent_runs_;
  std::map<uint64_t, std::vector<RunSummary>> preceding_runs_;
};

}  // namespace hangtrap::analysis
