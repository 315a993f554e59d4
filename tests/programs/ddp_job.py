"""A DDP job on gloo with DataLoader workers. Usage: ddp_job.py FAULT [TIMEOUT_SECONDS]; rank 1 has the fault."""

import datetime
import os
import sys
import threading
import time

import torch
import torch.distributed as dist

FAULT = sys.argv[1]
TIMEOUT = datetime.timedelta(seconds=float(sys.argv[2]) if len(sys.argv) > 2 else 600)
FAULTY_STEP = 12
IS_FAULTY_RANK = os.environ["RANK"] == "1"


def read_shard():
    os.read(os.pipe()[0], 1)


def wait_for_flag():
    while not os.path.exists("flag"):
        pass


def wait_for_event():
    threading.Event().wait()


class Shards(torch.utils.data.Dataset):
    def __len__(self):
        return 2 * FAULTY_STEP

    def __getitem__(self, index):
        if IS_FAULTY_RANK and FAULT == "loader" and index == FAULTY_STEP:
            read_shard()
        return torch.ones(8)


def train_model():
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
    # Only the collectives after the start-up have the short timeout.
    dist.barrier()
    dist.distributed_c10d._set_pg_timeout(TIMEOUT)
    for step, batch in enumerate(torch.utils.data.DataLoader(Shards(), num_workers=1)):
        if IS_FAULTY_RANK and step == FAULTY_STEP:
            if FAULT == "event":
                wait_for_event()
            if FAULT == "poll":
                wait_for_flag()
        model(batch).sum().backward()
        print("step", step, flush=True)
        open("last-step", "w").close()
        time.sleep(0.12)


dist.init_process_group("gloo")
train_model()
dist.destroy_process_group()
