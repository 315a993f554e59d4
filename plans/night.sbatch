#!/bin/bash
# One campaign on every node of a job:  sbatch --nodes=8 --gpus-per-node=4 night.sbatch ./app args
# hangtrap must be on PATH, and this directory on a file system that the nodes share.
#SBATCH --job-name=hangtrap
#SBATCH --time=08:00:00
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --open-mode=append

# A requeued job keeps its id, so it resumes in the same output directory.
output_directory=night-$SLURM_JOB_ID

# A node that finds a hang exits with 1, which must not terminate the other nodes. --for leaves time for the report.
srun --kill-on-bad-exit=0 --wait=0 hangtrap run --out "$output_directory" --for 7h45m ${RUNS:+--runs "$RUNS"} -- "$@"
hangtrap report "$output_directory"
