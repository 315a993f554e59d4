"""PyTorch programs for scripts/check-nvidia-gpu: pytorch_program.py stuck|healthy|results|profile|steps"""

import os
import resource
import sys
import time

import torch

CYCLES_PER_SECOND = 1_700_000_000


class Trainer:
    """A transformer so small that its step is limited by the rate of launches."""

    def __init__(self):
        torch.manual_seed(1)
        layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, dropout=0.0, batch_first=True)
        self.model = torch.nn.TransformerEncoder(layer, 4).cuda()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), capturable=True)
        self.batch = torch.randn(16, 64, 256).cuda()

    def run_step(self):
        self.optimizer.zero_grad()
        loss = (self.model(self.batch) - self.batch.flip(0)).square().mean()
        loss.backward()
        self.optimizer.step()
        return loss.detach()


def run_stuck_step(trainer):
    for _ in range(30):
        trainer.run_step()
    torch.cuda._sleep(25 * CYCLES_PER_SECOND)  # stuck launch
    trainer.run_step().item()


def print_results():
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
    with torch.cuda.stream(torch.cuda.Stream()):
        trainer = Trainer()
        print("result eager", [trainer.run_step().item().hex() for _ in range(10)])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = trainer.run_step()
    for _ in range(10):
        graph.replay()
    print("result graph", loss.item().hex())


def count_profiled_commands():
    """Prints CUPTI's number of kernels, copies and fills, then aborts so that hangtrap takes a snapshot."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        trainer = Trainer()
        for _ in range(20):
            trainer.run_step()
        torch.cuda.synchronize()
    events = [event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    print("result commands", len(events), flush=True)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.abort()


def measure_steps(trainer):
    """For each line on stdin, prints the microseconds per step."""
    step_count = 10
    for _ in sys.stdin:
        # The first steps use up the recorder's burst of markers.
        for _ in range(3):
            trainer.run_step().item()
        start = time.perf_counter()
        for _ in range(step_count):
            trainer.run_step().item()
        print((time.perf_counter() - start) / step_count * 1e6, flush=True)


def main(mode):
    if mode == "stuck":
        run_stuck_step(Trainer())
    elif mode == "healthy":
        for _ in range(900):
            torch.cuda._sleep(CYCLES_PER_SECOND // 60)
        torch.cuda.synchronize()
    elif mode == "results":
        print_results()
    elif mode == "profile":
        count_profiled_commands()
    else:
        measure_steps(Trainer())


main(sys.argv[1])
