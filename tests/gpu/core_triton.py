"""A Triton kernel for check_cores.py, which polls for 25 s or 1 us. Usage: core_triton.py pass|stuck"""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def await_token(token, duration_ns):
    end = tl.extra.cuda.globaltimer() + duration_ns
    while (tl.load(token, volatile=True) == 0) & (tl.extra.cuda.globaltimer() < end):  # mark: poll
        pass
    tl.store(token + 1, 7)


tokens = torch.zeros(2, dtype=torch.int32, device="cuda")
await_token[(2,)](tokens, 25_000_000_000 if sys.argv[1] == "stuck" else 1000)
print("launched", flush=True)
print(tokens.tolist())
