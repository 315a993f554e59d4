#!/bin/bash
# Checks RAS and the flight recorder on two NCCL ranks that share one NVIDIA GPU. Needs python3 with PyTorch.
# Rank 1 is late on the host for 10 s in each phase. Exits with 1 if a check failed; the evidence stays in DIRECTORY.
set -uo pipefail
usage='usage: check_collectives.sh HANGTRAP DIRECTORY'
hangtrap=$(realpath "${1:?$usage}")
program=$(realpath "$(dirname "$0")/collective_ranks.py")
mkdir "${2:?$usage}" && cd "$2" || exit
job=(python3 -m torch.distributed.run --master-addr 127.0.0.1 --nproc-per-node 2 "$program" 10)
exit_status=0

# check_output DESCRIPTION FILE PATTERN
check_output() {
  if grep -E -m1 "$3" "$2"; then
    echo "ok      $1"
  else
    echo "FAILED  $1"
    head -n 20 "$2"
    exit_status=1
  fi
}

"${job[@]}" metrics >job.txt 2>&1 &
launcher=$!
while [[ ! -e late-metrics ]] && kill -0 $launcher 2>/dev/null; do sleep 0.2; done
sleep 0.5
"$hangtrap" attach $launcher --out attached >attach.txt 2>&1
wait $launcher
echo "exit status $?" >>job.txt
check_output "attach reads RAS" attach.txt "RAS.*rank 1 never entered all_reduce #[0-9]+ \(rank 0 waits in it\)"
check_output "attach diagnoses rank 1" attach.txt "rank 1 is in read_shard"
check_output "the job survives the query" job.txt "^exit status 0$"

"$hangtrap" run --runs 1 --timeout 3m --out campaign -- "${job[@]}" train >run.txt 2>&1
check_output "run names the rank that DDP waits for" run.txt "rank 1 never entered .*all_reduce #.*read_shard"
"$hangtrap" run --runs 1 --timeout 3m --out pipeline -- "${job[@]}" pipeline >pipeline.txt 2>&1
# Only the flight record has the peer of a receive, and PyTorch can be slow to write it.
check_output "run names the rank that a receive waits for" pipeline.txt "rank 0 waits (for rank 1|in cuda).*rank 1 is in read_shard"
cat campaign/runs/*.json >snapshots.txt
check_output "the flight recorder is read" <(grep -o '"source": *"flight-recorder"' snapshots.txt) flight-recorder
"$hangtrap" report campaign --json | python3 -c 'import json, sys; print(json.load(sys.stdin)["outcomes"])' >outcomes.txt
check_output "the run passes" outcomes.txt "'pass': 1"
exit $exit_status
