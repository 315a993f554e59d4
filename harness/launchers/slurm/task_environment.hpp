#pragma once

#include "evidence/output_directory.hpp"

// Support for running hangtrap as a Slurm task.
namespace hangtrap::harness::slurm {

/// Returns `path`, unless srun has started several hangtrap tasks: then each task gets its own subdirectory.
std::string prepare_task_directory(const std::string& path);

/// Returns the default output directory of a watched job, or "" outside a Slurm job.
std::string get_job_directory_name();

/// Returns true if Slurm has requeued the job that started the campaign in `path`.
bool is_requeued_into(const std::string& path);

/// Records the node, job and GPUs of this session in `header`.
void set_session_location(JournalHeader& header, const SystemState& state);

}  // namespace hangtrap::harness::slurm
