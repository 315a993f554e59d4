"""PyTorch workloads for check_cores.py. Usage: core_torch.py pass|profile|assert|stuck"""

import sys

import torch

mode = sys.argv[1]
torch.manual_seed(1)
matrix = torch.randn(256, 256, device="cuda")
print((matrix @ matrix).sum().item(), flush=True)
if mode == "profile":
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        (matrix + matrix).sum().item()
    print(sum("kernel" in event.name for event in profile.events()), "kernels")
if mode == "assert":
    try:
        torch._assert_async(torch.zeros(1, device="cuda"))
        torch.cuda.synchronize()
    except RuntimeError as error:
        print("caught", str(error).splitlines()[0])
        sys.exit(3)
if mode == "stuck":
    torch.cuda._sleep(30_000_000_000)  # Clock cycles: 15 to 25 s.
    print("launched", flush=True)
    torch.cuda.synchronize()
