#include "capture/collectives/collective_sources.hpp"

#include "analysis/diagnosis/collectives/collective_frames.hpp"
#include "analysis/diagnosis/diagnose.hpp"
#include "analysis/diagnosis/rank_diagnosis.hpp"
#include "capture/collectives/flight_recorder.hpp"
#include "capture/collectives/ras_client.hpp"

namespace hangtrap::capture {

void add_collective_operations(Snapshot& snapshot, const analysis::Rules& rules,
                               bool is_one_of_several_nodes) {
  const auto& processes = snapshot.get_processes();
  if (std::ranges::none_of(processes, [](const Process& process) {
        return process.rank && analysis::find_nccl_module(process) != nullptr;
      }))
    return;
  const Diagnosis diagnosis = analysis::diagnose_snapshot(snapshot, rules);
  if (diagnosis.is_working() && !analysis::has_waiting_ranks(diagnosis)) return;
  if (!is_one_of_several_nodes || std::ranges::count(processes, std::optional(0U), &Process::rank) != 0)
    add_ras_operations(snapshot);
  add_flight_recorder_operations(snapshot);
}

}  // namespace hangtrap::capture
