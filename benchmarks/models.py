"""Every built-in classifier's network at its defaults: as `run` drives it, and in a plain fp32 loop with a DataLoader.

The plain loop is handed ready patches. Its spiking layers are the same modules, so this shows what the loop adds or
saves. Usage: python benchmarks/models.py [NAME...]
"""

import copy
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from swathbench.platform.classification.classifiers import Network, PatchProblem, Setting
from swathbench.platform.classification.pixels import Pixels
from swathbench.platform.plugins import ModelPlugin
from swathbench.platform.registry import Registry
from swathbench.platform.study.components import Model
from swathbench.platform.training.device import Device
from swathbench.platform.training.recipe import Recipe
from swathbench.platform.training.stepper import Stepper

GPU, SIDE, CLASSES, ALL_BANDS = torch.cuda.is_available(), 145, 16, 200
DEVICE = Device.choose(GPU, "auto", torch.get_num_threads())
SAMPLES = 2048 if GPU else 64


def samples_per_s(call: Callable[[], object]) -> float:
    times = []
    while len(times) < 2 or sum(times) < 1:
        start = time.perf_counter()
        call()
        if GPU:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return SAMPLES / min(times)


def compare(plugin: ModelPlugin) -> None:
    rng, model = np.random.RandomState(0), Model(plugin)
    options = model.configure({}, {}, Path()).options
    recipe, bands = (
        Recipe.among(options),
        options["components"] if isinstance(options["components"], int) else ALL_BANDS,
    )
    setting = Setting(model.blueprint, options, 0, DEVICE, np.arange(CLASSES))
    network = Network(setting, rng.standard_normal((SIDE, SIDE, bands)).astype(np.float32))
    pixels, place = Pixels(rng.permutation(SIDE**2)[:SAMPLES], np.arange(SAMPLES) % CLASSES), DEVICE.torch_device
    plain = copy.deepcopy(network.module)
    patches = network.patches.cut(torch.from_numpy(pixels.index).to(place)).cpu()
    loader = DataLoader(TensorDataset(patches, torch.from_numpy(pixels.codes)), recipe.batch_size, shuffle=True)
    optimizer = (torch.optim.SGD if recipe.optimizer == "sgd" else torch.optim.Adam)(plain.parameters(), 1e-5)

    def plain_training() -> None:
        for inputs, targets in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(plain.train()(inputs.to(place)), targets.to(place)).backward()
            optimizer.step()

    def plain_inference() -> None:
        with torch.no_grad():
            torch.cat([plain.eval()(inputs.to(place)).argmax(1) for inputs, _ in loader]).cpu()

    theirs = samples_per_s(plain_training), samples_per_s(plain_inference)
    with DEVICE.configured():
        problem = PatchProblem(network, pixels, pixels)
        batches = torch.from_numpy(problem.samples(rng).reshape(-1, min(SAMPLES, recipe.batch_size), 3)).to(place)
        stepper = Stepper(network.module, problem, batches[0], recipe, DEVICE)
        training = samples_per_s(lambda: stepper.epoch(batches, [1e-5] * len(batches)))
        network.module.eval()
        ours = training, samples_per_s(lambda: network.predict(pixels.index))
    figures = (f"{mine:9,.0f}/s {mine / other:5.2f}×" for mine, other in zip(ours, theirs, strict=True))
    print(f"{plugin.name:14} training {next(figures)}   inference {next(figures)}", flush=True)


def main() -> None:
    print(f"{DEVICE.description}, {DEVICE.precision}")
    plugins = [it for it in Registry().all(ModelPlugin) if it.network and it.task == "classification"]
    for plugin in plugins:
        if plugin.name in sys.argv[1:] or (len(sys.argv) == 1 and not plugin.name.startswith("frm-snn-")):
            compare(plugin)


if __name__ == "__main__":
    main()
