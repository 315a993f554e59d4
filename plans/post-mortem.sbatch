#!/bin/bash
# A production job that leaves a post-mortem:  sbatch --nodes=8 post-mortem.sbatch ./app args
# hangtrap must be on PATH, and this directory on a file system that the nodes share.
#SBATCH --job-name=watched

# The evidence goes to hangtrap-job-ID. Each task of a job array has an id of its own.
hangtrap watch -- srun "$@"
