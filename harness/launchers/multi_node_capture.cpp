#include "harness/launchers/multi_node_capture.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>
#include <map>

#include "analysis/diagnosis/node_merge.hpp"
#include "evidence/json.hpp"
#include "harness/launchers/ssh/connected_capture.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/stalled_file_system.hpp"
#include "os/process/helper_process.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness {
namespace {

/// The retry uses this many times as many launches as the first attempt, so its batches are smaller.
constexpr size_t retry_launch_factor = 4;

/// The nodes' results are read without a timeout of their own, so the directory is probed first.
void require_responsive_directory(const std::string& path) {
  const auto probe = [path] {
    struct statx status {};
    return ::statx(AT_FDCWD, path.c_str(), AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &status);
  };
  if (!os::run_with_timeout(10s, probe))
    throw std::system_error(os::make_stalled_file_system_error(), "cannot read " + path);
}

/// The nodes that one launcher command captures.
struct NodeBatch {
  JobStep step;
  size_t first_directory_number = 0;
  os::HelperOutput output{.timed_out = true};
};

/// Accumulates the results of one capture of a job, over the first attempt and the retry.
class NodeCaptureCollector {
 public:
  NodeCaptureCollector(const Launcher& launcher, const OutputDirectory& output_directory,
                       const std::string& subdirectory, const CaptureOptions& options, Duration timeout,
                       size_t first_directory_number)
      : launcher_(launcher),
        output_directory_(output_directory),
        subdirectory_(subdirectory),
        options_(options),
        timeout_(timeout),
        next_directory_number_(first_directory_number) {}

  /// Uses at most `max_launch_count` batches per step. Returns the batches, each reduced to the nodes that
  /// stored no result.
  std::vector<NodeBatch> capture_steps(const std::vector<JobStep>& steps, size_t max_launch_count) {
    std::vector<NodeBatch> batches = split_into_batches(steps, std::max<size_t>(max_launch_count, 1));
    run_batches(batches);
    require_responsive_directory(output_directory_.get_path());
    for (NodeBatch& batch : batches) {
      for (NodeSummary& node : load_node_summaries(output_directory_, subdirectory_,
                                                   batch.first_directory_number, batch.step.nodes.size())) {
        std::erase(batch.step.nodes, std::string(node.name));
        captures_.nodes.push_back(std::move(node));
      }
    }
    return batches;
  }

  /// Records a capture error for each node that remains in `batch`.
  void record_failures(const NodeBatch& batch) {
    const std::string reason =
        batch.output.timed_out ? "the capture timed out"
        : batch.output.succeeded
            ? "its snapshot was not found; the output directory must be on a file system that the nodes share"
            : launcher_.get_names().product +
                  " could not start hangtrap on the node, or hangtrap could not write its output directory";
    for (const std::string& name : batch.step.nodes) {
      captures_.nodes.push_back({.name = name, .capture_error = SystemText(reason)});
      std::string_view output = os::trim_whitespace(batch.output.text);
      if (captures_.first_error.empty())
        captures_.first_error = fmt::format(
            "{}: {}", name, output.empty() ? std::string_view(reason) : os::take_until(output, '\n'));
    }
  }

  NodeCaptures take_captures() { return std::move(captures_); }

 private:
  std::vector<NodeBatch> split_into_batches(const std::vector<JobStep>& steps, size_t max_batch_count) {
    std::vector<NodeBatch> batches;
    for (const JobStep& step : steps) {
      const size_t batch_size = (step.nodes.size() + max_batch_count - 1) / max_batch_count;
      for (size_t index = 0; index < step.nodes.size(); index += batch_size) {
        const auto nodes =
            std::span(step.nodes).subspan(index, std::min(batch_size, step.nodes.size() - index));
        batches.push_back({{step.job, step.step, {nodes.begin(), nodes.end()}}, next_directory_number_});
        next_directory_number_ += nodes.size();
      }
    }
    return batches;
  }

  void run_batches(std::vector<NodeBatch>& batches) const {
    const std::string path = std::filesystem::absolute(output_directory_.get_path() + '/' + subdirectory_);
    std::vector<os::Command> commands;
    commands.reserve(batches.size());
    for (const NodeBatch& batch : batches)
      commands.push_back(
          create_node_capture_command(launcher_, batch.step, path, batch.first_directory_number, options_));
    const auto outputs =
        os::map_with_timeout(commands.size(), {timeout_ + 2s, commands.size(), commands.size()},
                             [commands, deadline = make_deadline(timeout_)](size_t index) {
                               return os::run_helper(commands[index], deadline, 16 * os::KiB,
                                                     os::CapturedStreams::output_and_errors)
                                   .value();
                             });
    for (size_t index = 0; index < batches.size(); ++index) {
      if (outputs[index]) batches[index].output = *outputs[index];
    }
  }

