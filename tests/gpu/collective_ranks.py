"""One of two NCCL ranks on one GPU. Usage: collective_ranks.py DELAY PHASE...; rank 1 is DELAY seconds late in each phase."""

import os
import sys
import time

import torch
import torch.distributed as dist

RANK = int(os.environ["RANK"])
DELAY = float(sys.argv[1])
# NCCL refuses two ranks on one GPU unless they appear to be on different hosts.
os.environ["NCCL_HOSTID"] = f"host-{RANK}"
os.environ["NCCL_SOCKET_IFNAME"] = "lo"


def read_shard(step, phase):
    if RANK == 1 and step == 12:
        open(f"late-{phase}", "w").close()
        time.sleep(DELAY)


def reduce_metrics():
    value = torch.ones(3, 4, device="cuda")
    for step in range(14):
        read_shard(step, "metrics")
        dist.all_reduce(value)
        print("metrics", step, value.sum().item(), flush=True)
        time.sleep(0.1)


def train_model():
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64).cuda())
    for step in range(14):
        read_shard(step, "train")
        loss = model(torch.ones(8, 64, device="cuda")).sum()
        loss.backward()
        print("train", step, loss.item(), flush=True)
        time.sleep(0.1)


def pass_activations():
    group = dist.new_group([0, 1])
    value = torch.ones(5, device="cuda")
    for step in range(14):
        read_shard(step, "pipeline")
        (dist.recv if RANK == 0 else dist.send)(value, 1 - RANK, group)
        torch.cuda.synchronize()
        print("pipeline", step, flush=True)
        time.sleep(0.1)


torch.cuda.set_device(0)
dist.init_process_group("nccl")
for phase_name in sys.argv[2:]:
    {"metrics": reduce_metrics, "train": train_model, "pipeline": pass_activations}[phase_name]()
dist.destroy_process_group()
