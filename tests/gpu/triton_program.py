"""Triton programs for scripts/check-nvidia-gpu: triton_program.py stuck|healthy|results"""

import sys

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import globaltimer


@triton.jit(do_not_specialize=["milliseconds"])
def wait_for_partner(flag, milliseconds):
    deadline = globaltimer() + milliseconds.to(tl.int64) * 1_000_000
    while (tl.load(flag, volatile=True) == 0) & (globaltimer() < deadline):
        pass


@triton.jit
def scale_rows(rows, ROW_LENGTH: tl.constexpr):
    offsets = tl.program_id(0) * ROW_LENGTH + tl.arange(0, ROW_LENGTH)
    row = tl.load(rows + offsets)
    tl.store(rows + offsets, tl.exp(row - tl.max(row)))


def main(mode):
    torch.manual_seed(1)
    flag = torch.zeros(1, dtype=torch.int32, device="cuda")
    rows = torch.randn(64, 128, device="cuda")
    for _ in range(20):
        scale_rows[(64,)](rows, 128)
        wait_for_partner[(4,)](flag, 1)
    if mode == "stuck":
        wait_for_partner[(4,)](flag, 25_000)  # stuck launch
        scale_rows[(64,)](rows, 128)
    for _ in range(600 if mode == "healthy" else 0):
        wait_for_partner[(4,)](flag, 25)
    print("result rows", rows.double().sum().item().hex())


main(sys.argv[1])