  const Launcher& launcher_;
  const OutputDirectory& output_directory_;
  const std::string& subdirectory_;
  const CaptureOptions& options_;
  Duration timeout_;
  size_t next_directory_number_;
  NodeCaptures captures_;
};

/// Removes the directories of earlier captures. A node whose capture has now failed keeps its earlier
/// directory, which may show why the node failed.
void remove_outdated_captures(std::vector<NodeSummary>& nodes, const OutputDirectory& output_directory,
                              const std::string& subdirectory,
                              const std::vector<int>& earlier_directory_numbers) {
  std::map<std::string, NodeSummary*> failed_nodes;
  for (NodeSummary& node : nodes) {
    if (!node.capture_error.empty()) failed_nodes[node.name] = &node;
  }
  for (const int number : earlier_directory_numbers) {
    const std::vector<NodeSummary> summaries =
        load_node_summaries(output_directory, subdirectory, static_cast<size_t>(number), 1);
    if (!summaries.empty() && failed_nodes.contains(summaries[0].name)) {
      failed_nodes.at(summaries[0].name)->directory = summaries[0].directory;
    } else {
      std::error_code ignored;
      std::filesystem::remove_all(fmt::format("{}/{}/{}", output_directory.get_path(), subdirectory, number),
                                  ignored);
    }
  }
}

}  // namespace

std::vector<NodeSummary> load_node_summaries(const OutputDirectory& output_directory,
                                             const std::string& subdirectory, size_t first_directory_number,
                                             size_t directory_count) {
  std::vector<NodeSummary> nodes;
  for (size_t index = 0; index < directory_count; ++index) {
    const std::string relative_path = fmt::format("{}/{}", subdirectory, first_directory_number + index);
    try {
      const std::string summary_path =
          get_node_summary_path(output_directory.get_path() + '/' + relative_path);
      nodes.emplace_back(load_json<NodeSummary>(summary_path)).directory = SystemText(relative_path);
    } catch (const std::exception&) {
      // The helper has not stored its summary, so the capture of this node counts as failed.
    }
  }
  return nodes;
}

NodeCaptures capture_nodes(const Launcher& launcher, const std::vector<JobStep>& steps,
                           const OutputDirectory& output_directory, const std::string& subdirectory,
                           const CaptureOptions& options, const analysis::Limits& limits) {
  const std::string path = output_directory.get_path() + '/' + subdirectory;
  require_responsive_directory(output_directory.get_path());
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST)
    throw std::system_error(os::get_last_error(), "cannot create " + path);
  const std::vector<int> earlier_numbers = os::list_numeric_entries(path);
  const size_t first_number =
      earlier_numbers.empty() ? 1 : static_cast<size_t>(std::ranges::max(earlier_numbers)) + 1;
  if (launcher.get_result_transport() == ResultTransport::connection) {
    NodeCaptures captures = ssh::capture_connected_nodes(steps.at(0), output_directory, subdirectory,
                                                         first_number, options, limits);
    remove_outdated_captures(captures.nodes, output_directory, subdirectory, earlier_numbers);
    return captures;
  }
  NodeCaptureCollector collector(launcher, output_directory, subdirectory, options,
                                 limits.node_capture_timeout, first_number);
  // These nodes may have failed only because a dead node was in the same batch.
  std::map<std::string, JobStep> retry_steps_by_id;
  for (const NodeBatch& batch : collector.capture_steps(steps, limits.max_node_launch_count)) {
    if (batch.step.nodes.size() < 2 || batch.output.succeeded) {
      collector.record_failures(batch);
      continue;
    }
    JobStep& step =
        retry_steps_by_id.try_emplace(batch.step.format_id(), JobStep{batch.step.job, batch.step.step})
            .first->second;
    step.nodes.insert(step.nodes.end(), batch.step.nodes.begin(), batch.step.nodes.end());
  }
  std::vector<JobStep> retry_steps;
  retry_steps.reserve(retry_steps_by_id.size());
  for (auto& entry : retry_steps_by_id) retry_steps.push_back(std::move(entry.second));
  for (const NodeBatch& batch :
       collector.capture_steps(retry_steps, retry_launch_factor * limits.max_node_launch_count))
    collector.record_failures(batch);
  NodeCaptures captures = collector.take_captures();
  remove_outdated_captures(captures.nodes, output_directory, subdirectory, earlier_numbers);
  return captures;
}

Snapshot merge_node_captures(NodeCaptures captures, const OutputDirectory& output_directory,
                             const analysis::Rules& rules, const Snapshot* local_snapshot) {
  if (!captures.nodes.empty() && std::ranges::none_of(captures.nodes, [](const NodeSummary& node) {
        return node.capture_error.empty();
      }))
    throw std::runtime_error("no node of the job responded; " + captures.first_error);
  return analysis::merge_nodes(
      std::move(captures.nodes),
      [&](const NodeSummary& node) {
        return node.directory.empty()
                   ? *local_snapshot
                   : load_snapshot(OutputDirectory::open(output_directory.get_path() + '/' + node.directory)
                                       .get_snapshot_path());
      },
      rules);
}

}  // namespace hangtrap::harness
