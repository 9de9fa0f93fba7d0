"""FRM-SNN's training step and inference: swathbench, SpikingJelly 2 at its best settings, and a plain loop over time.

Needs `pip install --no-deps spikingjelly==2.0.0 loguru`. Runs on a GPU if there is one. swathbench's training step and
inference are the ones that `run` uses, cutting patches from the scene included; the others are handed ready patches.
SpikingJelly has no fused AAD, so it gets its own ATan surrogate, which costs it the same. On a CPU it
gets swathbench's allocator settings too. A peer classifies a scene patch by patch, at its one rate.
"""

import argparse
import gc
import statistics
import time
from collections.abc import Callable
from contextlib import nullcontext
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from swathbench.models.spiking import SURROGATES
from swathbench.platform.classification.classifiers import Network, PatchProblem, Setting
from swathbench.platform.classification.pixels import Pixels
from swathbench.platform.plugins import ModelPlugin
from swathbench.platform.registry import Registry
from swathbench.platform.study.components import Model
from swathbench.platform.training.device import Device
from swathbench.platform.training.recipe import Recipe
from swathbench.platform.training.stepper import Stepper

BANDS, CLASSES, BATCH = 30, 9, 64
GPU = torch.cuda.is_available()
DEVICE = Device.choose(GPU, "auto", torch.get_num_threads())
PEER_INFERENCE_BATCH = 1024 if GPU else 64
PATCHES = 8192 if GPU else 128
STEPS_TIMED = 20 if GPU else 1

SCENE_SIDE = 145 if GPU else 29

Contender = tuple[Callable[[], object], ...]
"""Takes STEPS_TIMED training steps; classifies PATCHES patches; and, if it has a way of its own, a whole scene."""


