#!/bin/bash
# Checks the cuda-* scenarios, doctor and the health probe on a real NVIDIA GPU. Needs python3 and c++.
# Runs every check, and exits with 1 if any failed.
set -uo pipefail
hangtrap=$(realpath "${1:?usage: check_scenarios.sh HANGTRAP}")
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT
cd "$work_directory" || exit
exit_status=0

# check_result DESCRIPTION EXPRESSION ARGUMENT...
# Runs hangtrap, and evaluates the Python EXPRESSION with its JSON output as `result`.
check_result() {
  local description=$1 expression=$2
  shift 2
  "$hangtrap" "$1" --json "${@:2}" >result.json 2>errors.txt
  if python3 -c "import json, sys; result = json.load(open('result.json')); sys.exit(not ($expression))"; then
    echo "ok      $description"
  else
    echo "FAILED  $description"
    tail -n 5 errors.txt campaign/runs/*.log campaign/commands.log | cut -c 1-200
    exit_status=1
  fi
}

# check_campaign DESCRIPTION EXPRESSION ARGUMENT...
check_campaign() {
  rm -rf campaign
  check_result "$1" "$2" run --runs 1 --out campaign "${@:3}"
}

check_all_pass() {
  check_campaign "$*" "result['outcomes']['pass'] == result['runs'] > 0" "$@"
}

check_result "doctor lists a CUDA device" \
  "any(runtime['name'] == 'CUDA' and runtime['devices'] for runtime in result['runtimes'])" doctor

check_all_pass cuda-build --vary contexts=shared,separate --vary threads=1,4
check_all_pass cuda-pool --set size=12% --set chunks=1
check_all_pass cuda-pool --set size=100m --set chunks=3 --vary release=free,exit
check_all_pass cuda-init --set cycles=2 --vary fork=no,exit,use
check_all_pass cuda-init --set cycles=1 --set threads=4 --set first=race
check_all_pass cuda-copy --vary queues=1,8

printf '.version 6.0\n.target sm_50\n.address_size 64\n.visible .entry own() { ret; }\n' >valid.ptx
check_all_pass cuda-build --set kernel=valid.ptx --set iterations=1
printf '.version 6.0\n.target sm_50\nthis is not PTX\n' >invalid.ptx
check_campaign "invalid PTX is a failure" \
  "'cuModuleLoadDataEx returned CUDA_ERROR_INVALID' in result['configurations'][0]['summary']" \
  cuda-build --set kernel=invalid.ptx
check_result "its reproducer builds and fails in the same way" "result['verified']" reproducer campaign --verify

CUDA_VISIBLE_DEVICES='' check_campaign "hidden GPUs cause a skip" \
  "'there is no GPU' in result['configurations'][0]['summary']" cuda-init
check_campaign "the health probe passes after a timeout" \
  "result['stop'] == 'done' and 'shut down 1' in open('campaign/commands.log').read()" \
  --timeout 3s -- python3 -c "import ctypes, time; ctypes.CDLL('libcuda.so.1').cuInit(0); time.sleep(60)"
exit $exit_status
