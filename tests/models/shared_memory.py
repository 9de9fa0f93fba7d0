"""Prints the most shared memory that a stage's kernels need on an architecture: python shared_memory.py 89.

Triton compiles without a GPU, but not in a process that has its interpreter switched on.
"""

import sys

import torch
import triton
from torch import nn
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from swathbench.models.spiking import LIF, Stage, gpu, layers


class Absent:
    """As much of a driver as compiling needs."""

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", int(sys.argv[1]), 32)


needs, launch = {}, JITFunction.run


def compile_only(kernel, *arguments, grid, warmup, **options):
    shared = launch(kernel, *arguments, grid=grid, warmup=True, **options).metadata.shared
    needs[kernel.__name__] = max(shared, needs.get(kernel.__name__, 0))


triton.runtime.driver.set_active(Absent())
JITFunction.run = compile_only
layers._gpu_module = lambda device: gpu
for dtype in (torch.float32, torch.bfloat16):
    # Up to the widest that is fused, and one past it.
    for inputs in (share * gpu.MOST_INPUT_BYTES // dtype.itemsize // 2 for share in (1, 2, 4)):
        for readout in ("spikes", "pooled"):
            stage = Stage(nn.Conv2d(inputs, 128, 1, bias=False).to(dtype), LIF(2), readout=readout)
            stage(torch.zeros(4, inputs, 8, 8, dtype=dtype)).sum().backward()
    stage = Stage(nn.Identity(), LIF(2), norm=nn.BatchNorm2d(128))
    stage(torch.zeros(4, 128, 8, 8, dtype=dtype)).sum().backward()
assert needs.keys() == {"fire", "fire_backward", "partial_moments", "finish_moments"}
print(max(needs.values()))