class PeerNetwork(nn.Module):
    """The same layers, around someone else's neuron."""

    def __init__(self, neuron: Callable[[], nn.Module], patch: int, width: int) -> None:
        super().__init__()

        def layer(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(nn.Conv2d(inputs, outputs, 1, bias=False), neuron())

        def branches(channels: int, *pairs: tuple[int, int]) -> nn.ModuleList:
            return nn.ModuleList(
                nn.ModuleList(
                    [
                        *(nn.Conv2d(channels, channels // 2, size, padding=size // 2, bias=False) for size in pair),
                        nn.Sequential(nn.BatchNorm2d(channels), neuron(), layer(channels, channels)),
                    ]
                )
                for pair in pairs
            )

        self.stem, self.first = nn.Conv2d(BANDS, width, 3, padding=1, bias=False), neuron()
        self.one, self.widen = branches(width, (1, 3), (1, 3)), layer(width, 2 * width)
        self.two, self.middle = branches(2 * width, (1, 3), (3, 5)), layer(2 * width, 2 * width)
        self.three, self.last = branches(2 * width, (3, 5), (3, 5)), layer(2 * width, 4 * width)
        self.head = nn.Linear(4 * width * (patch // 4) ** 2, CLASSES, bias=False)
        for weight in (it for it in self.parameters() if it.dim() > 1):
            nn.init.xavier_uniform_(weight, 5)

    def spikes(self, current: Tensor) -> Tensor:
        def residual(module: nn.ModuleList, source: Tensor, shortcut: Tensor) -> Tensor:
            for small, large, rest in module:
                shortcut = shortcut + rest(torch.cat([small(source), large(source)], dim=1))
            return shortcut

        x = self.first(current)
        x = nn.functional.avg_pool2d(self.widen(residual(self.one, x, x)), 2)
        x = residual(self.two, x, x)
        return self.last(residual(self.three, self.middle(x), x))

    def logits(self, rate: Tensor) -> Tensor:
        return self.head(nn.functional.avg_pool2d(rate, 2).flatten(1))


class JellyNeuron(nn.Module):
    def __init__(self, steps: int) -> None:
        super().__init__()
        from spikingjelly.activation_based import functional, surrogate

        self.steps, self.lif, self.surrogate = steps, functional.lif_multi_step, surrogate.ATan()

    def forward(self, current: Tensor) -> Tensor:
        dense = current.permute(0, 2, 3, 1)
        sequence = dense.reshape(self.steps, -1)
        rest = torch.zeros_like(sequence[0], dtype=torch.float32)  # any other type takes a much slower path
        spikes = self.lif(sequence, rest, 1 / 0.3, True, 1.0, None, self.surrogate, True)[0]
        return spikes.to(current.dtype).view(dense.shape).permute(0, 3, 1, 2)


class JellyNetwork(PeerNetwork):
    def __init__(self, steps: int, patch: int, width: int) -> None:
        super().__init__(lambda: JellyNeuron(steps), patch, width)
        self.steps = steps
        self.to(memory_format=torch.channels_last)

    def forward(self, patches: Tensor) -> Tensor:
        current = self.stem(patches.contiguous(memory_format=torch.channels_last))
        spikes = self.spikes(current.permute(0, 2, 3, 1).repeat(self.steps, 1, 1, 1).permute(0, 3, 1, 2))
        return self.logits(spikes.permute(0, 2, 3, 1).unflatten(0, (self.steps, -1)).mean(0).permute(0, 3, 1, 2))


class StepNeuron(nn.Module):
    potential: Tensor | float = 0.0

    def forward(self, current: Tensor) -> Tensor:
        charged = 0.7 * self.potential + 0.3 * current
        fired = (charged > 1).float()
        self.potential = charged - fired
        return fired + (charged - charged.detach()) * SURROGATES["aad"](charged.detach() - 1)


class LoopNetwork(PeerNetwork):
    def __init__(self, steps: int, patch: int, width: int) -> None:
        super().__init__(StepNeuron, patch, width)
        self.steps = steps

    def forward(self, patches: Tensor) -> Tensor:
        current = self.stem(patches)
        logits = sum(self.logits(self.spikes(current)) for _ in range(self.steps)) / self.steps
        for neuron in self.modules():
            if isinstance(neuron, StepNeuron):
                neuron.potential = 0.0
        return logits


def graphed(call: Callable[[], object]) -> Callable[[], object]:
    with torch.cuda.stream(side := torch.cuda.Stream()):
        for _ in range(3):
            call()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=side):
        call()
    return graph.replay


def peer(network: nn.Module, patch: int, tuned: bool, compiled: bool = False) -> Contender:
    network.to(DEVICE.torch_device)
    forward = torch.compile(network, dynamic=False) if compiled else network
    optimizer = torch.optim.SGD(network.parameters(), 0.0085, 0.9, weight_decay=1e-4, nesterov=True, fused=tuned)
    batch = torch.randn(BATCH, BANDS, patch, patch, device=DEVICE.torch_device)
    labels = torch.randint(CLASSES, (BATCH,), device=DEVICE.torch_device)
    precision = DEVICE if tuned else Device.choose(GPU, "fp32", DEVICE.threads)
    prepared: dict[str, Callable[[], object]] = {}

    def step() -> None:
        optimizer.zero_grad()
        with precision.autocast():
            loss = nn.functional.cross_entropy(forward(batch), labels)
        loss.backward()
        optimizer.step()

    def train() -> None:
        if "step" not in prepared:
            prepared["step"] = graphed(step) if tuned and GPU else step
        network.train()
        for _ in range(STEPS_TIMED):
            prepared["step"]()

    def infer() -> None:
        if "infer" not in prepared:
            network.eval()
            patches = torch.randn(PEER_INFERENCE_BATCH, BANDS, patch, patch, device=DEVICE.torch_device)

            def classify() -> None:
                with torch.no_grad(), precision.autocast():
                    forward(patches).argmax(1)

            prepared["classify"] = classify  # keeps the patches that the graph reads
            prepared["infer"] = graphed(classify) if tuned and GPU else classify
        for _ in range(PATCHES // PEER_INFERENCE_BATCH):
            prepared["infer"]()

    return train, infer


def product(steps: int, patch: int, width: int) -> Contender:
    rng = np.random.RandomState(0)
    model = Model(Registry().get(ModelPlugin, "frm-snn"))
    options = model.configure({"steps": steps, "patch": patch, "width": width}, {}, Path()).options
    count = BATCH * STEPS_TIMED
    pixels = Pixels(rng.permutation(145 * 145)[:count], np.arange(count) % CLASSES)
    setting = Setting(model.blueprint, options, 0, DEVICE, np.arange(CLASSES))
    network = Network(setting, rng.standard_normal((145, 145, BANDS)).astype(np.float32))
    problem = PatchProblem(network, pixels, pixels)
    batches = torch.from_numpy(problem.samples(rng).reshape(STEPS_TIMED, BATCH, -1)).to(DEVICE.torch_device)
    stepper = Stepper(network.module, problem, batches[0], Recipe.among(options), DEVICE)
    scattered = rng.permutation(145 * 145)[:PATCHES]

    scene = np.arange(145 * 145).reshape(145, 145)[:SCENE_SIDE, :SCENE_SIDE].ravel()

    def infer(index: np.ndarray) -> None:
        network.module.eval()
        network.predict(index)

    return lambda: stepper.epoch(batches, [0.0085] * STEPS_TIMED), lambda: infer(scattered), lambda: infer(scene)


def peak_mib(call: Callable[[], object]) -> float:
    """The most that PyTorch's allocator holds: on a GPU so far, and on a CPU what a call adds."""
    if GPU:
        return torch.cuda.max_memory_allocated() / 2**20
    with torch.profiler.profile(profile_memory=True) as profile:
        call()
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    return max(accumulate(event.nbytes() for event in events if event.name() == "[memory]")) / 2**20


def median_seconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(6):
        start = time.perf_counter()
        call()
        if GPU:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def main() -> None:
    contenders: dict[str, Callable[[int, int, int], Contender]] = {
        "swathbench": product,
        "spikingjelly-compiled": lambda *shape: peer(JellyNetwork(*shape), shape[1], tuned=True, compiled=True),
        "spikingjelly": lambda *shape: peer(JellyNetwork(*shape), shape[1], tuned=True),
        "plain-loop": lambda *shape: peer(LoopNetwork(*shape), shape[1], tuned=False),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=contenders, default=list(contenders))
    for name, default in (("steps", 10), ("patch", 17), ("width", 64)):
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    shape = f"T={given.steps} P={given.patch} width={given.width}"
    print(f"{DEVICE.description}, {DEVICE.precision}, torch {torch.__version__}: {shape}")
    for name in given.only:
        gc.collect()
        torch.manual_seed(0)
        torch.backends.cudnn.benchmark = name.startswith("spikingjelly")
        if GPU:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        with DEVICE.configured() if name == "swathbench" or (not GPU and name != "plain-loop") else nullcontext():
            start = time.perf_counter()
            train, infer, *whole = contenders[name](given.steps, given.patch, given.width)
            train()
            setup = time.perf_counter() - start
            step_ms = 1000 * median_seconds(train) / STEPS_TIMED
            memory = peak_mib(train) if GPU else 0
            rate = PATCHES / median_seconds(infer)
            scene_rate = SCENE_SIDE**2 / median_seconds(whole[0]) if whole else rate
        rates = f"{rate:8,.0f} patches/s  {scene_rate:8,.0f} pixels/s of a scene"
        print(f"{name:22} step {step_ms:8.2f} ms  {memory or peak_mib(train):6,.0f} MiB  {rates}  set-up {setup:.1f} s")
        del train, infer, whole


if __name__ == "__main__":
    main()
